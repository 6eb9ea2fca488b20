#pragma once

// What a line of one band costs, and so in which order its steps are taken. cost.h adds up the layer.

#include "kernels/depthwise/format.h"

namespace qkiln::kernels::depthwise {

/// The shuffles and loads that make one vector's cells at one column.
[[nodiscard]] double operations_per_column(const Format& format, const Sweep& sweep, const isa::Target& target);
/// For so many dot steps that each load their own weights.
[[nodiscard]] double weight_load_cycles(const Format& format, const isa::Target& target, Index steps);

/// The most pixels whose sums fit in registers, beside the columns that share their weights.
[[nodiscard]] int widest_tile(const Format& format, const isa::Target& target, const OutputSpec& output);

/// The inner axis. It can have strands if they fill a tile, or are about as long as a row of the filter.
[[nodiscard]] CompactAxis columns_of(const Format& format, const Filter& filter, const isa::Target& target,
                                     const OutputSpec& output);

/// See band.h.
enum class Schedule { tiles, rolling, cropped };

/// How a band goes along its lines.
struct LineOrder {
  Schedule schedule = Schedule::tiles;
  int pass_vectors = 0;  ///< As in `MultiplySpec`.
  int turn_outputs = 1;  ///< As in `Walk`.

  [[nodiscard]] Index sets_of_sums(const CompactAxis& columns) const {
    return columns.outputs_under_way() + turn_outputs - 1;
  }
  /// For each output of a stretch.
  [[nodiscard]] Index parked_bytes(const Format& format, const isa::Target& target) const {
    return pass_vectors > 0 ? format.band_vectors * target.vector_bytes : 0;
  }
};

/// The most outputs that a call takes of a line, since the source must stay in L1 for the next band.
[[nodiscard]] Index longest_stretch(const Format& format, const Filter& filter, const CompactAxis& columns,
                                    const LineOrder& order, const isa::Target& target);

/// The cheapest order that takes whole lines, and its cycles for each vector of outputs.
struct LineCost {
  LineCost(const Format& format, const Filter& filter, const CompactAxis& columns, const isa::Target& target,
           const OutputSpec& output, bool is_striped = false);

  LineOrder order;
  double cycles = 0;
};

}  // namespace qkiln::kernels::depthwise
