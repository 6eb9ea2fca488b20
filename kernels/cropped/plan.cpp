#include "kernels/cropped/plan.h"

#include <algorithm>

namespace qkiln::kernels::cropped {
namespace {

std::vector<Region> make_regions(const ConvolutionProblem& problem, Index tile) {
  const std::vector<kernels::Region> all = regions_of(problem.filter.window, problem.batch);
  const Index most_taps = std::ranges::max(all, {}, &kernels::Region::taps).taps();
  std::vector<Region> regions;
  for (const kernels::Region& region : all) {
    const Index first_row = regions.empty() ? 0 : regions.back().work_rows.end;
    const Index row_pixels = tile * ((most_taps + 1) / (region.taps() + 1));
    regions.push_back({region, {first_row, first_row + ceil_div(region.pixels(), row_pixels)}, row_pixels});
  }
  return regions;
}

}  // namespace

Plan make_plan(const ConvolutionProblem& problem, const Format& format, const isa::Target& target) {
  const isa::CroppedTuning& tuning = target.tuning.cropped;
  const Filter& filter = problem.filter;
  const int panel_channels = format.panel_channels(target);
  const Index pitch = staged_pitch(format, target);
  Plan plan{.spec = {.panels = {.format = format,
                                .runs = product::Runs::chosen,
                                .pixel_pitch = pitch,
                                .channels = panel_channels,
                                .output = problem.output,
                                .extra_heights = (2U << target.tuning.product.most_exact_pixels) - 1},
                     .tail_channels = static_cast<int>(filter.group_outputs % panel_channels),
                     .taps = {.bytes = filter.group_inputs, .type = problem.src_type, .operands = format.operands()}},
            .problem = problem,
            .group_panels = ceil_div(filter.group_outputs, panel_channels)};
  const Index tile = plan.spec.panels.pixels(target);
  if (filter.group_outputs < panel_channels) plan.spec.panels.channels = 0;
  plan.regions = make_regions(problem, tile);
  plan.work = estimate(format, filter, problem.batch, target).in_rows(plan.regions.back().work_rows.end);

  const Index taps = filter.window.taps();
  const Index room = target.of_l2(tuning.l2_share);
  plan.panel_bytes = static_cast<Index>(format.steps.all * real(taps * format.panel_vectors * target.vector_bytes));
  // As in the dense family, fused products outrun memory, so their passes are short and each fetches the next.
  const bool is_fused = target.dot == isa::Dot::fused;
  const Index pass_bytes = is_fused ? target.of_l2(target.tuning.dense.regular_l2_share) : room;
  plan.panels_per_pass = even_block(plan.group_panels, pass_bytes / plan.panel_bytes);
  plan.spec.panels.fetches_ahead = is_fused && plan.panels_per_pass < plan.group_panels;
  plan.tile_pixels = tile;
  plan.least_tile_pixels = std::min<Index>(target.tuning.product.least_tile_pixels, tile);
  plan.box_pixels = tuning.most_box_tiles * tile;
  plan.box_staged_pixels = std::clamp(room / pitch, tile * taps, plan.box_pixels * taps);

  plan.pixels_offset = round_up(plan.box_staged_pixels * pitch, cache_line);
  plan.runs_offset = plan.pixels_offset + plan.box_pixels * Index{sizeof(product::ListedPixel)};
  plan.scratch_bytes = plan.runs_offset + most_box_pieces * taps * Index{sizeof(product::ChosenRun)};
  return plan;
}

isa::Assembly generate(const Spec& spec, const isa::Target& target) {
  isa::Emitter emit(target);
  emit_panels_and_tail(emit, Spec::multiply_panels, Spec::multiply_tail, spec.panels, spec.tail_channels);
  emit_gather(emit, Spec::gather, spec.taps);
  if (const Index bytes = spec.panels.format.mirror_offset(target)) {
    emit_copy(emit, Spec::mirror, {.bytes = bytes, .mirrors = true});
  }
  return emit.finish();
}

std::string kind_of(const Spec& spec) { return join({"cropped_", to_string(spec.panels.format.arithmetic)}); }

std::string name_of(const Spec& spec) {
  return join({kind_of(spec), "_", spec.taps.bytes, "_to_", spec.panels.channels, "+", spec.tail_channels, "_",
               spec.panels.output->type});
}

}  // namespace qkiln::kernels::cropped
