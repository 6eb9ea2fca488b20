#include "engine/jit/packed_weights.h"

#include "kernels/transposed/phases.h"

namespace qkiln::engine::jit {
namespace {

using kernels::FoldedWeights;
using kernels::WeightReader;

enum class Folding { never, if_faster };

/// The fastest way to compute a forward convolution, before anything is packed.
class Strategy {
 public:
  Strategy(const kernels::WeightsView& weights, Folding folding, const isa::Target& target)
      : weights_(weights), target_(target), plain_(choose_family(weights_, target)), cycles_(plain_.cycles) {
    if (folding == Folding::never) return;
    for (const kernels::Fold fold : folds_of(weights, target)) {
      const kernels::Choice choice = choose_family(FoldedWeights(weights_, fold).reader(), target);
      const double cycles = choice.cycles + cycles_left(weights_, fold, plain_.cycles, target);
      if (cycles >= cycles_) continue;
      cycles_ = cycles;
      folded_ = choice;
      fold_ = fold;
    }
  }

  [[nodiscard]] double cycles() const { return cycles_; }
  [[nodiscard]] bool skips_padding() const {
    return !fold_ && (std::holds_alternative<kernels::cropped::Format>(plain_.format) ||
                      std::holds_alternative<kernels::direct::Format>(plain_.format));
  }

  [[nodiscard]] FilterSet pack() const {
    FilterSet set{.fold = fold_};
    if (fold_) set.filters.emplace_back(folded_, FoldedWeights(weights_, *fold_).reader(), target_);
    set.filters.emplace_back(plain_, weights_, target_);
    return set;
  }

 private:
  WeightReader weights_;
  const isa::Target& target_;
  kernels::Choice plain_;
  double cycles_;
  std::optional<kernels::Fold> fold_;
  kernels::Choice folded_;
};

PackedForward pack_forward(const kernels::WeightsView& weights, Folding folding, const isa::Target& target) {
  PackedForward packed;
  const Strategy whole(weights, folding, target);
  if (const std::optional<kernels::Trim> trim = kernels::trim_of(weights.filter.window)) {
    // A second copy of the weights must gain something.
    constexpr double least_gain = 1.05;
    const Strategy smaller(trimmed(weights, *trim), folding, target);
    if (!whole.skips_padding() || least_gain * smaller.cycles() < whole.cycles()) {
      packed.trim = trim;
      packed.trimmed = smaller.pack();
    }
  }
  packed.whole = whole.pack();
  return packed;
}

}  // namespace

std::size_t PackedWeights::size_bytes() const {
  std::size_t bytes = 0;
  for (const PackedForward& forward : forwards) {
    for (const FilterSet* set : {&forward.whole, &forward.trimmed}) {
      for (const PackedFilter& filter : set->filters) bytes += filter.block.size_bytes();
    }
  }
  return bytes;
}

std::unique_ptr<PackedWeights> pack_weights(const kernels::WeightsView& weights, const isa::Target& target) {
  auto packed = std::make_unique<PackedWeights>();
  if (weights.filter.direction == kernels::Direction::forward) {
    packed->forwards.push_back(pack_forward(weights, weights.is_matrix ? Folding::never : Folding::if_faster, target));
    return packed;
  }
  // A phase's outputs lie apart, so they cannot be the channels of one pixel.
  for (const kernels::WeightsView& phase : kernels::transposed::phase_weights(weights)) {
    packed->forwards.push_back(pack_forward(phase, Folding::never, target));
  }
  return packed;
}

}  // namespace qkiln::engine::jit
