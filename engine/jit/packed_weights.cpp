#include "engine/jit/packed_weights.h"

#include "kernels/transposed/phases.h"

namespace qkiln::engine::jit {
namespace {

using kernels::FoldedWeights;
using kernels::WeightReader;

/// The fastest way to compute a forward convolution, before anything is packed.
class Strategy {
 public:
  Strategy(const kernels::WeightsView& weights, const isa::Target& target)
      : weights_(weights), target_(target), plain_(choose_family(weights_, target)), cycles_(plain_.cycles) {
    if (weights.is_matrix) return;
    for (const kernels::Fold fold : folds_of(weights.filter, target)) {
      kernels::Choice choice = choose_family(FoldedWeights(weights_, fold).reader(), target);
      const double cycles = choice.cycles + cycles_left(weights_, fold, plain_.cycles, target);
      if (cycles >= cycles_) continue;
      cycles_ = cycles;
      folded_ = std::move(choice);
      fold_ = fold;
    }
  }

  [[nodiscard]] double cycles() const { return cycles_; }
  [[nodiscard]] bool skips_padding() const {
    return !fold_ && std::holds_alternative<kernels::cropped::Format>(plain_.format);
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

}  // namespace

std::size_t PackedWeights::size_bytes() const {
  std::size_t bytes = 0;
  for (const FilterSet* set : {&whole, &trimmed}) {
    for (const PackedFilter& filter : set->filters) bytes += filter.block.size_bytes();
  }
  return bytes;
}

std::unique_ptr<PackedWeights> pack_weights(const kernels::WeightsView& weights, const isa::Target& target) {
  auto packed = std::make_unique<PackedWeights>();
  if (weights.filter.direction == kernels::Direction::transposed) {
    for (const kernels::WeightsView& view : kernels::transposed::phase_weights(weights)) {
      const WeightReader phase(view);
      packed->whole.filters.emplace_back(choose_family(phase, target), phase, target);
    }
    return packed;
  }
  const Strategy whole(weights, target);
  if (const std::optional<kernels::Trim> trim = kernels::trim_of(weights.filter.window)) {
    // A second copy of the weights must gain something.
    constexpr double least_gain = 1.05;
    const Strategy smaller(trimmed(weights, *trim), target);
    if (!whole.skips_padding() || least_gain * smaller.cycles() < whole.cycles()) {
      packed->trim = trim;
      packed->trimmed = smaller.pack();
    }
  }
  packed->whole = whole.pack();
  return packed;
}

}  // namespace qkiln::engine::jit
