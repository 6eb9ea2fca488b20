#include "kernels/dense/boxes.h"

#include <algorithm>
#include <numeric>

#include "kernels/dense/staging_choice.h"

namespace qkiln::kernels::dense {
namespace {

/// Pixels that meet all the weights in one pass stay in L1. Others wait in L2 for the next pass.
Index choose_box_pixels(const Plan& plan, const isa::Target& target, Index pixel_bytes) {
  const Index tile = plan.tile_pixels;
  const isa::DenseTuning& tuning = target.tuning.dense;
  const bool one_pass = plan.panels_per_pass == plan.group_panels && plan.spec.panels.format.runs == 1;
  const Index room = one_pass ? target.of_l1(1 - tuning.l1_share) : target.of_l2(tuning.l2_share);
  const Index least = std::clamp<Index>(target.of_l2(tuning.l2_share) / pixel_bytes / tile, 1, tuning.least_box_tiles);
  return std::clamp<Index>(room / pixel_bytes / tile, least, tuning.most_box_tiles) * tile;
}

/// Filter rows `period` apart read the same input rows, `shift` output rows apart.
struct RowSharing {
  Index period = 1;
  Index shift = 0;

  [[nodiscard]] static RowSharing none(const WindowAxis& height) { return {.period = height.kernel}; }
  [[nodiscard]] static RowSharing of(const WindowAxis& height) {
    const Index common = std::gcd(height.stride, height.dilation);
    return {.period = std::min(height.stride / common, height.kernel), .shift = height.dilation / common};
  }

  [[nodiscard]] Index extra_rows(const WindowAxis& height) const { return (height.kernel - period) * shift; }
};

struct SheetBox {
  BoxSize box{};
  RowSharing sharing{};
};

/// The largest box that takes no more scratch than `pixels` without sharing would.
SheetBox choose_box(const ConvolutionProblem& problem, const Format& format, const isa::Target& target, Index pixels,
                    Index tile) {
  const WindowAxis& height = problem.filter.window[1];
  const Index width = problem.filter.window[2].output;
  SheetBox apart{.box = {.columns = width}, .sharing = RowSharing::none(height)};
  BoxSize& box = apart.box;
  if (width > pixels) {
    box.columns = even_block(width, pixels, tile);
    return apart;
  }
  box.rows = even_block(height.output, pixels / width);
  if (box.rows == height.output) {
    box.slices = even_block(problem.batch * problem.filter.window[0].output, pixels / width / height.output);
  }
  // Sharing ends at the edge of an image, so tiny images are better off together.
  const bool is_tiny = box.slices > 1 && width * height.output < target.tuning.dense.small_image_tiles * tile;
  if (!format.shares_sheets() || is_tiny) return apart;
  const RowSharing sharing = RowSharing::of(height);
  const Index most_rows = (pixels / width * height.kernel - sharing.extra_rows(height)) / sharing.period;
  if (most_rows <= sharing.shift) return apart;
  const Index rows = even_block(height.output, most_rows);
  return rows > sharing.shift ? SheetBox{.box = {.rows = rows, .columns = width}, .sharing = sharing} : apart;
}

void lay_out_sheets(Plan& plan, const Format& format, const RowSharing& sharing) {
  const Window& window = plan.problem.filter.window;
  const Index row_bytes = plan.box.columns * plan.spec.panels.pixel_pitch;
  const Index joined_bytes = format.run_bytes / (window[0].kernel * window[1].kernel);
  const auto [period, shift] = sharing;
  Index offset = 0;
  for (Index depth_tap = 0; depth_tap < window[0].kernel; ++depth_tap) {
    for (Index row_tap = 0; row_tap < period; ++row_tap) {
      const Index extra_rows = (window[1].kernel - 1 - row_tap) / period * shift;
      // Steps that were listed for a strip read each sheet where a row of that would lie.
      if (format.has_layout()) offset = format.layout.offset_of(std::ssize(plan.sheets), format.runs);
      plan.sheets.push_back({.depth_tap = depth_tap, .row_tap = row_tap, .extra_rows = extra_rows, .offset = offset});
      offset += format.runs == 1 ? joined_bytes : (plan.box.slices * plan.box.rows + extra_rows) * row_bytes;
    }
  }
  if (!format.shares_sheets()) return;
  plan.run_offsets.resize(format.runs);
  for (Index run = 0; run < format.runs; ++run) {
    const Index row_tap = run % window[1].kernel;
    const Sheet& sheet = plan.sheets[run / window[1].kernel * period + row_tap % period];
    plan.run_offsets[run] = sheet.offset + row_tap / period * shift * row_bytes;
  }
}

void plan_in_place(Plan& plan, const Format& format, const isa::Target& target) {
  plan.spec.panels.pixel_pitch = plan.problem.src_pitch;
  const Index pixels = choose_box_pixels(plan, target, staged_pitch(format, target));
  plan.box = choose_box(plan.problem, format, target, pixels, plan.tile_pixels).box;
}

void plan_sheets(Plan& plan, const Format& format, const isa::Target& target) {
  const Index pitch = plan.spec.panels.pixel_pitch = staged_pitch(format, target);
  const bool is_for_strip = format.has_layout();
  const Index pixels = is_for_strip ? format.layout.row_pitch / 2 / pitch / plan.tile_pixels * plan.tile_pixels
                                    : choose_box_pixels(plan, target, format.runs * pitch);
  plan.scratch_bytes =
      is_for_strip ? format.runs * format.layout.row_pitch + plan.mirror_offset : pixels * format.runs * pitch;
  const auto [box, sharing] = choose_box(plan.problem, format, target, pixels, plan.tile_pixels);
  plan.box = box;
  lay_out_sheets(plan, format, sharing);

  const WindowAxis& width = plan.problem.filter.window[2];
  plan.whole_windows = width.whole_windows();
  const Index inputs = plan.problem.filter.group_inputs;
  if (width.kernel > 1 && width.dilation == 1 && plan.problem.src_pitch == inputs)
    plan.spec.row_bytes = width.kernel * inputs;
}

void choose_strip_items(Plan& plan, const isa::Target& target) {
  const Index inputs = plan.problem.filter.group_inputs;
  if (plan.spec.bundle.groups > 1) plan.item_pixels = target.vector_bytes / inputs;
  if (plan.problem.src_pitch != inputs || inputs > target.vector_bytes) return;
  // Rows that are shorter than an item would be copied pixel by pixel.
  const WindowAxis& width = plan.problem.filter.window[2];
  const Index present = inside(-width.pad, 1, width.span_of(width.output), width.input).size();
  plan.item_pixels = std::min(2 * target.vector_bytes / inputs, present);
  plan.spec.row_bytes = plan.item_pixels * inputs;
}

void plan_strip(Plan& plan, const Format& format, const isa::Target& target) {
  const Filter& filter = plan.problem.filter;
  const WindowAxis& height = filter.window[1];
  const Index planes = filter.window[0].kernel;
  const Index width = filter.window[2].output;
  const Index pitch = plan.spec.panels.pixel_pitch = window_pitch(format, filter);
  const Index groups = plan.problem.src_pitch <= product::longest_pitch ? bundle_groups(format, filter, target) : 1;
  if (groups > 1) plan.spec.bundle = {groups, plan.problem.src_pitch, group_row_bytes(format, target, groups)};
  const Index most_columns = most_strip_columns(format, filter, target, groups);
  const Index columns = width <= most_columns ? width : even_block(width, most_columns, plan.tile_pixels);
  const Index pixels =
      choose_box_pixels(plan, target, planes * height.stride * pitch * (plan.mirror_offset > 0 ? 2 : 1));
  // Boxes above each other both stage the rows in which windows overlap, so more of those call for higher boxes.
  const Index limit = target.tuning.dense.most_strip_rows;
  const Index most_rows = std::min(ceil_div(pixels, columns) + height.kernel - height.stride, limit);
  // Threads can share a row only if a box has no others.
  const bool has_few_long_rows = columns < width && height.output < limit;
  plan.box = {.rows = has_few_long_rows ? 1 : even_block(height.output, most_rows * height.dilation),
              .columns = columns};

  // A step reads beyond a run that is shorter.
  const Index last_window_bytes = std::max<Index>(format.row_span(), product::step_bytes);
  const Index own_pitch = round_up((columns - 1) * pitch + last_window_bytes, cache_line) | cache_line;
  plan.strip_pitch = format.has_layout() ? format.layout.row_pitch : own_pitch;
  plan.scratch_bytes =
      planes * ((most_rows - 1) * height.stride + height.kernel) * plan.strip_pitch + plan.mirror_offset;
  product::RunLayout layout = format.layout;
  layout.row_pitch = plan.strip_pitch;
  layout.planes = planes;
  plan.run_offsets.resize(format.is_listed() ? 0 : format.runs);
  for (Index run = 0; run < std::ssize(plan.run_offsets); ++run)
    plan.run_offsets[run] = layout.offset_of(run, format.runs);
  choose_strip_items(plan, target);
}

/// Short items take fewer stores if their mirror is made afterwards, in whole vectors.
bool can_mirror_while_copying(const Spec& spec) {
  return spec.taps.bytes % 2 == 0 &&
         std::max(spec.taps.bytes * spec.bundle.groups, spec.row_bytes) >= isa::segment_bytes;
}

void cut_into_rows(Plan& plan) {
  if (plan.box.is_one_row()) {
    plan.work.tile_rows = plan.tile_pixels;
  } else {
    plan.work = plan.work.in_rows(plan.work.rows / plan.problem.filter.window[2].output);
  }
}

}  // namespace

void cut_into_boxes(Plan& plan, const Format& format, const isa::Target& target) {
  if (plan.staging == Staging::none) {
    plan_in_place(plan, format, target);
  } else {
    plan.spec.taps = {
        .bytes = plan.problem.filter.group_inputs, .type = plan.problem.src_type, .operands = format.operands()};
    plan.mirror_offset = format.mirror_offset(target);
    plan.staging == Staging::strip ? plan_strip(plan, format, target) : plan_sheets(plan, format, target);
    if (can_mirror_while_copying(plan.spec)) plan.spec.taps.mirror_offset = plan.mirror_offset;
  }
  cut_into_rows(plan);
}

}  // namespace qkiln::kernels::dense
