#include "kernels/depthwise/plan.h"

#include <algorithm>

namespace qkiln::kernels::depthwise {
namespace {

/// Each tile makes the cells of its halo again, so a line should have few, and no straggler of a single pixel.
int choose_tile(const isa::DepthwiseTuning& tuning, int widest, Index width) {
  const auto cost = [&](int tile) { return ceil_div(width, tile) + (width % tile == 1 ? 1 : 0); };
  int best = widest;
  for (int tile = widest - 1; tile >= tuning.least_tile_pixels; --tile) {
    if (cost(tile) < cost(best) || (cost(tile) == cost(best) && width % best != 0 && width > widest)) best = tile;
  }
  return best;
}

/// Strands differ in length by at most one.
std::uint32_t tile_widths(const TableAxis& columns, int tile) {
  std::uint32_t widths = columns.longest_strand() >= tile ? 1U << tile : 0;
  for (const Index length : {columns.longest_strand(), columns.window.output / columns.spacing}) {
    widths |= 1U << length % tile;
  }
  return widths & ~1U;
}

/// Those of the last plane, since the planes before it have been read for other outputs.
std::array<int, 2> rows_ahead(const TableAxis& planes, const TableAxis& lines) {
  constexpr Index most_rows = 64;
  std::array<int, 2> rows{};
  if (planes.window.kernel * lines.window.kernel > most_rows || lines.stride > std::ssize(rows)) return rows;
  for (Index row = 0; row < lines.stride; ++row) {
    rows[row] = static_cast<int>((lines.window.kernel + row + 1) * planes.window.kernel - 1);
  }
  return rows;
}

/// See rolling.cpp. Cells of bytes need too many registers beside the three sets.
bool can_pair_bands(const Format& format, const Filter& filter, Index stride, int widest_tile) {
  return format.cells == Cells::interleaved && format.operands == isa::Operands::words && widest_tile >= 3 &&
         stride > 1 && format.taps <= 2 * stride && format.band_channels < cache_line &&
         filter.outputs() >= 2 * format.band_channels;
}

/// Takes the spec's tile as the widest that fits.
void plan_table(Plan& plan, const isa::Target& target) {
  constexpr Index no_strands = INT64_MAX;
  const isa::DepthwiseTuning& tuning = target.tuning.depthwise;
  const ConvolutionProblem& problem = plan.problem;
  const Filter& filter = problem.filter;
  MultiplySpec& spec = plan.spec.bands;
  const Format& format = spec.format;
  const int widest = spec.tile_pixels;
  plan.axes = {TableAxis(filter.window[format.axes[0]], no_strands),
               TableAxis(filter.window[format.axes[1]], no_strands), TableAxis(filter.window[format.axes[2]], widest)};
  const auto& [planes, lines, columns] = plan.axes;

  spec.schedule = LineCost(format, columns, target, problem.output).schedule;
  const int tile = spec.tile_pixels =
      spec.schedule == Schedule::tiles ? choose_tile(tuning, widest, columns.longest_strand()) : 1;
  const Index rows = format.rows();
  const Index pixel_bytes = std::min<Index>(filter.inputs() + entry_bytes, cache_line);
  const Index most_columns =
      std::max<Index>(target.of_l1(tuning.l1_share) / (rows * columns.stride * pixel_bytes), widest) / tile * tile;
  const Index most_lines =
      std::clamp<Index>(target.l1_bytes / (filter.window.taps() * entry_bytes), 1, tuning.most_box_lines);
  plan.boxes = TileGrid<4>(
      {problem.batch * columns.spacing, lines.window.output, columns.longest_strand(), planes.window.output},
      {1, even_block(lines.window.output, most_lines), even_block(columns.longest_strand(), most_columns, tile), 1});
  plan.work = estimate(format, filter, problem.batch, target).in_rows(plan.boxes.count());

  // It has a line to fetch ahead, and entries for the cells that a rolling loop makes in vain.
  plan.table_rows = planes.window.kernel * lines.entries_for(most_lines + 1);
  plan.table_columns = columns.entries_for(most_columns) + format.cell_pixels();
  spec.table_pitch = plan.table_columns * entry_bytes;
  plan.scratch_bytes = (plan.table_rows + 2) * spec.table_pitch + rows * Index{sizeof(std::int32_t)};

  spec.stride = columns.stride;
  spec.pairs_bands = spec.schedule == Schedule::rolling && can_pair_bands(format, filter, columns.stride, widest);
  if (!format.lists_sources()) spec.rows_ahead = rows_ahead(planes, lines);
  const double image_bytes =
      real(filter.window.input_pixels()) * real(filter.inputs()) +
      real(filter.window.output_pixels()) * real(filter.outputs() * size_of(problem.output.type));
  plan.fetches_ahead = spec.rows_ahead[0] > 0 && real(problem.batch) * image_bytes > real(tuning.near_bytes);
  if (spec.schedule == Schedule::tiles) spec.tile_widths = tile_widths(columns, tile);
}

}  // namespace

Plan make_plan(const ConvolutionProblem& problem, const Format& format, const isa::Target& target) {
  const Filter& filter = problem.filter;
  const int band = format.band_channels;
  const auto picked_bytes = static_cast<int>(std::min<Index>(filter.inputs(), isa::segment_bytes));
  Plan plan{.spec = {.bands = {.format = format,
                               .band = {.type = problem.src_type,
                                        .channels = filter.outputs() >= band ? band : 0,
                                        .picked_bytes = format.is_picked() ? picked_bytes : 0},
                               .tile_pixels = widest_tile(format, target, problem.output),
                               .output = problem.output},
                     .tail_channels = static_cast<int>(filter.outputs() % band)},
            .problem = problem};
  if (const std::optional<Work> work = estimate_cropped(format, filter, problem.batch, target)) {
    plan.spec.bands.schedule = Schedule::cropped;
    plan.work = *work;
    plan.regions = regions_of(filter.window, problem.batch);
    plan.scratch_bytes = format.cell_count() * Index{sizeof(ListedCell)};
  } else {
    plan_table(plan, target);
  }
  return plan;
}

isa::Assembly generate(const Spec& spec, const isa::Target& target) {
  MultiplySpec tail = spec.bands;
  tail.band.channels = spec.tail_channels;
  tail.pairs_bands = false;
  isa::Emitter emit(target);
  if (spec.bands.band.channels > 0) emit_multiply(emit, Spec::multiply_bands, spec.bands);
  if (tail.band.channels > 0) emit_multiply(emit, Spec::multiply_tail, tail);
  return emit.finish();
}

std::string kind_of(const Spec& spec) {
  const Format& format = spec.bands.format;
  static constexpr std::array names{"depthwise", "grouped_evenly", "grouped_broadcast", "grouped",
                                    "grouped_by_segment"};
  return join({spec.bands.schedule == Schedule::cropped ? "cropped_" : "",
               names.at(static_cast<std::size_t>(format.cells)),
               format.operands == isa::Operands::words ? "_words" : "_bytes"});
}

std::string name_of(const Spec& spec) {
  const Format& format = spec.bands.format;
  return join(
      {kind_of(spec), "_", format.rows(), "x", format.taps, "_stride", spec.bands.stride, "_", spec.bands.output.type});
}

}  // namespace qkiln::kernels::depthwise
