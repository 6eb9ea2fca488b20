#include "kernels/depthwise/plan.h"

#include <algorithm>
#include <limits>

#include "kernels/depthwise/multiply.h"
#include "kernels/depthwise/staging.h"

namespace qkiln::kernels::depthwise {
namespace {

std::array<Axis, 3> make_axes(const ConvolutionProblem& problem, const std::array<int, 3>& order) {
  std::array<Axis, 3> axes;
  Index src_step = problem.src_pitch;
  Index dst_step = problem.dst_pitch;
  for (int axis = 2; axis >= 0; --axis) {
    const WindowAxis& window = problem.filter.window[axis];
    const Index common = std::gcd(window.stride, window.dilation);
    axes[axis] = {.window = window,
                  .spacing = window.dilation / common,
                  .stride = window.stride / common,
                  .staged_stride = staged_stride(window.kernel, window.stride, window.dilation),
                  .src_step = src_step,
                  .dst_step = dst_step};
    src_step *= window.input;
    dst_step *= window.output;
  }
  return {axes[order[0]], axes[order[1]], axes[order[2]]};
}

/// Three quarters of the registers hold sums. A tile starts at phase 0, so it has a whole number of phases.
int widest_tile(const Layout& layout, const isa::Target& target) {
  return std::min(target.registers * 3 / 4 / layout.panel_vectors, 8) / layout.phases() * layout.phases();
}

/// Each tile loads all the weights, so a row should have few, and no straggler of a single pixel.
int choose_tile(const Layout& layout, int widest, Index width) {
  const auto cost = [&](int tile) { return ceil_div(width, tile) + (width % tile == 1 ? 1 : 0); };
  int best = widest;
  for (int tile = widest - layout.phases(); tile >= 4; tile -= layout.phases()) {
    if (cost(tile) < cost(best) || (cost(tile) == cost(best) && width % best != 0 && width > widest)) best = tile;
  }
  return best;
}

/// Chooses the box, of at most `most_cells`, that spends least on staging its halo and on starting rows and calls.
void choose_pieces(std::array<Axis, 3>& axes, const Layout& layout, int tile, Index most_cells) {
  // In units of staging a cell.
  constexpr double row_cost = 3;
  constexpr double call_cost = 20;
  auto& [planes, rows, columns] = axes;
  double least = std::numeric_limits<double>::infinity();
  for (Index most_columns = tile; most_columns < 2 * round_up(columns.longest_strand(), tile); most_columns *= 2) {
    const Index width = even_block(columns.longest_strand(), most_columns, tile);
    const Index cells = layout.cells_for(std::min(width, columns.longest_strand()));
    for (Index most_planes = 1; most_planes < 2 * planes.longest_strand(); most_planes *= 2) {
      const Index depth = even_block(planes.longest_strand(), most_planes);
      const Index room = most_cells / cells / planes.staged_for(depth) - rows.window.kernel;
      if (room < 0) break;
      const Index height = even_block(rows.longest_strand(), room / rows.staged_stride + 1);
      const auto staged_rows = static_cast<double>(planes.staged_for(depth) * rows.staged_for(height));
      const double cost =
          (staged_rows * (static_cast<double>(cells) + row_cost) + call_cost * static_cast<double>(depth + 1)) /
          static_cast<double>(depth * height * std::min(width, columns.longest_strand()));
      if (cost >= least) continue;
      least = cost;
      planes.piece = depth;
      rows.piece = height;
      columns.piece = width;
    }
  }
}

/// Strands differ in length by at most one.
std::uint32_t tile_widths(const Axis& columns, int tile) {
  std::uint32_t widths = columns.longest_strand() >= tile ? 1U << tile : 0;
  for (const Index length : {columns.longest_strand(), columns.window.output / columns.spacing})
    widths |= 1U << length % tile;
  return widths & ~1U;
}

}  // namespace

Plan make_plan(const ConvolutionProblem& problem, const Weights& weights, const isa::Target& target) {
  const Layout& layout = weights.layout;
  const Index channels = problem.filter.outputs();
  const int block = layout.block_vectors * target.lanes();
  const int panel = layout.panel_vectors * target.lanes();
  const int widest = widest_tile(layout, target);

  // The cells should stay in L1, beside the weights and the lines that they come from. Large filters need more room for
  // their halo, and have enough work per cell to read from L2.
  const Index cell_bytes = layout.cell_bytes(target);
  const Index least_cells = layout.plane_taps * layout.row_taps * layout.cells_for(widest);
  const Index most_cells = std::max({target.l1_bytes * 5 / 8 / cell_bytes, least_cells,
                                     std::min(16 * least_cells, target.l2_bytes / 2 / cell_bytes)});

  Plan plan{.problem = problem, .axes = make_axes(problem, weights.axes), .panels = ceil_div(channels, panel)};
  const int tile = choose_tile(layout, widest, plan.axes[2].longest_strand());
  choose_pieces(plan.axes, layout, tile, most_cells);
  plan.boxes = TileGrid<4>({problem.batch, plan.axes[0].segments(), plan.axes[1].segments(), plan.axes[2].segments()},
                           {1, 1, 1, 1});
  plan.staged_bytes = most_cells * cell_bytes;
  plan.most_rows = most_cells;
  plan.scratch_bytes = plan.staged_bytes + most_cells * (1 + layout.cell_pixels) * Index{sizeof(Index)};
  plan.spec = {.layout = layout,
               .block_channels = channels >= block ? block : 0,
               .block_tail = static_cast<int>(channels % block),
               .panel_channels = channels >= panel ? panel : 0,
               .panel_tail = static_cast<int>(channels % panel),
               .window_bytes =
                   layout.shuffled ? static_cast<int>(std::min<Index>(problem.filter.inputs(), isa::segment_bytes)) : 0,
               .is_signed = problem.src_type == DataType::s8,
               .tile_pixels = tile,
               .tile_widths = tile_widths(plan.axes[2], tile),
               .output = problem.output};
  return plan;
}

isa::Assembly generate(const Spec& spec, const isa::Target& target) {
  isa::Emitter emit(target);
  for (const int channels : {spec.block_channels, spec.block_tail}) {
    emit_staging(
        emit,
        {.layout = spec.layout, .channels = channels, .window_bytes = spec.window_bytes, .is_signed = spec.is_signed});
  }
  for (const int channels : {spec.panel_channels, spec.panel_tail}) {
    emit_multiply(emit, {.layout = spec.layout,
                         .channels = channels,
                         .tile_pixels = spec.tile_pixels,
                         .tile_widths = spec.tile_widths,
                         .output = spec.output});
  }
  return emit.finish();
}

std::string name_of(const Spec& spec) {
  const Layout& layout = spec.layout;
  return join({layout.shuffled ? "grouped_" : "depthwise_", layout.plane_taps, "x", layout.row_taps, "x", layout.taps,
               "_stride", layout.stride, "_", spec.output.type});
}

}  // namespace qkiln::kernels::depthwise
