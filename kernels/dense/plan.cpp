#include "kernels/dense/plan.h"

#include <algorithm>
#include <numeric>

namespace qkiln::kernels::dense {
namespace {

ConvolutionProblem as_one_row(ConvolutionProblem problem) {
  const Index pixels = problem.output_pixels();
  problem.batch = 1;
  problem.filter.window = {};
  problem.filter.window[2].input = problem.filter.window[2].output = pixels;
  problem.dst_spacing = problem.filter.window.adjacent_outputs();
  return problem;
}

ConvolutionProblem lying_down(ConvolutionProblem problem, const Format& format) {
  if (!can_lie_down(format, problem.filter.window)) return problem;
  const bool are_adjacent = problem.outputs_are_adjacent();
  std::swap(problem.filter.window[1], problem.filter.window[2]);
  std::swap(problem.dst_spacing[2], problem.dst_spacing[3]);
  if (are_adjacent) problem.dst_spacing = problem.filter.window.adjacent_outputs();
  return problem;
}

bool can_read_in_place(const ConvolutionProblem& problem, const Format& format, const isa::Target& target, int tile) {
  // So that a tile's offsets fit in an instruction.
  constexpr Index longest_pitch = Index{1} << 24;
  return problem.filter.window.is_pointwise() && problem.src_type == DataType::u8 &&
         format.operands() != isa::Operands::words && format.mirror_offset(target) == 0 &&
         format.run_bytes >= product::step_bytes && problem.src_pitch <= longest_pitch &&
         (tile <= target.tuning.l1_ways || !product::crowds_cache(target, problem.src_pitch));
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

struct Staging {
  BoxSize box{};
  RowSharing sharing{};
};

/// The largest box that takes no more scratch than `pixels` without sharing would.
Staging choose_box(const ConvolutionProblem& problem, const Format& format, const isa::Target& target, Index pixels,
                   int tile) {
  const WindowAxis& height = problem.filter.window[1];
  const Index width = problem.filter.window[2].output;
  Staging apart{.box = {.columns = width}, .sharing = RowSharing::none(height)};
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
  if (format.runs == 1 || is_tiny) return apart;
  const RowSharing sharing = RowSharing::of(height);
  const Index most_rows = (pixels / width * height.kernel - sharing.extra_rows(height)) / sharing.period;
  if (most_rows <= sharing.shift) return apart;
  const Index rows = even_block(height.output, most_rows);
  return rows > sharing.shift ? Staging{.box = {.rows = rows, .columns = width}, .sharing = sharing} : apart;
}

void lay_out_sheets(Plan& plan, const RowSharing& sharing) {
  const product::Format& format = plan.spec.panels.format;
  const Window& window = plan.problem.filter.window;
  const Index row_bytes = plan.box.columns * plan.spec.panels.pixel_pitch;
  const Index joined_bytes = format.run_bytes / (window[0].kernel * window[1].kernel);
  const auto [period, shift] = sharing;
  Index offset = 0;
  for (Index depth_tap = 0; depth_tap < window[0].kernel; ++depth_tap) {
    for (Index row_tap = 0; row_tap < period; ++row_tap) {
      const Index extra_rows = (window[1].kernel - 1 - row_tap) / period * shift;
      plan.sheets.push_back({.depth_tap = depth_tap, .row_tap = row_tap, .extra_rows = extra_rows, .offset = offset});
      offset += format.runs == 1 ? joined_bytes : (plan.box.slices * plan.box.rows + extra_rows) * row_bytes;
    }
  }
  if (format.runs == 1) return;
  plan.run_offsets.resize(format.runs);
  for (Index run = 0; run < format.runs; ++run) {
    const Index row_tap = run % window[1].kernel;
    const Sheet& sheet = plan.sheets[run / window[1].kernel * period + row_tap % period];
    plan.run_offsets[run] = sheet.offset + row_tap / period * shift * row_bytes;
  }
}

Index panel_bytes(const Format& format, const isa::Target& target) {
  return static_cast<Index>(format.steps.all * format.panel_vectors * target.vector_bytes);
}

/// As many panels as fit in L1, or failing that in some of L2. Listed steps use so few bytes of weights in a cycle that
/// these are best streamed from L2. A few pixels that need a second tile take each panel while it is still in L1.
Index choose_panels_per_pass(const Format& format, const isa::Target& target, Index panels, bool has_few_pixels) {
  const isa::DenseTuning& tuning = target.tuning.dense;
  Index room = target.of_l1(tuning.l1_share);
  if (panel_bytes(format, target) > room && !has_few_pixels) room = target.of_l2(tuning.regular_l2_share);
  if (format.is_listed() && !has_few_pixels) room = target.of_l2(tuning.l2_share);
  return even_block(panels, room / panel_bytes(format, target));
}

void cut_into_passes(Plan& plan, const Format& format, const isa::Target& target, Packing packing) {
  const isa::Tuning& tuning = target.tuning;
  const bool is_packed = packing == Packing::beforehand;
  const Index pixels = plan.work.rows;
  const bool has_few_pixels =
      is_packed && plan.problem.outputs_are_adjacent() && pixels <= tuning.product.most_exact_pixels;
  // One tile reads each weight once, so there is nothing for passes to keep in the cache.
  const bool is_one_tile = has_few_pixels && pixels <= plan.tile_pixels;
  plan.panels_per_pass =
      is_one_tile ? plan.group_panels : choose_panels_per_pass(format, target, plan.group_panels, has_few_pixels);

  // One pixel is bound by its loads, and prefetches would double them. That only pays for weights beyond L2.
  const Index near_bytes =
      is_one_tile && pixels == 1 ? target.of_l2(tuning.dense.l2_share) : target.of_l1(tuning.dense.l1_share);
  const Index pass_bytes = panel_bytes(format, target) * (has_few_pixels ? plan.group_panels : plan.panels_per_pass);
  if (pass_bytes <= near_bytes) plan.spec.panels.prefetch = product::Prefetch::none;
  if (is_one_tile && pass_bytes > target.l2_bytes) plan.spec.panels.prefetch = product::Prefetch::far;
  // Paired dot products are slow enough for memory to keep up.
  plan.spec.panels.fetches_ahead =
      is_packed && target.dot == isa::Dot::fused && plan.panels_per_pass < plan.group_panels;
}

/// A call ends in a few low tiles, each of which waits for its own sums. That matters if it has very few pixels, or
/// if outputs lie apart and each row is a call.
std::uint32_t choose_extra_heights(const Plan& plan, const isa::Target& target) {
  const Index row_remainder = plan.problem.filter.window[2].output % plan.tile_pixels;
  if (!plan.problem.outputs_are_adjacent()) return row_remainder > 0 ? 1U << row_remainder : 0;
  return plan.work.rows <= target.tuning.product.most_exact_pixels ? 1U << plan.work.rows : 0;
}

/// Pixels that meet all the weights in one pass stay in L1. Others wait in L2 for the next pass.
Index choose_box_pixels(const Plan& plan, const isa::Target& target, Index pixel_bytes, int tile) {
  const isa::DenseTuning& tuning = target.tuning.dense;
  const bool one_pass = plan.panels_per_pass == plan.group_panels && plan.spec.panels.format.runs == 1;
  const Index room = one_pass ? target.of_l1(1 - tuning.l1_share) : target.of_l2(tuning.l2_share);
  const Index least = std::clamp<Index>(target.of_l2(tuning.l2_share) / pixel_bytes / tile, 1, tuning.least_box_tiles);
  return std::clamp<Index>(room / pixel_bytes / tile, least, tuning.most_box_tiles) * tile;
}

void cut_into_rows(Plan& plan) {
  const Index width = plan.problem.filter.window[2].output;
  plan.work_row_pixels = plan.box.slices * plan.box.rows == 1 ? std::min(plan.tile_pixels, width) : width;
  plan.work = plan.work.in_rows(plan.work.rows / width * ceil_div(width, plan.work_row_pixels));
}

}  // namespace

Plan make_plan(const ConvolutionProblem& problem, const Format& format, const isa::Target& target, Packing packing) {
  const Filter& filter = problem.filter;
  const int panel_channels = format.panel_channels(target);
  const bool is_one_row = filter.window.is_pointwise() && problem.outputs_are_adjacent();
  Plan plan{.spec = {.panels = {.format = format, .channels = panel_channels, .output = problem.output},
                     .tail_channels = static_cast<int>(filter.group_outputs % panel_channels)},
            .problem = is_one_row ? as_one_row(problem) : lying_down(problem, format),
            .work = estimate(format, filter, problem.batch, target),
            .group_panels = ceil_div(filter.group_outputs, panel_channels)};
  const int tile = plan.spec.panels.pixels(target);
  plan.tile_pixels = tile;
  plan.spec.panels.extra_heights = choose_extra_heights(plan, target);
  const bool in_place = can_read_in_place(problem, format, target, tile);
  plan.spec.panels.pixel_pitch = in_place ? problem.src_pitch : product::staged_pitch(format, target);
  if (filter.group_outputs < panel_channels) plan.spec.panels.channels = 0;

  cut_into_passes(plan, format, target, packing);
  const Index pixel_bytes = format.runs * product::staged_pitch(format, target);
  const Index pixels = choose_box_pixels(plan, target, pixel_bytes, tile);
  const Staging staging = choose_box(plan.problem, format, target, pixels, tile);
  plan.box = staging.box;
  cut_into_rows(plan);
  if (in_place) return plan;

  const WindowAxis& width = plan.problem.filter.window[2];
  plan.spec.taps = {.bytes = filter.group_inputs, .type = problem.src_type, .operands = format.operands()};
  if (width.kernel > 1 && width.dilation == 1 && problem.src_pitch == filter.group_inputs) {
    plan.spec.row_bytes = width.kernel * filter.group_inputs;
  }
  lay_out_sheets(plan, staging.sharing);
  plan.scratch_bytes = pixels * pixel_bytes;
  return plan;
}

isa::Assembly generate(const Spec& spec, const isa::Target& target) {
  product::CopySpec rows = spec.taps;
  rows.bytes = spec.row_bytes;
  const Index mirror_offset = spec.panels.format.mirror_offset(target);

  isa::Emitter emit(target);
  emit_panels_and_tail(emit, Spec::multiply_panels, Spec::multiply_tail, spec.panels, spec.tail_channels);
  if (rows.bytes > 0) emit_copy(emit, Spec::copy_rows, rows);
  if (spec.taps.bytes > 0) emit_copy(emit, Spec::copy_taps, spec.taps);
  if (mirror_offset > 0) emit_mirror(emit, Spec::mirror, mirror_offset);
  return emit.finish();
}

std::string name_of(const Spec& spec) {
  const product::Format& format = spec.panels.format;
  return join({"dense_", to_string(format.arithmetic), "_", format.runs, "x", format.run_bytes, "_to_",
               spec.panels.channels, "+", spec.tail_channels, "_", spec.panels.output->type});
}

}  // namespace qkiln::kernels::dense
