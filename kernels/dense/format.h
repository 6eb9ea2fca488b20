#pragma once

// The dense family takes any convolution, as a matrix product for each group (im2col, a box at a time):
//
//     dst[pixel][output] = Σ window(pixel)[tap][input] * weight[output][tap][input]
//
// | Term  | Meaning |
// |-------|---------|
// | box   | Output pixels that are staged together: whole images, whole rows, or some of a row |
// | run   | Source bytes that the product reads in one sweep: a row of the window, or all of it |
// | sheet | The staged copy, for a box, of what one row of the filter reads |
//
// The product wants pixels at a constant pitch, so in a sheet each pixel holds its own row of the window, padding
// included. Rows of the filter that read the same input rows share a sheet, and differ only in their offset:
//
//     input a b c      sheet row 0:  [. a b][a b c][b c .]     filter row 1 of output row 0, row 0 of output row 1
//           d e f      sheet row 1:  [. d e][d e f][e f .]     filter row 2 of output row 0, row 1 of output row 1
//
// With a single run, each pixel holds all the rows of its window, one after another. A 1x1 convolution of u8 is read
// in place, unless its arithmetic needs words or a mirror.
//
// product/panels.h says how the packed weights lie.

#include <cmath>

#include "kernels/product/panels.h"

namespace qkiln::kernels::dense {

struct Format : product::Format {
  product::StepCount steps{};
};

/// Never refuses.
/// It samples no listed steps where even the fewest would take longer than `rival_cycles`.
[[nodiscard]] Offer<Format> choose_format(const WeightReader& weights, const isa::Target& target,
                                          double rival_cycles = HUGE_VAL);
/// For weights that come with each call. It reads none of them.
[[nodiscard]] Format format_for_any_values(const WeightReader& weights, const isa::Target& target);
[[nodiscard]] PackedBlock pack(const Format& format, const WeightReader& weights, const isa::Target& target);

/// Whether the image is one column, under a filter that packs as the same filter along a row would. That stages faster.
[[nodiscard]] bool can_lie_down(const Format& format, const Window& window);

/// The cost of a layer, where a row is one output pixel.
[[nodiscard]] Work estimate(const Format& format, const Filter& filter, Index batch, const isa::Target& target);

}  // namespace qkiln::kernels::dense
