#include "kernels/depthwise/walk.h"

#include <algorithm>

namespace qkiln::kernels::depthwise {
namespace {

/// The shared cells start at even columns, and the code knows whether the last output is left over.
bool can_take_two(const Format& format, const CompactAxis& columns) {
  return columns.stride == 1 && format.sweeps[1].shifts > 1 && format.taps % 2 == 1 &&
         columns.shortest_strand() == columns.longest_strand();
}

}  // namespace

std::optional<Walk> walk_along(const Format& format, const CompactAxis& columns, int turn_outputs) {
  const Index halo = format.taps - columns.stride;
  if (halo < 1) return std::nullopt;
  if (turn_outputs > 1 && !can_take_two(format, columns)) return std::nullopt;
  const Index before = columns.taps_before(0);
  const Index after = columns.taps_after(columns.window.output - 1);
  if (std::max(before, after) > halo || format.rows() + before + after > Walk::flag_bits) return std::nullopt;

  const Index cell_reach = std::min<Index>(format.sweeps[1].columns, format.taps) - 1;
  const Index least_closing = ceil_div(std::max(halo, after > 0 ? after + cell_reach : 0), columns.stride);
  const Index looped = columns.shortest_strand() - least_closing;
  if (looped < 0) return std::nullopt;
  return Walk{.rows = static_cast<int>(format.rows()),
              .before = static_cast<int>(before),
              .after = static_cast<int>(after),
              .margins_are_padding = columns.always_before() == before && columns.always_after() == after,
              .turn_outputs = turn_outputs,
              .closing_outputs = static_cast<int>(least_closing + looped % turn_outputs)};
}

}  // namespace qkiln::kernels::depthwise
