#include "reorder/boxes.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <utility>

#include "base/aligned.h"
#include "base/pages.h"
#include "isa/emitter.h"
#include "reorder/crowding.h"
#include "reorder/fetching.h"

namespace qkiln::reorder {
namespace {

struct BoxSize {
  Index planes = 1;
  Index rows = 0;
  Index columns = 0;
};

Index side_of(const Loop& loop, const TileAxis& axis, Index most) {
  return axis.size == 0 ? loop.extent : even_block(loop.extent, most, axis.size);
}
Index rows_up_to(const NestPlan& planned, Index most) { return side_of(planned.inner[1], planned.spec.rows, most); }
Index columns_up_to(const NestPlan& planned, Index most) {
  return side_of(planned.inner[2], planned.spec.columns, most);
}

/// What a plane has for each of its rows and columns.
Index elements_per_place(const Spec& spec) { return count_iterations(spec.short_loops) * spec.inner_rows.extent; }

/// With as many planes as it takes to hide a call.
BoxSize box_of(const NestPlan& planned, const isa::ReorderTuning& tuning, Index rows, Index columns) {
  const Index plane = elements_per_place(planned.spec) * rows * columns;
  return {even_block(planned.inner[0].extent, tuning.box_elements / plane), rows, columns};
}

/// The loop that moves least in either tensor goes innermost, so a line is used up soon after it is first touched.
void order_by_locality(std::vector<Loop>& loops) {
  std::ranges::sort(loops, std::greater(), [](const Loop& loop) {
    const Index dst_pitch = loop.pitches[Stream::dst];
    return std::pair(std::min(std::abs(loop.pitches[Stream::src]), dst_pitch), dst_pitch);
  });
}

/// The loop that gave the planes so far becomes a short one, inside them.
void widen_planes(NestPlan& planned, const Loop& loop) {
  std::vector<Loop>& short_loops = planned.spec.short_loops;
  const Loop inside = std::exchange(planned.inner[0], loop);
  if (inside.extent > 1) short_loops.insert(short_loops.begin(), inside);
}

Index count_in_planes(const NestPlan& planned) {
  const auto& [planes, rows, columns] = planned.inner;
  return planes.extent * elements_per_place(planned.spec) * rows.extent * columns.extent;
}

/// The planes are the first loop from the inside that makes a call worth its cost.
void take_planes(NestPlan& planned, const isa::ReorderTuning& tuning) {
  do {
    widen_planes(planned, take_innermost(planned.outer));
  } while (!planned.outer.empty() && count_in_planes(planned) < tuning.call_elements);
}

/// A buffered box has one run for each column. If the rows are too few for it, loops that continue them fill it.
BoxSize plan_buffered_boxes(NestPlan& planned, const BoxBuffer& buffer) {
  const auto& [planes, rows, columns] = planned.inner;
  const int stream = planned.spec.transposed_stream();
  planned.buffers_boxes = true;
  planned.spec.columns.pitches[stream] = buffer.pitch();
  planned.spec.columns_ahead = 0;
  Index planes_in_a_run = 1;
  for (Index run = rows.extent * rows.pitches[stream]; run < buffer.run_bytes; run *= planes.extent) {
    const auto next = std::ranges::find(planned.outer, run, [&](const Loop& loop) { return loop.pitches[stream]; });
    if (next == planned.outer.end()) break;
    widen_planes(planned, *next);
    planned.outer.erase(next);
    planes_in_a_run = buffer.run_bytes / run;
  }
  return {.planes = even_block(planes.extent, planes_in_a_run),
          .rows = rows_up_to(planned, buffer.run_bytes / rows.pitches[stream]),
          .columns = columns_up_to(planned, buffer.columns)};
}

/// So many floats fill a line.
constexpr Index narrow_columns = cache_line / sizeof(float);

/// Whether a crowded source needs no buffer, since a box can make do with the columns that fill a line of the
/// destination. Those must stay in L1, and the destination's lines must not evict each other.
bool suits_narrow_boxes(const NestPlan& planned, const isa::Target& target) {
  const Spec& spec = planned.spec;
  const auto& [planes, rows, columns] = planned.inner;
  if (spec.transposed_stream() != Stream::src || size_of(spec.conversion.src_type) != sizeof(float) ||
      size_of(spec.conversion.dst_type) != sizeof(float))
    return false;
  // From memory, lines that come again from L2 cost less than the wait for a buffer's copies, which fetch nothing
  // ahead.
  if (spec.rows_ahead > 0) return crowding_of(rows.pitches[Stream::dst]) <= target.tuning.crowded_pitch;
  if (has_crowded_rows(planned, target)) return false;
  // A fast L2 brings evicted lines back sooner than a buffer is filled. Beyond it, boxes must not share those of rows.
  const bool stays_in_l2 = count_iterations(planned.nest.loops) <= target.l2_bytes / Index{2 * sizeof(float)};
  const bool shares_lines = columns.extent > narrow_columns && rows.pitches[Stream::dst] % cache_line != 0;
  if (target.has_fast_l2() && (stays_in_l2 || !shares_lines)) return true;
  // So few columns drift apart in time at a pitch that is only beside a power of two.
  return narrow_columns * std::gcd(columns.pitches[Stream::src], Index{page_bytes}) < target.l1_bytes;
}

/// They read long runs, which the hardware fetches by itself.
BoxSize plan_narrow_boxes(NestPlan& planned, const isa::ReorderTuning& tuning) {
  planned.fetches_boxes = false;
  take_planes(planned, tuning);
  return box_of(planned, tuning, rows_up_to(planned, tuning.box_elements / narrow_columns),
                columns_up_to(planned, narrow_columns));
}

/// L1 has room beyond the share for the rest of a tile. With a tile less, short runs can take twice as long.
Index rows_in_l1(const NestPlan& planned, Index pitch, const isa::Target& target) {
  const Index fitting = target.of_l1(target.tuning.reorder.l1_share) / crowding_of(pitch);
  return round_up(fitting, std::max(planned.spec.rows.size, 1));
}

/// Whether rows of the other side are parts of lines, which would evict each other before later planes use the rest.
bool crowds_shared_lines(const NestPlan& planned, const isa::Target& target) {
  const auto& [planes, rows, columns] = planned.inner;
  const int stream = planned.spec.other_stream();
  const auto stays_in_line = [&](const Loop& loop) { return std::abs(loop.pitches[stream]) < cache_line; };
  return columns.extent * columns.pitches[stream] < cache_line && std::ranges::any_of(planned.outer, stays_in_line) &&
         rows.extent * crowding_of(rows.pitches[stream]) > target.l1_bytes;
}

/// A transpose comes back to each line of its transposed side once for each tile of rows, so that side of a box
/// must stay in the cache: in L1, or in L2 if the source comes from beyond it and needs long runs to prefetch.
BoxSize box_that_stays_cached(const NestPlan& planned, const isa::Target& target) {
  const isa::ReorderTuning& tuning = target.tuning.reorder;
  const auto& [planes, rows, columns] = planned.inner;
  const int src_bytes = size_of(planned.spec.conversion.src_type);
  const int dst_bytes = size_of(planned.spec.conversion.dst_type);
  const int stream = planned.spec.transposed_stream();
  const bool reads = stream == Stream::src;
  const int bytes = reads ? src_bytes : dst_bytes;
  const Index box_rows = rows_up_to(planned, tuning.transposed_run_bytes / bytes);
  const bool streams = !reads && rows.extent * columns.extent * src_bytes > target.l2_bytes;
  const bool is_tall = std::max(planned.spec.rows.size, planned.spec.rows.tail) * bytes > isa::segment_bytes;
  const Index room =
      streams ? target.of_l2(tuning.l2_share) : target.of_l1(is_tall ? tuning.tall_l1_share : tuning.l1_share);
  // Even so, the other side should use all of the lines that it touches.
  const Index least_columns = reads ? tuning.least_row_bytes / dst_bytes : cache_line / src_bytes;
  const Index run_bytes = box_rows * bytes;
  const Index crowding = crowding_of(columns.pitches[stream]);
  const Index cached_columns = std::clamp(least_columns, room / std::max(run_bytes, crowding), room / run_bytes);
  const Index most_columns = std::max(cached_columns, columns_that_spread(planned, target));
  // If a box has all the columns, it reads on along their runs before it jumps to another plane.
  if (reads && most_columns >= columns.extent) {
    const Index long_rows = rows_up_to(planned, std::max(box_rows, tuning.box_elements / columns.extent));
    return box_of(planned, tuning, long_rows, columns.extent);
  }
  return box_of(planned, tuning, box_rows, columns_up_to(planned, most_columns));
}

BoxSize plan_transposed_boxes(NestPlan& planned, const isa::Target& target) {
  const isa::ReorderTuning& tuning = target.tuning.reorder;
  const auto& [planes, rows, columns] = planned.inner;
  plan_fetching(planned, target);
  if (crowds_shared_lines(planned, target)) {
    take_planes(planned, tuning);
    const Index few_rows = rows_in_l1(planned, rows.pitches[planned.spec.other_stream()], target);
    return box_of(planned, tuning, rows_up_to(planned, few_rows), columns.extent);
  }
  if (has_crowded_columns(planned, target)) {
    return suits_narrow_boxes(planned, target) ? plan_narrow_boxes(planned, tuning)
                                               : plan_buffered_boxes(planned, buffer_for(planned, target));
  }
  take_planes(planned, tuning);
  return box_that_stays_cached(planned, target);
}

/// Between blocks and pixels, rows are short and lie far apart, and each plane goes on where the last one's rows ended.
/// So the next needs their lines again, or the neighbours that came with them, and too many rows would evict those.
Index rows_that_keep_their_lines(const NestPlan& planned, Index box_rows, Index box_columns,
                                 const isa::Target& target) {
  const isa::ReorderTuning& tuning = target.tuning.reorder;
  const auto& [planes, rows, columns] = planned.inner;
  const Index step = std::abs(planes.pitches[Stream::src]);
  const Index crowding = crowding_of(rows.pitches[Stream::src]);
  const bool needs_lines_again =
      planes.extent > 1 && (step < cache_line || (step == cache_line && crowding >= target.tuning.crowded_pitch));
  if (!needs_lines_again || box_rows * crowding <= target.l1_bytes) return box_rows;
  // Fewer rows cut the destination into short runs. A wide one in memory cannot afford that if each row fills a line.
  const int dst_bytes = size_of(planned.spec.conversion.dst_type);
  const bool is_far = count_iterations(planned.nest.loops) > target.tuning.near_bytes / dst_bytes;
  if (dst_bytes == 4 && is_far && box_columns >= narrow_columns) return box_rows;
  const Index for_a_call = tuning.least_box_elements / box_columns / planes.extent;
  const Index one_set = target.tuning.l1_ways;
  return rows_up_to(planned, std::max({rows_in_l1(planned, rows.pitches[Stream::src], target), for_a_call, one_set}));
}

/// A box with only some of the rows must use up the lines that it loads, since the next one with those rows comes late.
/// It may grow to twice the usual size for that. Larger ones gain nothing, and share out unevenly.
BoxSize using_up_lines(const BoxSize& box, const NestPlan& planned, const isa::ReorderTuning& tuning) {
  const auto& [planes, rows, columns] = planned.inner;
  const Index step = std::abs(planes.pitches[Stream::src]);
  const bool continues_rows = step > 0 && step == columns.extent * std::abs(columns.pitches[Stream::src]);
  if (box.rows >= rows.extent || !continues_rows || step > cache_line) return box;
  const Index enough = even_block(planes.extent, tuning.least_row_bytes / step, cache_line / step);
  if (enough <= box.planes) return box;
  const Index most_rows = 2 * tuning.box_elements / (enough * box.columns * elements_per_place(planned.spec));
  return {enough, std::min(box.rows, rows_up_to(planned, most_rows)), box.columns};
}

/// Other boxes are small enough to share out.
BoxSize plan_plain_boxes(NestPlan& planned, const isa::Target& target) {
  const isa::ReorderTuning& tuning = target.tuning.reorder;
  take_planes(planned, tuning);
  plan_fetching_of_blocks(planned, target);
  const Index columns = columns_up_to(planned, tuning.box_elements);
  const Index rows = rows_up_to(planned, tuning.box_elements / columns / planned.spec.inner_rows.extent);
  const BoxSize box = box_of(planned, tuning, rows_that_keep_their_lines(planned, rows, columns, target), columns);
  return using_up_lines(box, planned, tuning);
}

}  // namespace

void cut_into_boxes(NestPlan& planned, const isa::Target& target) {
  order_by_locality(planned.outer);
  const BoxSize box = kind_of(planned.spec) == Kind::transpose ? plan_transposed_boxes(planned, target)
                                                               : plan_plain_boxes(planned, target);
  const auto& [planes, rows, columns] = planned.inner;
  planned.boxes = TileGrid<4>({count_iterations(planned.outer), planes.extent, columns.extent, rows.extent},
                              {1, box.planes, box.columns, box.rows});
}

}  // namespace qkiln::reorder
