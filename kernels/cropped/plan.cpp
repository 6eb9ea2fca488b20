#include "kernels/cropped/plan.h"

#include <algorithm>

namespace qkiln::kernels::cropped {
namespace {

std::vector<Range> reach_of_taps(const WindowAxis& axis) {
  std::vector<Range> reach(axis.kernel);
  for (Index tap = 0; tap < axis.kernel; ++tap) reach[tap] = axis.outputs_inside(tap);
  return reach;
}

void cut_into_passes(Plan& plan, const isa::Target& target) {
  const isa::DenseTuning& tuning = target.tuning.dense;
  // As in the dense family, fused products outrun memory, so their passes are short and each fetches the next.
  const bool is_fused = target.dot == isa::Dot::fused;
  const Index pass_bytes = target.of_l2(is_fused ? tuning.regular_l2_share : target.tuning.cropped.l2_share);
  plan.panels_per_pass = even_block(std::min(plan.group_panels, plan.block_panels), pass_bytes / plan.panel_bytes);
  const Index all_bytes = plan.problem.filter.window.taps() * plan.work.panels * plan.panel_bytes;
  plan.spec.panels.fetches_ahead = is_fused && all_bytes > pass_bytes;
  plan.spec.panels.streams_weights = all_bytes > target.of_l1(tuning.l1_share);
}

}  // namespace

Plan make_plan(const ConvolutionProblem& problem, const Format& format, const isa::Target& target) {
  const Filter& filter = problem.filter;
  const int panel_channels = format.panel_channels(target);
  const Index pitch = staged_pitch(format, target);
  const Index box_pixels = most_box_pixels(format, filter, target);
  const BoxShape shape = shape_of_boxes(filter, problem.batch, box_pixels);
  Plan plan{.spec = {.panels = {.format = format,
                                .task = product::Task::accumulate,
                                .pixel_pitch = pitch,
                                .channels = panel_channels,
                                .extra_heights = UINT32_MAX},
                     .tail_channels = static_cast<int>(filter.group_outputs % panel_channels),
                     .taps = {.bytes = filter.group_inputs,
                              .type = problem.src_type,
                              .operands = format.operands(),
                              .mirror_offset = format.mirror_offset(target)},
                     .sums_pitch = sums_pitch(format, filter, target),
                     .output = problem.output},
            .problem = problem,
            .boxes = {shape.extents, shape.sizes, shape.sliced_axis},
            .shared_axis = shape.shared_axis,
            .group_panels = ceil_div(filter.group_outputs, panel_channels),
            .block_panels = block_panels(format, filter, target),
            .panel_bytes = static_cast<Index>(format.steps.all * real(format.panel_vectors * target.vector_bytes))};
  std::ranges::transform(filter.window, plan.reach.begin(), reach_of_taps);
  plan.work = plan.boxes.in_slices(estimate(format, filter, problem.batch, target));
  plan.tile_pixels = plan.spec.panels.most_pixels = plan.spec.panels.pixels(target);
  if (filter.group_outputs < panel_channels) plan.spec.panels.channels = 0;
  cut_into_passes(plan, target);

  plan.sums_offset = round_up(box_pixels * pitch, cache_line);
  plan.list_offset = plan.sums_offset + box_pixels * plan.spec.sums_pitch;
  plan.scratch_bytes = plan.list_offset + box_pixels * Index{sizeof(product::ListedPixel)};
  return plan;
}

isa::Assembly generate(const Spec& spec, const isa::Target& target) {
  const product::MultiplySpec finish{.task = product::Task::finish,
                                     .pixel_pitch = spec.sums_pitch,
                                     .channels = spec.panels.channels,
                                     .output = spec.output};
  isa::Emitter emit(target);
  emit_panels_and_tail(emit, Spec::accumulate_panels, Spec::accumulate_tail, spec.panels, spec.tail_channels);
  emit_panels_and_tail(emit, Spec::finish_panels, Spec::finish_tail, finish, spec.tail_channels);
  emit_gather(emit, Spec::gather, spec.taps);
  return emit.finish();
}

std::string kind_of(const Spec& spec) { return join({"cropped_", to_string(spec.panels.format.arithmetic)}); }

std::string name_of(const Spec& spec) {
  return join({kind_of(spec), "_", spec.taps.bytes, "_to_", spec.panels.channels, "+", spec.tail_channels, "_",
               spec.output.type});
}

}  // namespace qkiln::kernels::cropped
