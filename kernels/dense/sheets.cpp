#include <algorithm>

#include "kernels/dense/staging.h"
#include "kernels/output/values.h"

namespace qkiln::kernels::dense {

using product::CopyLoop;

// On tiny images, passing the loops of each copy from call to call would take longer than the copies do.
[[gnu::flatten]] void Sheets::fill(Index group) const {
  const Range slices = box.slices;
  const Range rows = box.rows;
  const Range columns = box.columns;
  const WindowAxis& depth = filter().window[0];
  const WindowAxis& height = filter().window[1];
  const Range whole{std::clamp(plan.whole_windows.begin, columns.begin, columns.end),
                    std::clamp(plan.whole_windows.end, columns.begin, columns.end)};
  const Index src_row_bytes = filter().window[2].input * plan.problem.src_pitch;
  const Index row_bytes = row_pitch();
  const std::byte* const padding = OutputValues::padding(call);
  for (Index slice = slices.begin; slice < slices.end; ++slice) {
    const Index image = slice / depth.output;
    for (const Sheet& sheet : plan.sheets) {
      std::byte* const staged = call.scratch + sheet.offset + (slice - slices.begin) * rows.size() * row_bytes;
      const Index z = depth.position(slice - image * depth.output, sheet.depth_tap);
      const Index y = height.position(rows.begin, sheet.row_tap);
      const Index count = rows.size() + sheet.extra_rows;
      const Range present = inside(y, height.stride, depth.is_inside(z) ? count : 0, height.input);
      copy_windows(padding, 0, staged, {present.begin, 0, row_bytes}, columns.size());
      copy_windows(padding, 0, staged + present.end * row_bytes, {count - present.end, 0, row_bytes}, columns.size());
      if (present.size() == 0) continue;
      const Index src_row = (image * depth.input + z) * height.input + y + present.begin * height.stride;
      stage_rows(call.src + src_row * src_row_bytes + group * filter().group_inputs, staged + present.begin * row_bytes,
                 {present.size(), present.size() > 1 ? height.stride * src_row_bytes : 0, row_bytes}, whole);
    }
  }
  if (plan.spec.mirrors_afterwards()) mirror();
}

void Sheets::stage_rows(const std::byte* src, std::byte* staged, CopyLoop rows, Range whole) const {
  const WindowAxis& width = filter().window[2];
  const Range columns = box.columns;
  const Index src_pitch = plan.problem.src_pitch;
  if (whole.size() > 0) {
    copy_windows(src + width.position(whole.begin, 0) * src_pitch, src_pitch,
                 staged + (whole.begin - columns.begin) * pitch(), rows, whole.size());
  }
  const std::byte* const padding = OutputValues::padding(call);
  const CopyLoop padding_rows{rows.count, 0, rows.dst_pitch};
  const Index tap_pitch = tap_bytes();
  for (const Range edge : {Range{columns.begin, whole.begin}, Range{whole.end, columns.end}}) {
    for (Index column = edge.begin; column < edge.end; ++column) {
      std::byte* const window = staged + (column - columns.begin) * pitch();
      const Range taps = width.taps_inside(column);
      copy(Spec::copy_taps, {padding, window, padding_rows, {taps.begin, 0, tap_pitch}});
      copy(Spec::copy_taps,
           {padding, window + taps.end * tap_pitch, padding_rows, {width.kernel - taps.end, 0, tap_pitch}});
      if (taps.size() == 0) continue;
      copy(Spec::copy_taps, {src + width.position(column, taps.begin) * src_pitch,
                             window + taps.begin * tap_pitch,
                             rows,
                             {taps.size(), taps.size() > 1 ? width.dilation * src_pitch : 0, tap_pitch}});
    }
  }
}

void Sheets::copy_windows(const std::byte* src, Index src_pitch, std::byte* staged, CopyLoop rows, Index count) const {
  if (rows.count == 0) return;
  const WindowAxis& width = filter().window[2];
  const CopyLoop columns{count, count > 1 ? width.stride * src_pitch : 0, pitch()};
  if (plan.spec.row_bytes != 0) {
    copy(Spec::copy_rows, {src, staged, rows, columns});
    return;
  }
  for (Index tap = 0; tap < width.kernel; ++tap) {
    copy(Spec::copy_taps, {src + tap * width.dilation * src_pitch, staged + tap * tap_bytes(), rows, columns});
  }
}

void Sheets::mirror() const {
  const product::Format& format = plan.spec.panels.format;
  if (format.has_layout()) {
    mirror_rows(format.runs, box.pixels() * pitch());
  } else {
    copy(Spec::mirror,
         {.src = call.scratch, .dst = call.scratch + plan.mirror_offset, .inner = {box.pixels(), pitch(), pitch()}});
  }
}

}  // namespace qkiln::kernels::dense
