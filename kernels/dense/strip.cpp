#include <algorithm>

#include "kernels/dense/staging.h"
#include "kernels/output/values.h"

namespace qkiln::kernels::dense {

Strip::Axis::Axis(const WindowAxis& axis, Range outputs, Index step)
    : origin(axis.position(outputs.begin, 0)),
      size(ceil_div(axis.span_of(outputs.size()), step)),
      present(inside(origin, step, size, axis.input)) {}

Strip::Strip(const BoxStaging& staging)
    : BoxStaging(staging),
      rows_(filter().window[1], box.rows, box.row_step),
      columns_(filter().window[2], box.columns, 1),
      image_(box.slices.begin / filter().window[0].output),
      output_plane_(box.slices.begin % filter().window[0].output) {
  if (rows_.present.size() > 0 && columns_.present.size() > 0)
    present_planes_ = filter().window[0].taps_inside(output_plane_);
  for (Index plane = 0; plane < planes(); ++plane) {
    const Range rows = contains(present_planes_, plane) ? rows_.present : Range{};
    pad(plane, {0, rows.begin}, {0, columns_.size});
    pad(plane, rows, {0, columns_.present.begin});
    pad(plane, rows, {columns_.present.end, columns_.size});
    pad(plane, {rows.end, rows_.size}, {0, columns_.size});
  }
}

const std::byte* Strip::stage(Index group) {
  if (!contains(groups_, group)) {
    // The last bundle overlaps its neighbour.
    groups_.end = std::min(group + bundle().groups, filter().groups);
    groups_.begin = groups_.end - bundle().groups;
    for (Index plane = present_planes_.begin; plane < present_planes_.end; ++plane) copy_plane(plane);
    if (plan.spec.mirrors_afterwards()) mirror_rows(planes() * rows_.size, columns_.size * tap_bytes());
  }
  return call.scratch + (group - groups_.begin) * bundle().group_pitch;
}

std::byte* Strip::place(Index plane, Index row, Index column) const {
  return call.scratch + row * image_row_pitch() + plane * plan.strip_pitch + column * tap_bytes();
}

void Strip::pad(Index plane, Range rows, Range columns) const {
  if (rows.size() == 0) return;
  for (Index member = 0; member < bundle().groups; ++member) {
    copy(Spec::copy_taps, {OutputValues::padding(call),
                           place(plane, rows.begin, columns.begin) + member * bundle().group_pitch,
                           {rows.size(), 0, image_row_pitch()},
                           {columns.size(), 0, tap_bytes()}});
  }
}

void Strip::copy_plane(Index plane) const {
  const WindowAxis& depth = filter().window[0];
  const Index src_pitch = plan.problem.src_pitch;
  const Index src_row_bytes = filter().window[2].input * src_pitch;
  const Index src_slice = image_ * depth.input + depth.position(output_plane_, plane);
  const Index src_row = src_slice * filter().window[1].input + rows_.origin + rows_.present.begin * box.row_step;
  const std::byte* const src = call.src + src_row * src_row_bytes + groups_.begin * filter().group_inputs;
  const Index row_count = rows_.present.size();
  const product::CopyLoop rows{row_count, row_count > 1 ? box.row_step * src_row_bytes : 0, image_row_pitch()};
  const auto copy_items = [&](isa::Entry<product::CopyArguments> entry, Index column, Index count, Index pixels_each,
                              Index member = 0) {
    copy(entry, {src + (columns_.origin + column) * src_pitch + member * filter().group_inputs,
                 place(plane, rows_.present.begin, column) + member * bundle().group_pitch,
                 rows,
                 {count, count > 1 ? pixels_each * src_pitch : 0, pixels_each * tap_bytes()}});
  };
  const Range columns = columns_.present;
  const Index together = plan.item_pixels;
  if (together == 0 || together > columns.size()) {
    for (Index member = 0; member < bundle().groups; ++member)
      copy_items(Spec::copy_taps, columns.begin, columns.size(), 1, member);
    return;
  }
  copy_items(Spec::copy_rows, columns.begin, columns.size() / together, together);
  // The last item overlaps its neighbour.
  if (columns.size() % together != 0) copy_items(Spec::copy_rows, columns.end - together, 1, together);
}

}  // namespace qkiln::kernels::dense
