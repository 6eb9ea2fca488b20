#include "kernels/dense/plan.h"

#include <algorithm>

#include "kernels/dense/boxes.h"
#include "kernels/dense/staging_choice.h"
#include "kernels/product/regular_steps.h"

namespace qkiln::kernels::dense {
namespace {

ConvolutionProblem lying_down(ConvolutionProblem problem, const Format& format) {
  if (!can_lie_down(format, problem.filter.window)) return problem;
  const bool are_adjacent = problem.outputs_are_adjacent();
  std::swap(problem.filter.window[1], problem.filter.window[2]);
  std::swap(problem.dst_spacing[2], problem.dst_spacing[3]);
  if (are_adjacent) problem.dst_spacing = problem.filter.window.adjacent_outputs();
  return problem;
}

bool can_read_in_place(const ConvolutionProblem& problem, const Format& format) {
  return problem.filter.window.is_pointwise() && problem.src_type == DataType::u8 && format.reads_plain_bytes() &&
         problem.src_pitch <= product::longest_pitch;
}

/// As many panels as fit in L1, or failing that in some of L2. Listed steps use so few bytes of weights in a cycle that
/// these are best streamed from L2. A few pixels that need a second tile take each panel while it is still in L1.
Index choose_panels_per_pass(const Plan& plan, const isa::Target& target, bool has_few_pixels) {
  const isa::DenseTuning& tuning = target.tuning.dense;
  Index room = target.of_l1(tuning.l1_share);
  if (plan.panel_bytes > room && !has_few_pixels) room = target.of_l2(tuning.regular_l2_share);
  if (plan.spec.panels.format.is_listed() && !has_few_pixels) room = target.of_l2(tuning.l2_share);
  return even_block(plan.group_panels, room / plan.panel_bytes);
}

void cut_into_passes(Plan& plan, const isa::Target& target, Packing packing) {
  const isa::Tuning& tuning = target.tuning;
  const bool is_packed = packing == Packing::beforehand;
  const Index pixels = plan.work.rows;
  const bool has_few_pixels =
      is_packed && plan.problem.outputs_are_adjacent() && pixels <= tuning.product.most_exact_pixels;
  // One tile reads each weight once, so there is nothing for passes to keep in the cache.
  const bool is_one_tile = has_few_pixels && pixels <= plan.tile_pixels;
  plan.panels_per_pass = is_one_tile ? plan.group_panels : choose_panels_per_pass(plan, target, has_few_pixels);

  // Fused products of one pixel are bound by their loads, and prefetches would double them. That only pays beyond L2.
  const bool is_fused = target.dot == isa::Dot::fused;
  const Index near_bytes = is_fused && is_one_tile && pixels == 1 ? target.of_l2(tuning.dense.l2_share)
                                                                  : target.of_l1(tuning.dense.l1_share);
  // Even passes that stay in L1 have to arrive there, unless each has just been packed.
  const Index panels = is_packed ? plan.work.panels : plan.panels_per_pass;
  plan.spec.panels.streams_weights = panels * plan.panel_bytes > near_bytes;
  // Paired dot products are slow enough for memory to keep up.
  plan.spec.panels.fetches_ahead = is_packed && is_fused && plan.panels_per_pass < plan.group_panels;
}

/// A call ends in a few low tiles, each of which waits for its own sums. That matters if it has very few pixels, or
/// if each row is a call.
std::uint32_t choose_extra_heights(const Plan& plan, const isa::Target& target) {
  const Index row_remainder = plan.problem.filter.window[2].output % plan.tile_pixels;
  if (plan.calls_each_row()) return row_remainder > 0 ? 1U << row_remainder : 0;
  return plan.work.rows <= target.tuning.product.most_exact_pixels ? 1U << plan.work.rows : 0;
}

}  // namespace

Plan make_plan(const ConvolutionProblem& problem, const Format& format, const isa::Target& target, Packing packing) {
  const Filter& filter = problem.filter;
  const int panel_channels = format.panel_channels(target);
  Plan plan{.spec = {.panels = {.format = format, .channels = panel_channels, .output = problem.output},
                     .tail_channels = static_cast<int>(filter.group_outputs % panel_channels)},
            .problem = problem.can_be_one_row() ? problem.as_one_row() : lying_down(problem, format),
            .work = estimate(format, filter, problem.batch, target),
            .group_panels = ceil_div(filter.group_outputs, panel_channels),
            .panel_bytes = format.is_listed()
                               ? static_cast<Index>(format.steps.all * format.panel_vectors * target.vector_bytes)
                               : regular_panel_bytes(format, target, panel_channels)};
  int tile = plan.spec.panels.pixels(target);
  const bool is_crowded = tile > target.tuning.l1_ways && product::crowds_cache(target, problem.src_pitch);
  plan.staging = Staging::sheets;
  // Fused products are so fast that a lower tile costs them less than a copy.
  if (can_read_in_place(problem, format) && (!is_crowded || target.dot == isa::Dot::fused)) {
    plan.staging = Staging::none;
    if (is_crowded) tile = plan.spec.panels.most_pixels = target.tuning.l1_ways;
  }
  if (takes_strip(format, filter, target)) {
    plan.staging = Staging::strip;
    // Each row is a call, and must not end in a low tile.
    tile = plan.spec.panels.most_pixels = static_cast<int>(even_block(filter.window[2].output, tile));
  }
  plan.tile_pixels = tile;
  plan.spec.panels.extra_heights = choose_extra_heights(plan, target);
  if (filter.group_outputs < panel_channels) plan.spec.panels.channels = 0;
  cut_into_passes(plan, target, packing);
  cut_into_boxes(plan, format, target);
  return plan;
}

isa::Assembly generate(const Spec& spec, const isa::Target& target) {
  product::CopySpec rows = spec.taps;
  rows.bytes = spec.row_bytes;
  const product::Format& format = spec.panels.format;
  const product::CopySpec mirror{.bytes = format.has_layout() ? cache_line : format.mirror_offset(target),
                                 .mirrors = true};

  isa::Emitter emit(target);
  emit_panels_and_tail(emit, Spec::multiply_panels, Spec::multiply_tail, spec.panels, spec.tail_channels);
  if (rows.bytes > 0) emit_copy(emit, Spec::copy_rows, rows);
  if (spec.bundle.groups > 1) emit_copy(emit, Spec::copy_rows, spec.taps, spec.bundle);
  if (spec.taps.bytes > 0) emit_copy(emit, Spec::copy_taps, spec.taps);
  if (spec.mirrors_afterwards()) emit_copy(emit, Spec::mirror, mirror);
  return emit.finish();
}

std::string name_of(const Spec& spec) {
  const product::Format& format = spec.panels.format;
  return join({"dense_", to_string(format.arithmetic), "_", format.runs, "x", format.run_bytes, "_to_",
               spec.panels.channels, "+", spec.tail_channels, "_", spec.panels.output->type});
}

}  // namespace qkiln::kernels::dense
