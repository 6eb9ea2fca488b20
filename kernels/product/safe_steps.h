#pragma once

// Exact byte products on targets without a fused dot product.
//
// There, bytes are a quarter faster than words, but two neighbouring products saturate if their weights are large and
// of one sign. The packer sees the weights, so it can cut them into steps that are all safe:
//
//  - A step may start at any byte. What an unsafe pair cannot take is left to the next step, which starts there.
//  - A step may read a mirror of the source, whose odd bytes hold 255 - x. That negates every other weight, and a pair
//    that is unsafe with one sign is safe with the other.
//  - Weights that are all 0 need no step.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/packing.h"

namespace qkiln::kernels::product {

struct SafeSteps {
  std::span<const std::int32_t> offsets{};  ///< Of each step's four source bytes. There is at least one.
  std::span<const std::int8_t> weights{};   ///< [step][lane][4].
  std::span<const ChannelSum> sums{};       ///< For each lane. What is missing is what the mirror leaves out.
};

/// Keeps its memory from one panel to the next.
class SafeStepFinder {
 public:
  static constexpr int most_lanes = 16;

  /// The channels are padded with zeros to `lanes`. The result holds until the next call.
  [[nodiscard]] SafeSteps find(const WeightMatrix& weights, int lanes, Index mirror_offset);

 private:
  void read_band(const WeightMatrix& weights, std::int16_t* columns, std::span<ChannelSum> sums);
  /// Returns the number of steps.
  template <int Bands>
  Index search(Index depth, int lanes, Index mirror_offset);

  std::vector<std::uint8_t> transposed_;
  std::vector<std::int16_t> columns_;  ///< What remains of the weights: [band][source byte][lane].
  std::vector<std::int32_t> offsets_;
  std::vector<std::int8_t> weights_;
  std::array<ChannelSum, most_lanes> sums_{};
};

}  // namespace qkiln::kernels::product
