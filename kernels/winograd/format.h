#pragma once

// Winograd's F(m x m, 3x3) in integers. With m = 2 it takes 16 products for 4 outputs in place of 36, and with m = 4 it
// takes 36 for 16 in place of 144:
//
//     scale * Y = A' [ (G g G') . (B' d B) ] A
//
// transforms.h has the matrices. G is multiplied so that it has no fractions, which is where the scale comes from. The
// source `d` is centred on 0, both transforms then fit in 16 bits, and the rest is exact modulo 2^32. The scale's odd
// factor has an inverse there, and its power of two is shifted out. So the result is exact whenever that power times
// any sum fits in s32, which `choose_format` checks.
//
// | Term      | Meaning |
// |-----------|---------|
// | patch     | The m + 2 by m + 2 input pixels `d` behind m x m outputs `Y`; the field often says tile |
// | position  | One element of a transform. Each is a matrix product of its own, over the input channels |
// | subfilter | 3x3 taps `g` of a larger or deeper filter. The transforms of all line up as further input channels |
// | box       | Patches that are transformed together |
// | pass      | Output channels that are multiplied and transformed back together |
//
//     source --B'dB--> [patch][position][input] --products--> [patch][position][output] --A'.A--> output stage
//
// The packed weights are [group][position][panel], on words. The last panel of a group may have fewer vectors.

#include <array>
#include <vector>

#include "kernels/packing.h"
#include "kernels/product/format.h"
#include "kernels/winograd/transforms.h"

namespace qkiln::kernels::winograd {

/// What is taken off the unsigned source.
inline constexpr int source_centre = 128;
inline constexpr int subfilter_side = 3;

struct Format : product::Format {
  PatchSize patch{};
  Index group_vectors = 0;
  /// Neighbouring groups whose source is transformed together, so that small ones fill the vectors.
  Index groups_abreast = 1;

  [[nodiscard]] Index group_panels() const { return ceil_div(group_vectors, panel_vectors); }
  [[nodiscard]] Index offset_of(Index group, int position, Index panel, const isa::Target& target) const {
    const Index vector = (group * patch.positions() + position) * group_vectors + panel * panel_vectors;
    return vector * steps_per_run() * target.vector_bytes;
  }
  [[nodiscard]] bool stays_in_l2(Index groups, const isa::Target& target) const {
    return offset_of(groups, 0, 0, target) <= target.of_l2(target.tuning.winograd.l2_share);
  }
};

[[nodiscard]] Offer<Format> choose_format(const WeightReader& weights, const isa::Target& target);
[[nodiscard]] PackedBlock pack(const Format& format, const WeightReader& weights, const isa::Target& target);

/// The cost of a layer, where a row is one patch.
[[nodiscard]] Work estimate(const Format& format, const Filter& filter, Index batch, const isa::Target& target);

/// The first tap of each subfilter, on each axis.
using Subfilter = std::array<Index, 3>;
[[nodiscard]] std::vector<Subfilter> subfilters_of(const Window& window);

/// A patch's outputs along an axis are one dilation apart, so that their windows share taps.
[[nodiscard]] inline Index first_output(const WindowAxis& axis, PatchSize patch, Index number) {
  return number / axis.dilation * axis.dilation * patch.side + number % axis.dilation;
}
[[nodiscard]] inline Index count_patches(const WindowAxis& axis, PatchSize patch) {
  const Index period = patch.side * axis.dilation;
  return axis.output / period * axis.dilation + std::min(axis.output % period, axis.dilation);
}

}  // namespace qkiln::kernels::winograd
