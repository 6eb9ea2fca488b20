#pragma once

// The filters that a layer's weights become. Which of them run is decided for each plan.

#include <memory>
#include <optional>
#include <vector>

#include "engine/kernel_factory.h"
#include "kernels/families.h"
#include "kernels/folding.h"
#include "kernels/trimming.h"

namespace qkiln::engine::jit {

struct PackedFilter {
  PackedFilter(const kernels::Choice& chosen, const kernels::WeightReader& weights, const isa::Target& target)
      : choice(chosen), block(pack(choice, weights, target)) {}

  kernels::Choice choice;
  kernels::PackedBlock block;
};

/// Those that together compute a forward convolution: one, or the folded one first and the plain one last. Between them
/// may be one for the edges that the folded one leaves.
struct FilterSet {
  std::vector<PackedFilter> filters{};
  std::optional<kernels::Fold> fold{};
};

struct PackedForward {
  FilterSet whole{};
  /// If some taps never meet the expected input.
  std::optional<kernels::Trim> trim{};
  FilterSet trimmed{};
};

struct PackedWeights final : Weights {
  [[nodiscard]] std::size_t size_bytes() const override;

  /// One, or one for each phase of a transposed convolution, after its folded rows.
  std::vector<PackedForward> forwards;
  std::optional<kernels::Fold> row_fold;
  std::optional<kernels::WeightsView> unpacked;  ///< In place of those.
};

[[nodiscard]] std::unique_ptr<PackedWeights> pack_weights(const kernels::WeightsView& weights,
                                                          const isa::Target& target);

}  // namespace qkiln::engine::jit
