#include "kernels/winograd/plan.h"

#include <algorithm>

namespace qkiln::kernels::winograd {

Plan make_plan(const ConvolutionProblem& problem, const Weights& weights, const isa::Target& target) {
  const dense::Layout& layout = weights.panels.layout();
  const Window& window = problem.filter.window;
  const int panel_channels = weights.panels.panel_channels();
  Plan plan{.spec = {.layout = layout,
                     .inputs = problem.filter.group_inputs,
                     .is_signed = problem.src_type == DataType::s8,
                     .pass_channels = static_cast<int>(weights.pass_panels) * panel_channels,
                     .tail_channels = static_cast<int>(problem.filter.group_outputs % panel_channels),
                     .output = problem.output},
            .problem = problem,
            .patches = TileGrid<3>({problem.batch * window[0].output, Pair::count(window[1]), Pair::count(window[2])},
                                   {1, 1, 1})};

  // A box should stay in L2. It takes a few tiles in any case, since each box reads all the weights, and half a tile
  // more if that saves a box.
  const int tile = dense::tile_pixels(target, layout.operands, layout.panel_vectors);
  const Index tile_bytes = tile * (plan.spec.input_pitch() + plan.spec.product_pitch());
  plan.most_patches = std::clamp<Index>(target.l2_bytes / 2 / tile_bytes, 4, 8) * tile + tile / 2;
  const Index count = plan.patches.count();
  const Index box = count <= plan.most_patches ? count : even_block(count, plan.most_patches, tile);
  plan.boxes = TileGrid<2>({count, problem.filter.groups}, {box, 1});
  return plan;
}

}  // namespace qkiln::kernels::winograd
