#include "reorder/crowding.h"

#include <algorithm>

#include "base/pages.h"

namespace qkiln::reorder {
namespace {

/// Runs that start in one set are as fast as others from this length on.
constexpr Index spread_bytes = 8 * cache_line;
/// A box takes about so many runs of a side that has more.
constexpr Index usual_runs = 64;

Index ways_of_l1(const isa::Target& target) { return target.l1_bytes / Index{page_bytes}; }

bool start_in_one_set(Index pitch) {
  constexpr Index neighbours = 4;
  return runs_in_one_set(neighbours, pitch) == neighbours;
}

}  // namespace

bool overfill_one_set(Index runs, Index pitch, const isa::Target& target) {
  return runs > ways_of_l1(target) && start_in_one_set(pitch);
}

bool has_crowded_rows(const NestPlan& planned, const isa::Target& target) {
  const auto& [planes, rows, columns] = planned.inner;
  const Index pitch = rows.pitches[planned.spec.other_stream()];
  return start_in_one_set(pitch) || runs_in_one_set(usual_runs, pitch) > ways_of_l1(target);
}

Index columns_that_spread(const NestPlan& planned, const isa::Target& target) {
  const auto& [planes, rows, columns] = planned.inner;
  const bool stores_rows = planned.spec.other_stream() == Stream::dst;
  if (!stores_rows || !overfill_one_set(rows.extent, rows.pitches[Stream::dst], target)) return 0;
  return spread_bytes / columns.pitches[Stream::dst];
}

bool has_crowded_columns(const NestPlan& planned, const isa::Target& target) {
  const auto& [planes, rows, columns] = planned.inner;
  const int stream = planned.spec.transposed_stream();
  const Index pitch = columns.pitches[stream];
  // Beside the loads of a wider source, a few lines that drift through a set cost less than a buffer does.
  const bool is_narrowed = stream == Stream::dst && size_of(planned.spec.conversion.src_type) > rows.pitches[stream];
  const Index usual = is_narrowed && pitch % target.tuning.crowded_pitch != 0 ? usual_runs / 2 : usual_runs;
  const Index runs = std::min(columns.extent, std::max(usual, columns_that_spread(planned, target)));
  return runs_in_one_set(runs, pitch) > ways_of_l1(target);
}

/// Long runs spread the copies to or from the buffer, but leave room for fewer columns. That cuts the other side's rows
/// into shorter pieces, which it cannot afford if it is crowded too, or comes from memory.
BoxBuffer buffer_for(const NestPlan& planned, const isa::Target& target) {
  constexpr BoxBuffer wide{.columns = 128, .run_bytes = spread_bytes / 2};
  constexpr BoxBuffer deep{.columns = 64, .run_bytes = spread_bytes};
  static_assert(std::max(wide.columns * wide.pitch(), deep.columns * deep.pitch()) == BoxBuffer::bytes);
  const auto& [planes, rows, columns] = planned.inner;
  const int stream = planned.spec.transposed_stream();
  const bool gains = start_in_one_set(columns.pitches[stream]) && rows.extent * rows.pitches[stream] >= deep.run_bytes;
  const bool cuts_far_rows = planned.spec.rows_ahead > 0 && columns.extent > deep.columns;
  return gains && !has_crowded_rows(planned, target) && !cuts_far_rows ? deep : wide;
}

}  // namespace qkiln::reorder
