#pragma once

// The cropped family is for filters that reach far into the padding: atrous ones, and those on tiny or narrow images.
// It is a matrix product for each group, as in the dense family, but over the taps inside the image alone.
//
// | Term    | Meaning |
// |---------|---------|
// | stretch | Neighbouring outputs along one axis that have the same taps inside the image |
// | region  | A stretch of each axis, in all images. Its outputs are one matrix product |
// | box     | Outputs of a region that are staged together, with a sheet for each of its taps |
//
// Three taps with a dilation of 3, and as much padding, on five pixels:
//
//     output      0   1 | 2 | 3   4
//     tap 0       .   . | . | x0  x1
//     tap 1       x0  x1| x2| x3  x4
//     tap 2       x3  x4| . | .   .
//
// Each tap is a run of the product, and is packed on its own with its share of the compensation; see `Runs::chosen`.

#include <vector>

#include "kernels/product/panels.h"

namespace qkiln::kernels::cropped {

/// The product's format for one tap.
struct Format : product::Format {
  double steps = 0;  ///< With listed steps it is an average, from a sample.
};

[[nodiscard]] Offer<Format> choose_format(const WeightReader& weights, const isa::Target& target);
[[nodiscard]] Index packed_bytes(const Format& format, const WeightReader& weights, const isa::Target& target);
void pack(const Format& format, const WeightReader& weights, const isa::Target& target, const PackingPlace& place);

/// The cost of a layer, where a row is one output pixel.
[[nodiscard]] Work estimate(const Format& format, const Filter& filter, Index batch, const isa::Target& target);

struct Stretch {
  Range outputs{};
  Range taps{};
};

/// In order, and at most twice as many as the axis has taps, plus one.
[[nodiscard]] std::vector<Stretch> stretches_of(const WindowAxis& axis);

}  // namespace qkiln::kernels::cropped
