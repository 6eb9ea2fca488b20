#include "kernels/direct/plan.h"

#include <algorithm>

#include "kernels/product/regular_steps.h"

namespace qkiln::kernels::direct {
namespace {

WalkedRegion walked(const Region& region, const ConvolutionProblem& problem) {
  WalkedRegion result{region};
  if (region.taps() == 0) return result;
  // From one position to the next along an axis, and what the loop inside it has moved by.
  Index src_pitch = problem.src_pitch;
  Index taps_pitch = 1;
  Index src_moved = problem.filter.group_inputs;
  Index taps_moved = 1;
  for (std::size_t axis = result.loops.size(); axis-- > 0;) {
    const WindowAxis& window = problem.filter.window[axis];
    const Range taps = region.stretches[axis].taps;
    // A dilation that is never taken may be too long to multiply.
    const Index dilated_pitch = taps.size() > 1 ? window.dilation * src_pitch : 0;
    result.loops[axis] = {taps.size(), dilated_pitch - src_moved, taps_pitch - taps_moved};
    result.first_tap += taps.begin * taps_pitch;
    src_moved = taps.size() * dilated_pitch;
    taps_moved = taps.size() * taps_pitch;
    src_pitch *= window.input;
    taps_pitch *= window.kernel;
  }
  return result;
}

Index choose_box_pixels(const Filter& filter, const isa::Target& target) {
  const isa::DirectTuning& tuning = target.tuning.direct;
  Index fitting = target.of_l2(tuning.l2_share) / filter.inputs();
  for (const WindowAxis& axis : filter.window) fitting /= std::min(axis.stride, axis.kernel);
  return std::clamp(fitting, tuning.least_box_pixels, tuning.most_box_pixels);
}

}  // namespace

Plan make_plan(const ConvolutionProblem& problem, const Format& format, const isa::Target& target) {
  const Filter& filter = problem.filter;
  const int panel_channels = format.panel_channels(target);
  Plan plan{.spec = {.format = format,
                     .channels = filter.group_outputs < panel_channels ? 0 : panel_channels,
                     .tail_channels = static_cast<int>(filter.group_outputs % panel_channels),
                     .src_type = problem.src_type,
                     .output = problem.output},
            .problem = problem,
            .work = estimate(format, filter, problem.batch, target),
            .bunches = Bunches(problem, target),
            .box_pixels = choose_box_pixels(filter, target),
            .panel_bytes = regular_panel_bytes(format, target, panel_channels)};
  // The taps are counted in each call, so filters of any size share their code.
  plan.spec.format.runs = 1;
  const isa::DenseTuning& tuning = target.tuning.dense;
  const Index all_bytes = plan.work.panels * plan.panel_bytes;
  plan.spec.streams_weights = all_bytes > target.of_l1(tuning.l1_share);
  // As in the dense family, only fused products outrun memory.
  plan.spec.fetches_ahead =
      target.dot == isa::Dot::fused && plan.work.panels > 1 && all_bytes > target.of_l2(tuning.regular_l2_share);
  // Most of a large image is one region, whose boxes follow its rows.
  const bool is_large = filter.window.input_pixels() * filter.inputs() > target.l2_bytes;
  plan.lead_rows = is_large ? plan.box_pixels : plan.bunches.pixels();
  for_each_region(filter.window, plan.bunches.images(),
                  [&](const Region& region) { plan.regions.push_back(walked(region, problem)); });
  return plan;
}

}  // namespace qkiln::kernels::direct
