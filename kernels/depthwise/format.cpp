#include "kernels/depthwise/format.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/output/stage.h"
#include "kernels/regions.h"

namespace qkiln::kernels::depthwise {
namespace {

using isa::Operands;

/// Whether a shuffle can reach the inputs of each `count` outputs. They repeat after as many as a group has outputs.
bool fit_in_a_segment(const Filter& filter, int count) {
  for (Index first = 0; first < std::min(filter.outputs(), filter.group_outputs * count); first += count) {
    if (inputs_of(filter, first, count).size() > isa::segment_bytes) return false;
  }
  return true;
}

Cells choose_shuffled_cells(const Filter& filter, const isa::Target& target) {
  const Index size = filter.group_inputs;
  if (size == filter.group_outputs) {
    if (size == 1) return Cells::interleaved;
    if (size >= 4 && isa::segment_bytes % size == 0 && filter.outputs() % target.vector_bytes == 0) {
      return Cells::repeated;
    }
  }
  return fit_in_a_segment(filter, target.lanes()) ? Cells::picked : Cells::picked_by_segment;
}

/// Few enough vectors that several pixels share each load of their weights; 0 if no such band divides a group.
int broadcast_band(const Filter& filter, const isa::Target& target) {
  for (const int vectors : {2, 3}) {
    const Index channels = std::min<Index>(filter.group_outputs, vectors * target.lanes());
    if (channels > target.lanes() && filter.group_outputs % channels == 0) return static_cast<int>(channels);
  }
  return 0;
}

/// Each cell costs two loads, so it must serve several taps. With a stride it serves so few that repeated cells are
/// cheaper. Larger groups have so many steps that staging is cheap.
bool can_broadcast(const Filter& filter, const isa::Target& target) {
  constexpr Index most_inputs = 32;
  const WindowAxis& width = filter.window[2];
  return filter.groups > 1 && filter.group_inputs % dot_depth(Operands::bytes) == 0 &&
         filter.group_inputs <= most_inputs && broadcast_band(filter, target) > 0 && width.kernel > width.stride &&
         (width.stride == 1 || choose_shuffled_cells(filter, target) != Cells::repeated);
}

std::array<Sweep, 2> make_sweeps(Index rows, Index taps, int cell_pixels) {
  const Sweep whole{.count = rows / cell_pixels, .rows = cell_pixels, .steps = taps};
  const auto left = static_cast<int>(rows % cell_pixels);
  if (left == 0) return {whole};
  if (left > 1) return {whole, {.count = 1, .rows = left, .steps = taps}};
  // As many shifts as add no step, since neighbouring outputs then share more cells.
  const Index steps = ceil_div(taps, cell_pixels);
  int shifts = cell_pixels;
  while (taps + shifts - 1 > steps * cell_pixels) shifts /= 2;
  return {whole, {.count = 1, .columns = cell_pixels, .shifts = taps > 1 ? shifts : 1, .steps = steps}};
}

Format make_format(const Filter& filter, Cells cells, Operands operands, const std::array<int, 3>& axes,
                   const isa::Target& target) {
  Format format{.cells = cells,
                .operands = operands,
                .axes = axes,
                .taps = filter.window[axes[2]].kernel,
                .group_inputs = static_cast<int>(filter.group_inputs)};
  const int most_vectors = format.is_picked() ? target.registers / target.tuning.depthwise.registers_per_vector : 4;
  const Index filled = std::min<Index>(round_up(filter.outputs(), target.lanes()), most_vectors * target.lanes());
  format.band_channels = cells == Cells::broadcast ? broadcast_band(filter, target) : static_cast<int>(filled);
  format.band_vectors = ceil_div(format.band_channels, target.lanes());
  format.sweeps = make_sweeps(filter.window.taps() / format.taps, format.taps, format.cell_pixels());
  return format;
}

/// Whether tiles keep registers for a batch of columns. Small groups have too few weights to gain by it.
bool shares_weights(const Format& format, const isa::Target& target) {
  return target.tuning.depthwise.batch_columns > 1 && format.taps > 1 &&
         (format.channel_steps() > 1 || format.interleaves_bytes());
}

/// The shuffles and loads that make one vector's cells at one column.
double operations_per_column(const Format& format, const Sweep& sweep, const isa::Target& target) {
  const int pixels = sweep.rows * sweep.columns;
  const int depth = dot_depth(format.operands);
  // A band that fills no vector of bytes reorders each load.
  const int loads = format.band_vectors < 4 ? 2 * pixels : pixels;
  if (format.cells == Cells::interleaved) return real(loads + depth + 4) / format.band_vectors;
  // Their loads mostly hide behind the products, unless they are widened.
  if (format.cells == Cells::broadcast) {
    return format.channel_steps() * (format.operands == Operands::words ? 2.5 : 0.5) / format.band_vectors;
  }
  if (format.cells == Cells::repeated) return real(1 + isa::segment_bytes / depth) / format.band_vectors;
  return pixels * (2 * format.sources_per_vector(target) + format.channel_steps()) + pixels - 1;
}

/// Tiles skip the sweeps that lie in the padding. Only those of a single row do so often enough to count.
double share_of_sweeps_taken(const Format& format, Window window) {
  if (format.cell_pixels() > 1 || window.taps() > most_cropped_taps) return 1;
  window[format.axes[2]] = {};
  return Census(window).products / real(window.taps()) / real(window.output_pixels());
}

}  // namespace

Range inputs_of(const Filter& filter, Index first_output, int count) {
  const Index last_output = std::min(first_output + count, filter.outputs()) - 1;
  return {first_output / filter.group_outputs * filter.group_inputs,
          (last_output / filter.group_outputs + 1) * filter.group_inputs};
}

TapPlace::TapPlace(const Format& format, const Window& window, Index tap, int shift) {
  const Index height = window[1].kernel;
  const Index width = window[2].kernel;
  const std::array<Index, 3> position{tap / width / height, tap / width % height, tap % width};
  const Index row = position[format.axes[1]] * window[format.axes[0]].kernel + position[format.axes[0]];
  const Index column = position[format.axes[2]] + shift;
  const Sweep& whole = format.sweeps[0];
  const Index number = row / whole.rows;
  const Sweep& sweep = format.sweeps[number < whole.count ? 0 : 1];
  cell = number * whole.steps + column / sweep.columns;
  pixel = row % whole.rows + column % sweep.columns;
  const Index sweep_index = format.first_sweep_index() + number * format.sweep_size(whole);
  weight_index = sweep_index + format.weight_index(sweep, column / sweep.columns, shift);
  shifts = sweep.shifts;
}

TableAxis::TableAxis(const WindowAxis& axis, Index least_strand) : window(axis), stride(axis.kernel) {
  const Index common = std::gcd(axis.stride, axis.dilation);
  const Index strands = axis.dilation / common;
  if (axis.stride / common >= axis.kernel || (strands > 1 && axis.output / strands < least_strand)) return;
  spacing = strands;
  stride = axis.stride / common;
}

int widest_tile(const Format& format, const isa::Target& target, const OutputSpec& output) {
  const isa::DepthwiseTuning& tuning = target.tuning.depthwise;
  const auto beside = [&](int spare) {
    return (target.registers - std::max(spare, OutputStage::spare_registers(target, output))) / format.band_vectors;
  };
  // With fewer registers than these, cells are made in two halves, and the source is loaded twice.
  const int for_cells =
      format.cells == Cells::broadcast
          ? tuning.broadcast_columns + 1
          : std::max(format.cell_pixels() + 1, shares_weights(format, target) ? 2 * tuning.batch_columns + 1 : 0);
  const int roomy = beside(for_cells + isa::DotProduct::registers(target, format.operands));
  return std::min(roomy >= tuning.least_tile_pixels ? roomy : beside(0), tuning.most_tile_pixels);
}

LineCost::LineCost(const Format& format, const TableAxis& columns, const isa::Target& target,
                   const OutputSpec& output) {
  const isa::Cycles& cost = target.tuning.cycles;
  const isa::DepthwiseTuning& tuning = target.tuning.depthwise;
  const Index width = columns.longest_strand();
  const Index widest = widest_tile(format, target, output);
  const double tile = real(width) / real(ceil_div(width, widest));
  const Index live = ceil_div(format.taps, columns.stride);
  const double steps = real(format.steps()) * step_cycles(target, format.operands);

  cycles = steps + cost.output;
  // At the end of the line, it has begun some outputs in vain.
  double rolling = cycles + steps * real(live - 1) / 2 / real(width);
  if (shares_weights(format, target)) {
    // A rolling loop holds a step's weights for each set of sums that it has fewer, and tiles of interleaved cells
    // share only some of their loads.
    const double loaded = real(std::max<Index>(format.steps() - (widest + 1 - live), 0));
    rolling += loaded * tuning.weight_load_cycles / (format.interleaves_bytes() ? 2 : 1);
  }
  for (const Sweep& sweep : format.sweeps) {
    const double column = real(sweep.count) * operations_per_column(format, sweep, target) * cost.shuffle;
    const double entries = (tile - 1) * real(columns.stride) + real(format.taps);
    cycles += column * std::min(real(sweep.steps), entries / sweep.shifts / tile) +
              real(sweep.count) * tuning.sweep_cycles / tile / format.band_vectors;
    const Index per_output = columns.stride / std::gcd<Index>(columns.stride, sweep.columns);
    rolling += column * (real(per_output) + real(format.taps - columns.stride) / real(width));
  }
  if (live > 1 && live <= widest && live * format.steps() <= tuning.most_rolled_steps && rolling < cycles) {
    schedule = Schedule::rolling;
    cycles = rolling;
  }
}

Work estimate(const Format& format, const Filter& filter, Index batch, const isa::Target& target) {
  const isa::Cycles& cycles = target.tuning.cycles;
  const Index vectors = format.vectors_for(filter.outputs(), target);
  const Index bands = ceil_div(vectors, format.band_vectors);
  const TableAxis inner(filter.window[format.axes[2]], widest_tile(format, target, {}));
  const LineCost line(format, inner, target, {});
  const double vector = line.schedule == Schedule::tiles
                            ? std::lerp(cycles.output, line.cycles, share_of_sweeps_taken(format, filter.window))
                            : line.cycles;
  const Index entries = filter.window[format.axes[0]].kernel * inner.stride *
                        std::min(filter.window[format.axes[1]].kernel, filter.window[format.axes[1]].stride);
  const double driver = cycles.call / real(inner.longest_strand()) + real(entries) * cycles.move;
  return {.rows = batch * filter.window.output_pixels(),
          .panels = bands,
          .cycles_each = vector * real(vectors) / real(bands),
          .cycles_per_row = pixel_traffic(filter, target) + driver,
          .cycles_per_panel = real(format.band_size() * format.band_vectors * target.vector_bytes) * cycles.cold_byte};
}

std::optional<Work> estimate_cropped(const Format& format, const Filter& filter, Index batch,
                                     const isa::Target& target) {
  if (filter.window.taps() > most_cropped_taps) return std::nullopt;
  const isa::Cycles& cycles = target.tuning.cycles;
  const isa::DepthwiseTuning& tuning = target.tuning.depthwise;
  const Work by_table = estimate(format, filter, batch, target);
  const Census census(filter.window);
  const double pixels = real(filter.window.output_pixels());
  const double all_cells = real(format.cell_count());
  // A cell counts if any of its pixels lies inside the image. Neighbours mostly do so together, as two would by chance.
  const double inside = census.products / pixels / real(filter.window.taps());
  const double cells = all_cells * (1 - std::pow(1 - inside, format.cell_pixels() > 1 ? 2 : 1));
  const double cell = format.channel_steps() * step_cycles(target, format.operands) +
                      operations_per_column(format, format.sweeps[0], target) * cycles.shuffle +
                      tuning.listed_cell_cycles;
  const double region_pixels = real(by_table.rows) / census.regions;
  // As if the regions were squares.
  const double streak =
      std::max(real(batch), std::min(region_pixels, real(filter.window[2].output) / std::sqrt(census.regions)));
  const double vectors = real(format.vectors_for(filter.outputs(), target)) / real(by_table.panels);
  Work work = by_table;
  work.cycles_each = vectors * (cells * cell + cycles.output + all_cells * cell / streak);
  work.cycles_per_row = pixel_traffic(filter, target) + 2 * cycles.call / streak +
                        real(filter.window.taps()) * 4 * cycles.move / region_pixels;
  return work.cycles() < by_table.cycles() ? std::optional(work) : std::nullopt;
}

Offer<Format> choose_format(const WeightReader& weights, const isa::Target& target) {
  const Filter& filter = weights.filter();
  Offer<Format> best{.refusal = "four neighbouring outputs read over 16 inputs"};
  const bool can_shuffle = fit_in_a_segment(filter, 4);
  const bool broadcasts = can_broadcast(filter, target);
  if (!can_shuffle && !broadcasts) return best;
  // Words also hold weights less their zero points, for less than the bytes and their row sums would cost.
  const bool fills_bytes = (filter.group_inputs > 1 ? filter.group_inputs : filter.window.taps()) > 2;
  const bool takes_bytes = target.dot == isa::Dot::fused && fills_bytes && weights.fits_in_bytes();
  const auto consider = [&](Cells cells, Operands operands, const std::array<int, 3>& axes) {
    const Format format = make_format(filter, cells, operands, axes, target);
    const Index batch = weights.expected_batch();
    best.consider(format,
                  estimate_cropped(format, filter, batch, target).value_or(estimate(format, filter, batch, target)));
  };
  if (broadcasts) consider(Cells::broadcast, takes_bytes ? Operands::bytes : Operands::words, {0, 1, 2});
  if (!can_shuffle) return best;
  const Cells cells = choose_shuffled_cells(filter, target);
  // Picking four pixels for each cell can cost more than the steps that it saves.
  const bool may_prefer_words = cells >= Cells::picked && filter.group_inputs == 1;
  for (const auto& axes : {std::array{0, 1, 2}, std::array{0, 2, 1}, std::array{1, 2, 0}}) {
    // Lines follow the width, unless the filter does not.
    if (axes[2] != 2 && (filter.window[2].kernel > 1 || filter.window[axes[2]].kernel == 1)) continue;
    if (takes_bytes) consider(cells, Operands::bytes, axes);
    if (!takes_bytes || may_prefer_words) consider(cells, Operands::words, axes);
  }
  return best;
}

}  // namespace qkiln::kernels::depthwise
