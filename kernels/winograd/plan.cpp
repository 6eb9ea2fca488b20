#include "kernels/winograd/plan.h"

#include <algorithm>

namespace qkiln::kernels::winograd {

Plan make_plan(const ConvolutionProblem& problem, const Format& format, const isa::Target& target) {
  const isa::WinogradTuning& tuning = target.tuning.winograd;
  const Filter& filter = problem.filter;
  const int panel_channels = format.panel_channels(target);
  // A position's weights stay in L1 while the patches pass by, and a pass writes at most two lines of each output.
  const Index pass_panels =
      even_block(format.group_panels(),
                 std::min<Index>(target.of_l1(tuning.l1_share) / format.run_bytes, 2 * cache_line) / panel_channels);
  Plan plan{.spec = {.format = format,
                     .patch = format.patch,
                     .inputs = format.groups_abreast * filter.group_inputs,
                     .src_type = problem.src_type,
                     .pass_channels = static_cast<int>(pass_panels) * panel_channels,
                     .tail_channels = static_cast<int>(filter.group_outputs % panel_channels),
                     .fetches_ahead = format.offset_of(0, 1, 0, target) > tuning.near_position_bytes,
                     .output = problem.output},
            .problem = problem,
            .format = format,
            .subfilters = subfilters_of(filter.window),
            .patch_rows = count_patches(filter.window[1], format.patch),
            .patch_columns = count_patches(filter.window[2], format.patch),
            .work = estimate(format, filter, problem.batch, target)};

  const Index tile = plan.work.tile_rows = plan.tile_patches = plan.spec.multiply_spec(target).pixels(target);

  // A box takes half a tile more if that saves a box.
  const Index patches = format.stays_in_l2(filter.groups, target) ? tuning.box_patches : tuning.streamed_box_patches;
  plan.most_patches = round_up(patches, tile) + tile / 2;

  const Index input_pitch = plan.spec.input_pitch(target);
  const Index product_pitch = plan.spec.product_pitch(target);
  plan.products_offset = round_up(plan.most_patches * input_pitch, cache_line);
  plan.addresses_offset = plan.products_offset + plan.most_patches * product_pitch;
  plan.discard_offset = plan.addresses_offset + std::ssize(plan.subfilters) * plan.most_patches * Index{sizeof(Patch)};
  plan.scratch_bytes = plan.discard_offset + filter.outputs() * size_of(problem.output.type);
  return plan;
}

}  // namespace qkiln::kernels::winograd
