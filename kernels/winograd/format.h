#pragma once

// Winograd's F(2x2, 3x3) in integers: 16 products for four outputs in place of 36.
//
//     4 Y = A' [ (G g G') . (B' d B) ] A        B' = 1  0 -1  0      G = 2  0  0      A' = 1  1  1  0
//                                                    0  1  1  0          1  1  1           0  1 -1 -1
//                                                    0 -1  1  0          1 -1  1
//                                                    0  1  0 -1          0  0  2
//
// G is twice the usual matrix, so that it has no halves. Both transforms fit in 16 bits, and everything is exact modulo
// 2^32, so the final shift is exact whenever four times the sum fits in s32. `choose_format` checks that.
//
// | Term      | Meaning |
// |-----------|---------|
// | patch     | The 4x4 input pixels `d` behind 2x2 outputs `Y`; the field often says tile |
// | position  | One of the 16 elements of a transform. Each is a matrix product of its own, over the input channels |
// | subfilter | 3x3 taps `g` of a larger or deeper filter. The transforms of all line up as further input channels |
// | box       | Patches that are transformed together |
// | pass      | Output channels that are multiplied and transformed back together |
//
//     source --B'dB--> [patch][position][input] --16 products--> [patch][position][output] --A'.A--> output stage
//
// The packed weights are [group][position][panel], on words. The last panel of a group is padded with zeros.

#include <array>
#include <vector>

#include "kernels/packing.h"
#include "kernels/product/format.h"

namespace qkiln::kernels::winograd {

inline constexpr int patch_size = 4;
inline constexpr int positions = patch_size * patch_size;
inline constexpr int patch_outputs = 4;

struct Format : product::Format {
  Index group_panels = 0;

  [[nodiscard]] Index panel_bytes(const isa::Target& target) const {
    return steps_per_run() * panel_vectors * target.vector_bytes;
  }
  [[nodiscard]] Index offset_of(Index group, int position, Index panel, const isa::Target& target) const {
    return ((group * positions + position) * group_panels + panel) * panel_bytes(target);
  }
};

[[nodiscard]] Offer<Format> choose_format(const WeightReader& weights, const isa::Target& target);
[[nodiscard]] Index packed_bytes(const Format& format, const WeightReader& weights, const isa::Target& target);
void pack(const Format& format, const WeightReader& weights, const isa::Target& target, const PackingPlace& place);

/// The cost of a layer, where a row is one patch.
[[nodiscard]] Work estimate(const Format& format, const Filter& filter, Index batch, const isa::Target& target);

/// The first tap of each subfilter, on each axis.
using Subfilter = std::array<Index, 3>;
[[nodiscard]] std::vector<Subfilter> subfilters_of(const Window& window);

/// A patch's outputs along one axis. They are one dilation apart, so that their windows share taps.
struct OutputPair {
  OutputPair(const WindowAxis& axis, Index number)
      : first(number + number / axis.dilation * axis.dilation), second(first + axis.dilation) {}

  static Index count(const WindowAxis& axis) {
    return axis.output / (2 * axis.dilation) * axis.dilation +
           std::min(axis.output % (2 * axis.dilation), axis.dilation);
  }

  Index first;
  Index second;  ///< May lie beyond the image.
};

}  // namespace qkiln::kernels::winograd
