#include "kernels/depthwise/cost.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "kernels/depthwise/line_cost.h"
#include "kernels/regions.h"

namespace qkiln::kernels::depthwise {
namespace {

/// For one pixel of one band. A line across the image's rows may have its pixels whole pages apart, in one set of L1.
double crowding_cycles(const Format& format, const Filter& filter, const isa::Target& target) {
  const int axis = format.axes[2];
  const Index pitch = filter.outputs() * filter.window.adjacent_outputs()[axis + 1];
  const bool is_crowded = format.crosses_rows() && crowding_of(pitch) == Index{page_bytes} &&
                          filter.window[axis].output > target.tuning.l1_ways;
  return is_crowded ? format.band_channels * target.tuning.depthwise.crowded_channel_cycles : 0;
}

/// What a pixel's last band takes beyond as many vectors of the `whole` ones.
double tail_cycles(const Format& format, const Filter& filter, const CompactAxis& columns, const LineCost& whole,
                   const isa::Target& target) {
  Format tail = format;
  tail.band_channels = format.tail_of(filter.outputs());
  if (format.cells != Cells::repeated || tail.band_channels == 0) return 0;
  return ceil_div(tail.band_channels, target.lanes()) *
         (LineCost(tail, filter, columns, target, {}).cycles - whole.cycles);
}

/// What each source pixel pays for interleaved channels that no single load fits.
double piece_cycles(const Format& format, const Filter& filter, const isa::Target& target) {
  if (format.cells != Cells::interleaved) return 0;
  const auto narrow_band = static_cast<unsigned>(filter.outputs() % target.vector_bytes + format.overlap);
  return std::max(std::popcount(narrow_band) - 1, 0) * target.tuning.depthwise.piece_cycles;
}

}  // namespace

double share_of_steps_taken(const Format& format, Window window) {
  if (window.taps() > most_cropped_taps) return 1;
  window[format.axes[2]] = {};
  double steps = 0;
  for_each_region(window, 1, [&](const Region& region) {
    const Range planes = region.stretches[format.axes[0]].taps;
    const Range lines = region.stretches[format.axes[1]].taps;
    Index counted = -1;
    for (Index line = lines.begin; line < lines.end; ++line) {
      for (Index plane = planes.begin; plane < planes.end; ++plane) {
        const Index sweep = format.sweep_of(format.row_of(window, plane, line));
        if (std::exchange(counted, sweep) == sweep) continue;
        steps += real(region.pixels_in(1)) * real(format.shape_of(sweep).steps);
      }
    }
  });
  return steps / real(window.output_pixels()) / real(format.cell_count());
}

Work estimate(const Format& format, const Filter& filter, Index batch, const isa::Target& target) {
  const isa::Cycles& cycles = target.tuning.cycles;
  const Index vectors = format.vectors_for(filter.outputs(), target);
  const Index panels = format.panels_for(filter.outputs());
  const double panel_vectors = real(vectors) / real(panels);
  const CompactAxis inner = columns_of(format, filter, target, {});
  const LineCost line(format, filter, inner, target, {});
  const double pieces = real(format.rows() * inner.stride) * piece_cycles(format, filter, target);
  const double all_sweeps = line.cycles + (tail_cycles(format, filter, inner, line, target) + pieces) / real(vectors);
  // Skipping is enough to change a choice only for tiles, and sweeps of a single row.
  const double vector = line.order.schedule == Schedule::tiles && format.cell_pixels() == 1
                            ? std::lerp(cycles.output, all_sweeps, share_of_steps_taken(format, filter.window))
                            : all_sweeps;
  const WindowAxis& lines = filter.window[format.axes[1]];
  const Index new_rows = filter.window[format.axes[0]].kernel * std::min(lines.kernel, lines.stride);
  const Index entries = line.order.schedule == Schedule::tiles ? new_rows * inner.stride : 0;
  const double driver =
      cycles.call / real(inner.longest_strand()) + real(entries) * target.tuning.depthwise.entry_moves * cycles.move;
  return {.rows = batch * filter.window.output_pixels(),
          .panels = panels,
          .cycles_each = vector * panel_vectors + crowding_cycles(format, filter, target),
          .cycles_per_row = pixel_traffic(filter, target) + driver,
          .cycles_per_panel = panel_vectors * real(format.band_size() * target.vector_bytes) * cycles.cold_byte};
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
  const double pieces = cells * format.cell_pixels() * piece_cycles(format, filter, target);
  work.cycles_each = vectors * (cells * cell + cycles.output + all_cells * cell / streak) + pieces / real(work.panels);
  work.cycles_per_row = pixel_traffic(filter, target) + 2 * cycles.call / streak +
                        real(filter.window.taps()) * 4 * cycles.move / region_pixels;
  return work.cycles() < by_lines.cycles() ? std::optional(work) : std::nullopt;
}

}  // namespace qkiln::kernels::depthwise
