#include "kernels/depthwise/cost.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/depthwise/walk.h"
#include "kernels/output/stage.h"
#include "kernels/regions.h"

namespace qkiln::kernels::depthwise {
namespace {

using isa::Operands;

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
  if (format.cells == Cells::repeated) {
    // In a tail, no two vectors share a shuffle.
    const bool is_tail = format.band_channels < target.vector_bytes;
    return is_tail ? format.channel_steps() : real(1 + isa::segment_bytes / depth) / format.band_vectors;
  }
  return pixels * (2 * format.sources_per_vector(target) + format.channel_steps()) + pixels - 1;
}

/// Likewise in a pass of so many vectors, which loads the pixels anew and pairs one half of them.
double operations_in_pass(const Format& format, const Sweep& sweep, int vectors) {
  const int loads = sweep.rows * sweep.columns * (format.band_vectors < 4 ? 2 : 1);
  return real(loads + dot_depth(format.operands) / 2 + vectors) / vectors;
}

/// Tiles skip the sweeps that lie in the padding. Only those of a single row do so often enough to count.
double share_of_sweeps_taken(const Format& format, Window window) {
  if (format.cell_pixels() > 1 || window.taps() > most_cropped_taps) return 1;
  window[format.axes[2]] = {};
  return Census(window).share_inside;
}

/// Whose sums leave so many registers, and those of the output stage.
int pixels_beside(int spare, const Format& format, const isa::Target& target, const OutputSpec& output) {
  const isa::DepthwiseTuning& tuning = target.tuning.depthwise;
  const int free = target.registers - std::max(spare, OutputStage::spare_registers(target, output));
  const bool is_narrow = format.cells == Cells::broadcast && format.band_vectors == 1;
  return std::min(free / format.band_vectors, is_narrow ? tuning.most_narrow_tile_pixels : tuning.most_tile_pixels);
}

/// The dot steps of a vector of outputs, while so many pixels take turns. Broadcast cells leave fused steps no other
/// work in which to hide the wait for their sums.
double product_cycles(const Format& format, const isa::Target& target, double pixels) {
  const bool waits = format.cells == Cells::broadcast && target.dot == isa::Dot::fused;
  const double slowdown = waits ? target.tuning.depthwise.busy_sums / (pixels * format.band_vectors) : 1;
  return real(format.steps()) * step_cycles(target, format.operands) * std::max(slowdown, 1.0);
}

/// For one pixel of one band. A line across the image's rows may have its pixels whole pages apart, in one set of L1.
double crowding_cycles(const Format& format, const Filter& filter, const isa::Target& target) {
  const int axis = format.axes[2];
  const Index pitch = filter.outputs() * filter.window.adjacent_outputs()[axis + 1];
  const bool is_crowded = axis != 2 && pitch % page_bytes == 0 && filter.window[axis].output > target.tuning.l1_ways;
  return is_crowded ? format.band_channels * target.tuning.depthwise.crowded_channel_cycles : 0;
}

/// What a pixel's last band takes beyond as many vectors of the `whole` ones.
double tail_cycles(const Format& format, const Filter& filter, const CompactAxis& columns, const LineCost& whole,
                   const isa::Target& target) {
  Format tail = format;
  tail.band_channels = static_cast<int>(filter.outputs() % format.band_channels);
  if (format.cells != Cells::repeated || tail.band_channels == 0) return 0;
  return ceil_div(tail.band_channels, target.lanes()) *
         (LineCost(tail, filter, columns, target, {}).cycles - whole.cycles);
}

/// For so many dot steps that each load their own weights.
double weight_load_cycles(const Format& format, const isa::Target& target, Index steps) {
  return format.channel_steps() > 1 ? real(steps) * target.tuning.depthwise.weight_load_cycles : 0;
}

double tile_cycles(const Format& format, const CompactAxis& columns, const isa::Target& target,
                   const OutputSpec& output) {
  const isa::Cycles& cost = target.tuning.cycles;
  const Index width = columns.longest_strand();
  const double tile = real(width) / real(ceil_div(width, widest_tile(format, target, output)));
  const double entries = (tile - 1) * real(columns.stride) + real(format.taps);
  const bool shares = shares_weights(format, target) || format.cells == Cells::broadcast;
  double cycles = product_cycles(format, target, tile) + cost.output +
                  weight_load_cycles(format, target, shares ? 0 : format.steps());
  for (const Sweep& sweep : format.sweeps) {
    const double column = real(sweep.count) * operations_per_column(format, sweep, target) * cost.shuffle;
    cycles += column * std::min(real(sweep.steps), entries / sweep.shifts / tile) +
              real(sweep.count) * target.tuning.depthwise.sweep_cycles / tile / format.band_vectors;
  }
  return cycles;
}

/// What a pass needs beside its sums, to make cells and multiply them.
constexpr int pass_registers = 4;

/// Passes park their sums, and may find that the source has left L1. But they have more registers left for weights.
double pass_cycles(const Format& format, const Filter& filter, const CompactAxis& columns, int vectors,
                   const isa::Target& target) {
  const isa::DepthwiseTuning& tuning = target.tuning.depthwise;
  const auto held_steps = [&](int count) {
    const double room = real(target.registers - pass_registers - 1) / count - real(columns.outputs_under_way());
    return std::clamp(room, 0.0, real(format.steps()));
  };
  const Index crowding = crowding_of(columns.window.dilation % page_bytes * filter.inputs());
  const Index pixels = format.rows() * columns.stride;
  const bool leaves_l1 = crowding > cache_line && pixels * columns.longest_strand() > target.l1_bytes / crowding;
  const Index reloads = leaves_l1 ? pixels * (ceil_div(format.band_vectors, vectors) - 1) : 0;
  return tuning.parking_cycles + real(reloads) * tuning.reload_cycles / format.band_vectors -
         (held_steps(vectors) - held_steps(format.band_vectors)) * tuning.weight_load_cycles;
}

/// With so many of the band's vectors at a time.
double rolling_cycles(const Format& format, const CompactAxis& columns, const Walk& walk, int vectors,
                      const isa::Target& target, const OutputSpec& output) {
  const isa::Cycles& cost = target.tuning.cycles;
  const Index live = columns.outputs_under_way();
  // It holds a step's weights for each set of sums that it has fewer than a tile.
  const Index unheld_steps = std::max<Index>(format.steps() - (widest_tile(format, target, output) + 1 - live), 0);
  const Index constant_columns = walk.margins_are_padding ? walk.before + walk.after : 0;
  const double halo = real(format.taps - columns.stride - constant_columns) / real(columns.longest_strand());
  double cycles =
      product_cycles(format, target, real(live)) + cost.output + weight_load_cycles(format, target, unheld_steps);
  for (const Sweep& sweep : format.sweeps) {
    const double operations = vectors < format.band_vectors ? operations_in_pass(format, sweep, vectors)
                                                            : operations_per_column(format, sweep, target);
    const Index per_output = columns.stride / std::gcd<Index>(columns.stride, sweep.columns);
    cycles += real(sweep.count) * operations * cost.shuffle * (real(per_output) + halo);
  }
  return cycles;
}

}  // namespace

int widest_tile(const Format& format, const isa::Target& target, const OutputSpec& output) {
  const isa::DepthwiseTuning& tuning = target.tuning.depthwise;
  // With fewer registers than these, cells are made in two halves, and the source is loaded twice.
  const int for_cells =
      format.cells == Cells::broadcast
          ? tuning.broadcast_columns + 1
          : std::max(format.cell_pixels() + 1, shares_weights(format, target) ? 2 * tuning.batch_columns + 1 : 0);
  const int roomy =
      pixels_beside(for_cells + isa::DotProduct::registers(target, format.operands), format, target, output);
  // The registers of one pixel let the others share each load of the weights.
  const bool is_deep = format.cells == Cells::repeated && format.channel_steps() >= tuning.deep_channel_steps;
  if (is_deep && roomy == tuning.least_tile_pixels) return roomy - 1;
  return roomy >= tuning.least_tile_pixels ? roomy : pixels_beside(0, format, target, output);
}

CompactAxis columns_of(const Format& format, const Filter& filter, const isa::Target& target,
                       const OutputSpec& output) {
  const isa::DepthwiseTuning& tuning = target.tuning.depthwise;
  const WindowAxis& axis = filter.window[format.axes[2]];
  // A strand whose pixels lie whole pages apart falls into one set of each cache.
  const bool is_crowded = axis.dilation % page_bytes * filter.inputs() % page_bytes == 0;
  if (is_crowded && filter.window.taps() <= tuning.most_taps_without_strands) return {axis, CompactAxis::no_strands};
  const Index wanted = std::min<Index>(widest_tile(format, target, output), format.taps);
  return {axis, std::clamp<Index>(wanted, tuning.least_tile_pixels, tuning.ample_strand)};
}

LineCost::LineCost(const Format& format, const Filter& filter, const CompactAxis& columns, const isa::Target& target,
                   const OutputSpec& output)
    : cycles(tile_cycles(format, columns, target, output)) {
  const std::optional<Walk> walk = walk_along(format, columns);
  const Index live = columns.outputs_under_way();
  if (!walk || live * format.steps() > target.tuning.depthwise.most_rolled_steps) return;
  const auto consider = [&](int vectors) {
    const bool has_passes = vectors < format.band_vectors;
    const double rolling = rolling_cycles(format, columns, *walk, vectors, target, output) +
                           (has_passes ? pass_cycles(format, filter, columns, vectors, target) : 0);
    if (rolling >= cycles) return;
    schedule = Schedule::rolling;
    pass_vectors = has_passes ? vectors : 0;
    cycles = rolling;
  };
  if (live <= pixels_beside(0, format, target, output)) consider(format.band_vectors);
  // A single row has too few products to hide the memory behind, if loads and stores come in separate loops.
  if (format.cells != Cells::interleaved || format.rows() == 1) return;
  for (const int vectors : {2, 1}) {
    if (vectors < format.band_vectors && live * vectors + pass_registers <= target.registers) consider(vectors);
  }
}

Work estimate(const Format& format, const Filter& filter, Index batch, const isa::Target& target) {
  const isa::Cycles& cycles = target.tuning.cycles;
  const Index vectors = format.vectors_for(filter.outputs(), target);
  const Index bands = ceil_div(vectors, format.band_vectors);
  const CompactAxis inner = columns_of(format, filter, target, {});
  const LineCost line(format, filter, inner, target, {});
  const double all_sweeps = line.cycles + tail_cycles(format, filter, inner, line, target) / real(vectors);
  const double vector = line.schedule == Schedule::tiles
                            ? std::lerp(cycles.output, all_sweeps, share_of_sweeps_taken(format, filter.window))
                            : all_sweeps;
  const WindowAxis& lines = filter.window[format.axes[1]];
  const Index new_rows = filter.window[format.axes[0]].kernel * std::min(lines.kernel, lines.stride);
  const Index entries = line.schedule == Schedule::tiles ? new_rows * inner.stride : 0;
  const double driver =
      cycles.call / real(inner.longest_strand()) + real(entries) * target.tuning.depthwise.entry_moves * cycles.move;
  return {.rows = batch * filter.window.output_pixels(),
          .panels = bands,
          .cycles_each = vector * real(vectors) / real(bands) + crowding_cycles(format, filter, target),
          .cycles_per_row = pixel_traffic(filter, target) + driver,
          .cycles_per_panel = real(format.band_size() * format.band_vectors * target.vector_bytes) * cycles.cold_byte};
}

std::optional<Work> estimate_cropped(const Format& format, const Filter& filter, Index batch, const Work& by_lines,
                                     const isa::Target& target) {
  if (filter.window.taps() > most_cropped_taps) return std::nullopt;
  const isa::Cycles& cycles = target.tuning.cycles;
  const isa::DepthwiseTuning& tuning = target.tuning.depthwise;
  const Census census(filter.window);
  const double all_cells = real(format.cell_count());
  // A cell counts if any of its pixels lies inside the image. Neighbours mostly do so together, as two would by chance.
  const double cells = all_cells * (1 - std::pow(1 - census.share_inside, format.cell_pixels() > 1 ? 2 : 1));
  const double cell = format.channel_steps() * step_cycles(target, format.operands) +
                      weight_load_cycles(format, target, format.channel_steps()) +
                      operations_per_column(format, format.sweeps[0], target) * cycles.shuffle +
                      tuning.listed_cell_cycles;
  const double region_pixels = real(by_lines.rows) / census.regions;
  // As if the regions were squares.
  const double streak =
      std::max(real(batch), std::min(region_pixels, real(filter.window[2].output) / std::sqrt(census.regions)));
  const double vectors = real(format.vectors_for(filter.outputs(), target)) / real(by_lines.panels);
  Work work = by_lines;
  work.cycles_each = vectors * (cells * cell + cycles.output + all_cells * cell / streak);
  work.cycles_per_row = pixel_traffic(filter, target) + 2 * cycles.call / streak +
                        real(filter.window.taps()) * 4 * cycles.move / region_pixels;
  return work.cycles() < by_lines.cycles() ? std::optional(work) : std::nullopt;
}

}  // namespace qkiln::kernels::depthwise
