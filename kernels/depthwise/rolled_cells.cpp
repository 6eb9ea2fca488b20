#include "kernels/depthwise/rolled_cells.h"

#include <algorithm>
#include <utility>

namespace qkiln::kernels::depthwise {
namespace {

std::vector<RolledCell::Use> uses_of(const MultiplySpec& spec, const PlacedSweep& placed, Index column,
                                     const LinePlace& place) {
  const Sweep& sweep = *placed.shape;
  const int shifts = spec.walk.shifts_of(sweep);
  std::vector<RolledCell::Use> uses;
  for (Index output = std::min(column / spec.stride + shifts, place.outputs_left) - 1; output >= 0; --output) {
    const Index shift = output % shifts;
    const Index offset = column + shift - output * spec.stride;
    const Index step = offset / sweep.columns;
    if (offset % sweep.columns != 0 || step >= sweep.steps) continue;
    uses.push_back({.output = output,
                    .weight_index = placed.first_index + spec.format.weight_index(sweep, step, shift),
                    .starts_sums = placed.first_row == 0 && step == 0});
  }
  return uses;
}

}  // namespace

std::uint32_t LinePlace::margin_bit(const MultiplySpec& spec, Index column) const {
  const Walk& walk = spec.walk;
  if (opens && column < walk.before) return walk.bits_before(1) << column;
  const Index from_last = spec.entries_for(outputs_left) - 1 - column;
  return from_last < walk.after ? walk.bits_after(1) << from_last : 0;
}

std::vector<RolledCell> cells_at(const MultiplySpec& spec, const RolledSweeps& sweeps, Range columns,
                                 const LinePlace& place) {
  std::vector<RolledCell> cells;
  for (Index column = columns.begin; column < columns.end; ++column) {
    for (const PlacedSweep& sweep : sweeps.all()) {
      // A cell that two outputs share waits until both have begun.
      const int shifts = spec.walk.shifts_of(*sweep.shape);
      if ((column + 1) % shifts != 0 && column + 1 < columns.end) continue;
      const Index first = column - column % shifts;
      std::vector<RolledCell::Use> uses = uses_of(spec, sweep, first, place);
      if (uses.empty()) continue;
      const Index end = std::min(spec.entries_for(uses.front().output + 1), first + sweep.shape->columns);
      const bool is_constant = place.is_padding(spec, first) && place.is_padding(spec, end - 1);
      cells.push_back({sweep, {first, end}, std::move(uses), is_constant});
    }
  }
  return cells;
}

}  // namespace qkiln::kernels::depthwise
