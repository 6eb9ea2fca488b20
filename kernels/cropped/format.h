#pragma once

// The cropped family is for filters that reach far into the padding: atrous ones, and those on tiny or narrow images.
// Each tap is a 1x1 convolution of just the outputs at which it lies inside the image, and adds to sums in memory:
//
//     sum[output][channel] += Σ (source[output + tap][input] - zero point) * weight[tap][channel][input]
//
// Three taps with a dilation of 3, and as much padding, on five pixels:
//
//     output      0   1   2   3   4
//     tap 0                   x0  x1        a tile of two pixels
//     tap 1       x0  x1  x2  x3  x4        of five
//     tap 2       x3  x4                    of two
//
// So all the outputs that need a weight share its load, however their windows are cut off.
//
// | Term  | Meaning |
// |-------|---------|
// | box   | Output pixels whose sums are in the scratch together |
// | block | Panels likewise, which may be of several groups |
// | sheet | The staged source of one tap and one group, for the outputs of a box that the tap reaches |
//
// Taps that differ only along the *shared axis* read one sheet. That axis is whole in each box and outermost in the
// sheet, so each tap takes a stretch of it. Above, all three would read x0 to x4: the start, all of it, and the end.
//
// The packed weights start with the offset of each panel, as `Index`. The panels of all groups follow, tap by tap, each
// with its own share of the compensation; see `Task::accumulate`.

#include <cmath>
#include <optional>

#include "kernels/product/panels.h"

namespace qkiln::kernels::cropped {

/// The product's format for one tap.
struct Format : product::Format {
  product::StepCount steps{};
};

/// It samples no listed steps where even the fewest would take longer than `rival_cycles`.
[[nodiscard]] Offer<Format> choose_format(const WeightReader& weights, const isa::Target& target,
                                          double rival_cycles = HUGE_VAL);
[[nodiscard]] PackedBlock pack(const Format& format, const WeightReader& weights, const isa::Target& target);

/// The most that a block has.
[[nodiscard]] Index block_panels(const Format& format, const Filter& filter, const isa::Target& target);
/// From one pixel's sums to the next one's.
[[nodiscard]] Index sums_pitch(const Format& format, const Filter& filter, const isa::Target& target);
[[nodiscard]] Index most_box_pixels(const Format& format, const Filter& filter, const isa::Target& target);

/// Its axes are the images, planes, rows and columns.
using Boxes = TileGrid<4>;

struct BoxShape {
  Boxes::Sizes extents{};
  Boxes::Sizes sizes{};
  std::optional<std::size_t> shared_axis{};
  double taps_per_sheet = 1;    ///< That read each of its pixels, in the mean.
  std::size_t sliced_axis = 0;  ///< Where threads cut a box.
};

/// Inner axes fill a box first. The one with the most taps is shared, if it has as many outputs as inputs.
[[nodiscard]] BoxShape shape_of_boxes(const Filter& filter, Index batch, Index most_pixels);

/// The cost of a layer, where a row is one output pixel.
[[nodiscard]] Work estimate(const Format& format, const Filter& filter, Index batch, const isa::Target& target);

}  // namespace qkiln::kernels::cropped
