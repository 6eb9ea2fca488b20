#include "engine/jit/packed_weights.h"

#include <algorithm>
#include <span>

#include "kernels/transposed/phases.h"

namespace qkiln::engine::jit {
namespace {

using kernels::FoldedWeights;
using kernels::WeightReader;

enum class Folding { never, if_faster };

/// A second copy of the weights must gain something.
constexpr double least_gain = 1.05;

struct FoldChoice {
  kernels::Fold fold;
  kernels::Choice choice;
  double cycles;  ///< With what is left to the plain filter.
};

/// The fastest of these folds, if it beats the plain filter.
std::optional<FoldChoice> choose_fold(const WeightReader& plain, const std::vector<kernels::Fold>& folds,
                                      double plain_cycles, const isa::Target& target) {
  std::optional<FoldChoice> best;
  for (const kernels::Fold fold : folds) {
    const kernels::Choice choice = choose_family(FoldedWeights(plain, fold).reader(), target);
    const double cycles = total_cycles(plain, fold, plain_cycles, choice.cycles, target);
    if (cycles < (best ? best->cycles : plain_cycles)) best = {fold, choice, cycles};
  }
  return best;
}

/// The fastest way to compute a forward convolution, before anything is packed.
class Strategy {
 public:
  Strategy(const kernels::WeightsView& weights, Folding folding, const isa::Target& target)
      : weights_(weights), target_(target), plain_(choose_family(weights_, target)) {
    if (folding == Folding::if_faster)
      folded_ = choose_fold(weights_, folds_of(weights, target), plain_.cycles, target);
  }

  [[nodiscard]] double cycles() const { return folded_ ? folded_->cycles : plain_.cycles; }
  [[nodiscard]] bool skips_padding() const {
    return !folded_ && (std::holds_alternative<kernels::cropped::Format>(plain_.format) ||
                        std::holds_alternative<kernels::direct::Format>(plain_.format));
  }

  [[nodiscard]] FilterSet pack() const {
    FilterSet set;
    if (folded_) {
      set.fold = folded_->fold;
      set.filters.emplace_back(folded_->choice, FoldedWeights(weights_, folded_->fold).reader(), target_);
      if (set.fold->is_upright()) {
        const WeightReader edge(kernels::for_upright_edges(weights_.view()));
        set.filters.emplace_back(choose_family(edge, target_), edge, target_);
      }
    }
    set.filters.emplace_back(plain_, weights_, target_);
    return set;
  }

 private:
  WeightReader weights_;
  const isa::Target& target_;
  kernels::Choice plain_;
  std::optional<FoldChoice> folded_;
};

PackedForward pack_forward(const kernels::WeightsView& weights, Folding folding, const isa::Target& target) {
  PackedForward packed;
  const Strategy whole(weights, folding, target);
  if (const std::optional<kernels::Trim> trim = kernels::trim_of(weights.filter.window)) {
    const Strategy smaller(trimmed(weights, *trim), folding, target);
    if (!whole.skips_padding() || least_gain * smaller.cycles() < whole.cycles()) {
      packed.trim = trim;
      packed.trimmed = smaller.pack();
    }
  }
  packed.whole = whole.pack();
  return packed;
}

/// One fold serves all rows. It is chosen for the first, which has the most taps, against that row's `phases`.
std::optional<kernels::Fold> choose_row_fold(const kernels::WeightsView& row,
                                             std::span<const kernels::WeightsView> phases, const isa::Target& target) {
  const std::vector<kernels::Fold> folds = folds_of(row.filter, std::ssize(phases), target);
  const auto is_trimmed = [](const kernels::WeightsView& phase) { return trim_of(phase.filter.window).has_value(); };
  if (folds.empty() || std::ranges::any_of(phases, is_trimmed)) return std::nullopt;
  double plain_cycles = 0;
  for (const kernels::WeightsView& phase : phases) plain_cycles += choose_family(WeightReader(phase), target).cycles;
  const std::optional<FoldChoice> best = choose_fold(WeightReader(row), folds, plain_cycles, target);
  return best && least_gain * best->cycles < plain_cycles ? std::optional(best->fold) : std::nullopt;
}

PackedForward pack_folded_row(const WeightReader& row, kernels::Fold fold, const isa::Target& target) {
  const FoldedWeights folded(row, fold);
  PackedForward packed;
  packed.whole.filters.emplace_back(choose_family(folded.reader(), target), folded.reader(), target);
  return packed;
}

void pack_transposed(PackedWeights& packed, const kernels::WeightsView& weights, const isa::Target& target) {
  const std::vector<kernels::WeightsView> phases = kernels::transposed::phase_weights(weights);
  const std::vector<kernels::WeightsView> rows = kernels::transposed::row_weights(weights);
  if (!rows.empty())
    packed.row_fold = choose_row_fold(rows.front(), std::span(phases).first(phases.size() / rows.size()), target);
  if (packed.row_fold) {
    for (const kernels::WeightsView& row : rows)
      packed.forwards.push_back(pack_folded_row(WeightReader(row), *packed.row_fold, target));
  }
  // A phase's outputs lie apart, so they cannot be the channels of one pixel.
  for (const kernels::WeightsView& phase : phases)
    packed.forwards.push_back(pack_forward(phase, Folding::never, target));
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
  } else {
    pack_transposed(*packed, weights, target);
  }
  return packed;
}

}  // namespace qkiln::engine::jit
