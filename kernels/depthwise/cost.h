#pragma once

#include <optional>

#include "kernels/depthwise/format.h"

namespace qkiln::kernels::depthwise {

/// The most pixels whose sums fit in registers, beside the columns that share their weights.
[[nodiscard]] int widest_tile(const Format& format, const isa::Target& target, const OutputSpec& output);

/// The inner axis. It can have strands if they fill a tile, or are about as long as a row of the filter.
[[nodiscard]] CompactAxis columns_of(const Format& format, const Filter& filter, const isa::Target& target,
                                     const OutputSpec& output);

/// See band.h.
enum class Schedule { tiles, rolling, cropped };

/// The cheaper schedule that takes whole lines, and its cycles for each vector of outputs.
struct LineCost {
  LineCost(const Format& format, const Filter& filter, const CompactAxis& columns, const isa::Target& target,
           const OutputSpec& output);

  Schedule schedule = Schedule::tiles;
  int pass_vectors = 0;  ///< As in `MultiplySpec`.
  double cycles = 0;
};

/// The cost of a layer, where a row of the work is one output pixel and a panel is a band.
[[nodiscard]] Work estimate(const Format& format, const Filter& filter, Index batch, const isa::Target& target);
/// Likewise for `Schedule::cropped`, if that takes less than the estimate `by_lines`.
[[nodiscard]] std::optional<Work> estimate_cropped(const Format& format, const Filter& filter, Index batch,
                                                   const Work& by_lines, const isa::Target& target);

}  // namespace qkiln::kernels::depthwise
