#pragma once

// Exact byte products on targets without a fused dot product.
//
// There, bytes are a quarter faster than words, but two neighbouring products saturate if their weights are large and
// of one sign. The packer sees the weights, so it can cut them into steps that are all safe:
//
//  - A step may start at any byte. What an unsafe pair cannot take is left to the next step, which starts there. If
//    that would be its first pair, it starts a byte earlier with a weight of 0, and so parts the two.
//  - A step may read a mirror of the source, whose odd bytes hold 255 - x. That negates every other weight, and a pair
//    that is unsafe with one sign is safe with the other.
//  - Weights that are all 0 need no step.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/packing.h"
#include "kernels/product/format.h"

namespace qkiln::kernels::product {

struct SafeSteps {
  std::span<std::int32_t> offsets{};  ///< Of each step's four source bytes. There is at least one.
  std::span<ChannelSum> sums{};       ///< For each lane. What is missing is what the mirror leaves out.
};

struct StepRules {
  int lanes = 0;  ///< The channels are padded with zeros to so many.
  Index mirror_offset = 0;
  Index runs = 1;      ///< No step reads two of them.
  RunLayout layout{};  ///< With a mirror its pitches are even, so that the same bytes of each run are flipped.
};

/// Reads the weights a stretch at a time, so that it needs no copy of a panel.
class SafeStepFinder {  // NOLINT(*-member-init): clearing the ring would take longer than a small panel does.
 public:
  static constexpr int most_lanes = 16;

  /// The steps' weights go to `room` as [step][lane][4], as far as they fit. The result holds until the next call.
  [[nodiscard]] SafeSteps find(const WeightStream& weights, const StepRules& rules, std::span<std::byte> room);

 private:
  /// So many weights add up within a word.
  static constexpr Index stretch = 128;
  /// A step may straddle two stretches.
  static constexpr Index ring = 2 * stretch;

  [[nodiscard]] std::int16_t* place(Index band, Index k);
  void read_stretch(const WeightStream& weights, Index first);
  /// Returns the number of steps.
  template <int Bands>
  Index search(const WeightStream& weights, StepRules rules, std::span<std::byte> room);

  /// What remains of the latest weights: [band][source byte, modulo the ring][lane].
  std::array<std::int16_t, ring * most_lanes> columns_;
  std::vector<std::int32_t> offsets_;
  std::array<ChannelSum, most_lanes> sums_{};
};

}  // namespace qkiln::kernels::product
