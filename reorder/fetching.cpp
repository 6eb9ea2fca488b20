#include "reorder/fetching.h"

#include <algorithm>
#include <cstdlib>

#include "base/aligned.h"
#include "base/pages.h"

namespace qkiln::reorder {
namespace {

bool lie_close(Index pitch, const isa::ReorderTuning& tuning) { return pitch > 0 && pitch < tuning.scattered_pitch; }

/// Runs that lie close together are one stream, in which a later run is fetched. Each of the others is a stream itself.
Index bytes_ahead(Index pitch, const isa::ReorderTuning& tuning) {
  return lie_close(pitch, tuning) ? round_up(tuning.stream_ahead_bytes, pitch) : tuning.run_ahead_bytes;
}

/// A tile has many columns, and fetching them must save more than it holds the tile up. It does not for a narrowed
/// destination, nor for a stream of long columns, each line of which would be fetched by several tiles.
bool gains_by_fetching_columns(const Spec& spec, const isa::ReorderTuning& tuning) {
  const int stream = spec.transposed_stream();
  const Index pitch = spec.columns.pitches[stream];
  const bool is_narrowed =
      stream == Stream::dst && size_of(spec.conversion.dst_type) < size_of(spec.conversion.src_type);
  return !is_narrowed && (!lie_close(pitch, tuning) || pitch <= tuning.most_fetched_column_bytes);
}

int bytes_of_both(const Conversion& conversion) { return size_of(conversion.src_type) + size_of(conversion.dst_type); }

}  // namespace

bool comes_from_memory(const NestPlan& planned, const isa::Target& target) {
  return count_iterations(planned.nest.loops) > target.tuning.near_bytes / bytes_of_both(planned.spec.conversion);
}

void plan_fetching(NestPlan& planned, const isa::Target& target) {
  const isa::ReorderTuning& tuning = target.tuning.reorder;
  Spec& spec = planned.spec;
  const auto& [planes, rows, columns] = planned.inner;
  const Index column_pitch = columns.pitches[spec.transposed_stream()];
  const Index row_pitch = rows.pitches[spec.other_stream()];
  if (comes_from_memory(planned, target)) {
    spec.rows_ahead = bytes_ahead(row_pitch, tuning);
    if (gains_by_fetching_columns(spec, tuning)) spec.columns_ahead = bytes_ahead(column_pitch, tuning);
  } else {
    const bool is_scattered = std::min(std::abs(column_pitch), std::abs(row_pitch)) >= tuning.scattered_pitch;
    planned.fetches_boxes =
        is_scattered && rows.extent * columns.extent * bytes_of_both(spec.conversion) > target.l2_bytes;
  }
}

void plan_fetching_of_blocks(NestPlan& planned, const isa::Target& target) {
  const isa::ReorderTuning& tuning = target.tuning.reorder;
  const auto& [planes, rows, columns] = planned.inner;
  const Index step = planes.pitches[Stream::src];
  // With shorter steps, too many planes would fetch each line.
  const bool has_long_runs =
      step >= tuning.least_fetched_step_bytes && step <= cache_line && step * planes.extent >= Index{page_bytes};
  if (has_long_runs && rows.pitches[Stream::src] >= tuning.scattered_pitch && comes_from_memory(planned, target))
    planned.spec.rows_ahead = tuning.run_ahead_bytes;
}

}  // namespace qkiln::reorder
