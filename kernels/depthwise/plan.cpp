#include "kernels/depthwise/plan.h"

#include <algorithm>
#include <limits>

namespace qkiln::kernels::depthwise {
namespace {

std::array<Axis, 3> make_axes(const ConvolutionProblem& problem, const std::array<int, 3>& order) {
  std::array<Axis, 3> axes;
  Index src_pitch = problem.src_pitch;
  for (int axis = 2; axis >= 0; --axis) {
    const WindowAxis& window = problem.filter.window[axis];
    const Index common = std::gcd(window.stride, window.dilation);
    axes[axis] = {.window = window,
                  .spacing = window.dilation / common,
                  .stride = window.stride / common,
                  .staged_stride = staged_stride(window),
                  .src_pitch = src_pitch,
                  .dst_spacing = problem.dst_spacing[axis + 1]};
    src_pitch *= window.input;
  }
  return {axes[order[0]], axes[order[1]], axes[order[2]]};
}

/// A tile starts at shift 0, so it takes each shift equally often.
int widest_tile(const Format& format, const isa::Target& target, const OutputSpec& output) {
  const isa::DepthwiseTuning& tuning = target.tuning.depthwise;
  const int sums = std::min(static_cast<int>(target.registers * tuning.sum_register_share),
                            target.registers - OutputStage::spare_registers(target, output));
  return std::min(sums / format.panel_vectors, tuning.most_tile_pixels) / format.shifts() * format.shifts();
}

/// Each tile loads all the weights, so a row should have few, and no straggler of a single pixel.
int choose_tile(const Format& format, const isa::DepthwiseTuning& tuning, int widest, Index width) {
  const auto cost = [&](int tile) { return ceil_div(width, tile) + (width % tile == 1 ? 1 : 0); };
  int best = widest;
  for (int tile = widest - format.shifts(); tile >= tuning.least_tile_pixels; tile -= format.shifts()) {
    if (cost(tile) < cost(best) || (cost(tile) == cost(best) && width % best != 0 && width > widest)) best = tile;
  }
  return best;
}

/// Chooses the box, of at most `most_cells`, that spends least on staging its halo and on starting rows and calls.
void choose_box(std::array<Axis, 3>& axes, const Format& format, const isa::DepthwiseTuning& tuning, int tile,
                Index most_cells) {
  auto& [planes, rows, columns] = axes;
  double least = std::numeric_limits<double>::infinity();
  for (Index most_columns = tile; most_columns < 2 * round_up(columns.longest_strand(), tile); most_columns *= 2) {
    const Index width = even_block(columns.longest_strand(), most_columns, tile);
    const Index cells = format.cells_for(std::min(width, columns.longest_strand()));
    for (Index most_planes = 1; most_planes < 2 * planes.longest_strand(); most_planes *= 2) {
      const Index depth = even_block(planes.longest_strand(), most_planes);
      const Index room = most_cells / cells / planes.staged_for(depth) - rows.window.kernel;
      if (room < 0) break;
      const Index height = even_block(rows.longest_strand(), room / rows.staged_stride + 1);
      const double staged_rows = real(planes.staged_for(depth) * rows.staged_for(height));
      const double cost = (staged_rows * (real(cells) + tuning.row_cells) + tuning.call_cells * real(depth + 1)) /
                          real(depth * height * std::min(width, columns.longest_strand()));
      if (cost >= least) continue;
      least = cost;
      planes.box_outputs = depth;
      rows.box_outputs = height;
      columns.box_outputs = width;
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

Plan make_plan(const ConvolutionProblem& problem, const Format& format, const isa::Target& target) {
  const isa::DepthwiseTuning& tuning = target.tuning.depthwise;
  const Index channels = problem.filter.outputs();
  const int band = format.band_vectors * target.lanes();
  const int panel = format.panel_vectors * target.lanes();
  const int widest = widest_tile(format, target, problem.output);

  const Index cell_pitch = format.cell_pitch(target);
  const Index least_cells = format.plane_taps * format.row_taps * format.cells_for(widest);
  const Index most_cells =
      std::max({target.of_l1(tuning.l1_share) / cell_pitch, least_cells,
                std::min(tuning.halo_growth * least_cells, target.of_l2(tuning.l2_share) / cell_pitch)});

  Plan plan{.problem = problem,
            .axes = make_axes(problem, format.axes),
            .work = estimate(format, problem.filter, problem.batch, target)};
  const int tile = choose_tile(format, tuning, widest, plan.axes[2].longest_strand());
  choose_box(plan.axes, format, tuning, tile, most_cells);
  plan.boxes =
      TileGrid<4>({problem.batch, plan.axes[0].boxes(), plan.axes[1].boxes(), plan.axes[2].boxes()}, {1, 1, 1, 1});
  plan.work = plan.work.in_rows(plan.boxes.count());

  plan.staged_bytes = most_cells * cell_pitch;
  plan.most_rows = most_cells;
  plan.scratch_bytes = plan.staged_bytes + most_cells * (1 + format.cell_pixels) * Index{sizeof(Index)};
  const auto source_bytes = static_cast<int>(std::min<Index>(problem.filter.inputs(), isa::segment_bytes));
  plan.spec = {.format = format,
               .band_channels = channels >= band ? band : 0,
               .band_tail = static_cast<int>(channels % band),
               .panel_channels = channels >= panel ? panel : 0,
               .panel_tail = static_cast<int>(channels % panel),
               .source_bytes = format.is_shuffled() ? source_bytes : 0,
               .src_type = problem.src_type,
               .tile_pixels = tile,
               .tile_widths = tile_widths(plan.axes[2], tile),
               .output = problem.output};
  return plan;
}

isa::Assembly generate(const Spec& spec, const isa::Target& target) {
  isa::Emitter emit(target);
  for (const auto& [entry, channels] :
       {std::pair(Spec::stage_band, spec.band_channels), std::pair(Spec::stage_tail, spec.band_tail)}) {
    if (channels == 0) continue;
    emit_staging(
        emit, entry,
        {.format = spec.format, .channels = channels, .source_bytes = spec.source_bytes, .type = spec.src_type});
  }
  for (const auto& [entry, channels] :
       {std::pair(Spec::multiply_panel, spec.panel_channels), std::pair(Spec::multiply_tail, spec.panel_tail)}) {
    if (channels == 0) continue;
    emit_multiply(emit, entry,
                  {.format = spec.format,
                   .channels = channels,
                   .tile_pixels = spec.tile_pixels,
                   .tile_widths = spec.tile_widths,
                   .output = spec.output});
  }
  return emit.finish();
}

std::string kind_of(const Format& format) {
  static constexpr std::array stagings{"depthwise", "depthwise", "grouped", "grouped_by_segment"};
  return join({stagings.at(static_cast<std::size_t>(format.staging)),
               format.operands == isa::Operands::words ? "_words" : "_bytes"});
}

std::string name_of(const Spec& spec) {
  const Format& format = spec.format;
  return join({kind_of(format), "_", format.plane_taps, "x", format.row_taps, "x", format.taps, "_stride",
               format.stride, "_", spec.output.type});
}

}  // namespace qkiln::kernels::depthwise
