#pragma once

// The cropped family is for filters that reach far into the padding: atrous ones, and those on tiny or narrow images.
// It is a matrix product for each group, as in the dense family, but over the taps inside the image alone.
//
// kernels/regions.h cuts the output into regions, each of which is one matrix product. A *piece* is some outputs
// of a region, staged with a sheet for each of its taps. A *box* is the pieces that share each pass over the weights.
//
// Each tap is a run of the product, and is packed on its own with its share of the compensation; see `Runs::chosen`.

#include <cmath>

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

/// The cost of a layer, where a row is one output pixel.
[[nodiscard]] Work estimate(const Format& format, const Filter& filter, Index batch, const isa::Target& target);

}  // namespace qkiln::kernels::cropped
