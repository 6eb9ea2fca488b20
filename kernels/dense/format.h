#pragma once

// The dense family takes any convolution, as a matrix product for each group (im2col or less, a box at a time):
//
//     dst[pixel][output] = Σ window(pixel)[tap][input] * weight[output][tap][input]
//
// | Term   | Meaning |
// |--------|---------|
// | box    | Output pixels that are staged together: whole images, whole rows, or some columns of rows |
// | run    | Source bytes that the product reads in one sweep: a row of the window, all of it, or one dilated tap |
// | strip  | The staged copy, for a box, of one group's source pixels and the padding around them |
// | bundle | Neighbouring groups whose strips are copied together, and lie side by side in the same rows |
// | sheet  | In a strip's place: a staged copy of what one row of the filter reads |
//
// The product wants pixels at a constant pitch. A strip holds each source pixel once, and windows overlap in it. The
// pitch is then constant along a row, so each row of outputs is a product of its own:
//
//     input a b c      strip:   . . . . .        output 0 of row 0 reads  [. . .] [. a b] [. d e]
//           d e f               . a b c .        output 1 of row 0 reads  [. . .] [a b c] [d e f]
//                               . d e f .
//
// Under a 3D filter, the rows of the planes that it reads take turns in the strip. If a filter is dilated along the
// width, each tap is a run. If along the height, a strip serves a *strand*: the rows of outputs that lie a dilation
// apart, and so read the same rows of the image.
//
// Narrow images and filters that skip pixels take sheets, in which each pixel holds its own row of the window, padding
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

  /// Only runs whose offsets come with the call can start at different rows of one sheet.
  [[nodiscard]] bool shares_sheets() const { return runs > 1 && !is_listed(); }
  /// Whether the product could read unsigned pixels where they lie.
  [[nodiscard]] bool reads_plain_bytes() const {
    return arithmetic != product::Arithmetic::words && arithmetic != product::Arithmetic::mirrored &&
           run_bytes >= product::step_bytes;
  }
};

/// Never refuses.
/// It samples no listed steps where even the fewest would take longer than `rival_cycles`.
[[nodiscard]] Offer<Format> choose_format(const WeightReader& weights, const isa::Target& target,
                                          double rival_cycles = HUGE_VAL);
/// For weights that come with each call. It reads none of them.
[[nodiscard]] Format format_for_any_values(const WeightReader& weights, const isa::Target& target);
[[nodiscard]] PackedBlock pack(const Format& format, const WeightReader& weights, const isa::Target& target);

/// The cost of a layer, where a row is one output pixel.
[[nodiscard]] Work estimate(const Format& format, const Filter& filter, Index batch, const isa::Target& target);

}  // namespace qkiln::kernels::dense
