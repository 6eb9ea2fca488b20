#include "reorder/boxes.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "base/pages.h"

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

/// With as many planes as it takes to hide a call.
BoxSize box_of(const NestPlan& planned, const isa::ReorderTuning& tuning, Index rows, Index columns) {
  return {even_block(planned.inner[0].extent, tuning.box_elements / (rows * columns)), rows, columns};
}

/// A transpose comes back to each line of its transposed side once for each tile of rows, so that side of a box
/// must stay in the cache: in L1, or in L2 if the source comes from beyond it and needs long runs to prefetch.
BoxSize plan_transposed_boxes(NestPlan& planned, const isa::Target& target) {
  const isa::ReorderTuning& tuning = target.tuning.reorder;
  const auto& [planes, rows, columns] = planned.inner;
  const int src_bytes = size_of(planned.spec.conversion.src_type);
  const int dst_bytes = size_of(planned.spec.conversion.dst_type);
  const bool reads = planned.spec.src_access == Access::transposed;
  const int stream = reads ? Stream::src : Stream::dst;
  const int bytes = reads ? src_bytes : dst_bytes;
  const Index elements = rows.extent * columns.extent;
  const Index least_pitch =
      std::min(std::abs(columns.pitches[stream]), std::abs(rows.pitches[reads ? Stream::dst : Stream::src]));
  planned.fetches_boxes = least_pitch >= tuning.scattered_pitch && elements * (src_bytes + dst_bytes) > target.l2_bytes;
  planned.spec.fetches_rows = count_iterations(planned.nest.loops) > tuning.near_bytes / (src_bytes + dst_bytes);

  // Lines at a pitch that is a multiple of a large power of two use only some of the cache's sets.
  const Index crowding = std::gcd(columns.pitches[stream], Index{page_bytes});
  if (crowding >= target.tuning.crowded_pitch && crowding * columns.extent > target.l1_bytes) {
    planned.buffers_boxes = true;
    planned.spec.columns.pitches[stream] = BoxBuffer::pitch;
    return {.rows = rows_up_to(planned, BoxBuffer::run_bytes / bytes),
            .columns = columns_up_to(planned, BoxBuffer::columns)};
  }
  const Index box_rows = rows_up_to(planned, tuning.transposed_run_bytes / bytes);
  const bool streams = !reads && elements * src_bytes > target.l2_bytes;
  const Index room = streams ? target.of_l2(tuning.l2_share) : target.of_l1(tuning.l1_share);
  // Even so, the other side should use all of the lines that it touches.
  const Index least_columns = reads ? tuning.least_row_bytes / dst_bytes : cache_line / src_bytes;
  const Index run_bytes = box_rows * bytes;
  const Index most_columns = std::clamp(least_columns, room / std::max(run_bytes, crowding), room / run_bytes);
  return box_of(planned, tuning, box_rows, columns_up_to(planned, most_columns));
}

/// Other boxes only have to be small enough to share out.
BoxSize plain_box(const NestPlan& planned, const isa::ReorderTuning& tuning) {
  const Index columns = columns_up_to(planned, tuning.box_elements);
  return box_of(planned, tuning, rows_up_to(planned, tuning.box_elements / columns), columns);
}

}  // namespace

void cut_into_boxes(NestPlan& planned, const isa::Target& target) {
  const BoxSize box = kind_of(planned.spec) == Kind::transpose ? plan_transposed_boxes(planned, target)
                                                               : plain_box(planned, target.tuning.reorder);
  const auto& [planes, rows, columns] = planned.inner;
  planned.boxes = TileGrid<4>({count_iterations(planned.outer), planes.extent, columns.extent, rows.extent},
                              {1, box.planes, box.columns, box.rows});
}

}  // namespace qkiln::reorder
