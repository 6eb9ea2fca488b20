#include "kernels/depthwise/line_cost.h"

#include <algorithm>
#include <numeric>

#include "base/pages.h"
#include "kernels/depthwise/multiply.h"
#include "kernels/output/stage.h"

namespace qkiln::kernels::depthwise {
namespace {

using isa::Operands;

/// What a pass needs beside its sums, to make cells and multiply them.
constexpr int pass_registers = 4;

/// The room in L1 that each pixel of a strand takes up.
Index strand_crowding(const WindowAxis& axis, const Filter& filter) {
  return crowding_of(axis.dilation % Index{page_bytes} * filter.inputs());
}

/// Whether tiles keep registers for a batch of columns. Small groups have too few weights to gain by it.
bool shares_weights(const Format& format, const isa::Target& target) {
  return target.tuning.depthwise.batch_columns > 1 && format.taps > 1 &&
         (format.channel_steps() > 1 || format.interleaves_bytes());
}

/// Whether a band of such cells has under four vectors.
bool is_tail(const Format& repeated, const isa::Target& target) {
  return repeated.order_of(repeated.band_channels, target) == LaneOrder::natural;
}

/// Cells that are whole lanes of the source load no pattern, which leaves a line time to load all its weights. Not so
/// where loads are dear enough for tiles to share them.
bool hides_weights(const Format& format, const isa::Target& target) {
  return format.cells == Cells::repeated && format.operands == Operands::bytes && !is_tail(format, target) &&
         !shares_weights(format, target);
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

double tile_cycles(const Format& format, const CompactAxis& columns, const isa::Target& target,
                   const OutputSpec& output) {
  const isa::Cycles& cost = target.tuning.cycles;
  const Index width = columns.longest_strand();
  const double tile = real(width) / real(ceil_div(width, widest_tile(format, target, output)));
  const double entries = (tile - 1) * real(columns.stride) + real(format.taps);
  const bool shares = shares_weights(format, target) || format.cells == Cells::broadcast;
  double cycles = product_cycles(format, target, tile) + cost.output +
                  weight_load_cycles(format, target, shares || hides_weights(format, target) ? 0 : format.steps());
  for (const Sweep& sweep : format.sweeps) {
    const double column = real(sweep.count) * operations_per_column(format, sweep, target) * cost.shuffle;
    cycles += column * std::min(real(sweep.steps), entries / sweep.shifts / tile) +
              real(sweep.count) * target.tuning.depthwise.sweep_cycles / tile / format.band_vectors;
  }
  return cycles;
}

/// A pass loads the pixels anew, and pairs one half of them.
double operations_in_pass(const Format& format, const Sweep& sweep, int vectors) {
  return real(sweep.rows * sweep.columns + dot_depth(format.operands) / 2 + vectors) / vectors;
}

/// As if the band rolled whole and one output at a time, but for how this order makes its cells.
double rolling_cycles(const Format& format, const CompactAxis& columns, const Walk& walk, const LineOrder& order,
                      const isa::Target& target, const OutputSpec& output) {
  const isa::Cycles& cost = target.tuning.cycles;
  const Index live = columns.outputs_under_way();
  // It holds a step's weights for each set of sums that it has fewer than a tile.
  const Index unheld_steps = std::max<Index>(format.steps() - (widest_tile(format, target, output) + 1 - live), 0);
  const Index constant_columns = walk.margins_are_padding ? walk.before + walk.after : 0;
  const double halo = real(format.taps - columns.stride - constant_columns) / real(columns.longest_strand());
  double cycles = product_cycles(format, target, real(live)) + cost.output +
                  weight_load_cycles(format, target, hides_weights(format, target) ? 0 : unheld_steps);
  for (const Sweep& sweep : format.sweeps) {
    const double operations = order.pass_vectors > 0 ? operations_in_pass(format, sweep, order.pass_vectors)
                                                     : operations_per_column(format, sweep, target);
    const Index per_output = columns.stride / std::gcd<Index>(columns.stride, sweep.columns);
    cycles += real(sweep.count) * operations * cost.shuffle * (real(per_output) + halo) / walk.shifts_of(sweep);
  }
  if (format.cells == Cells::interleaved && format.rows() == 1) cycles -= target.tuning.depthwise.single_row_saving;
  return cycles;
}

/// The weights of a vector that find no register beside the sums.
double unheld_weights(const Format& format, const CompactAxis& columns, const LineOrder& order,
                      const isa::Target& target) {
  const int vectors = order.pass_vectors > 0 ? order.pass_vectors : format.band_vectors;
  const double room = real(target.registers - pass_registers - 1) / vectors - real(order.sets_of_sums(columns));
  const Index weights = format.steps() + (order.turn_outputs - 1) * format.sweeps[1].steps;
  return std::max(real(weights) - std::max(room, 0.0), 0.0);
}

/// Passes park their sums, and may find that the source has left L1.
double pass_cycles(const Format& format, const Filter& filter, const CompactAxis& columns, int vectors,
                   const isa::Target& target) {
  const isa::DepthwiseTuning& tuning = target.tuning.depthwise;
  const Index crowding = strand_crowding(columns.window, filter);
  const Index pixels = format.rows() * columns.stride;
  const bool leaves_l1 =
      crowding > Index{cache_line} && columns.longest_strand() > target.of_l1(tuning.safe_l1_share) / crowding / pixels;
  const Index reloads = leaves_l1 ? pixels * (format.band_vectors / vectors - 1) : 0;
  return tuning.parking_cycles + real(reloads) * tuning.reload_cycles / format.band_vectors;
}

/// The dot steps that are written out, for each vector of a band.
Index code_steps(const Format& format, const Filter& filter, const CompactAxis& columns, const LineOrder& order,
                 const isa::Target& target) {
  const Index sets = order.sets_of_sums(columns);
  // Each further output of a turn is also written out in both loops.
  const Index steps = (sets + 2 * (order.turn_outputs - 1)) * format.steps();
  // Short lines spend their time in the ends, of which the passes of the last band have their own.
  const bool counts_tail = order.pass_vectors > 0 && columns.longest_strand() < 2 * columns.outputs_under_way();
  const Index tail_vectors =
      counts_tail ? ceil_div(format.tail_of(filter.outputs()) % format.band_channels, target.lanes()) : 0;
  return steps + steps * tail_vectors / format.band_vectors;
}

/// Whether there is room for its sums and its code.
bool can_roll(const Format& format, const Filter& filter, const CompactAxis& columns, const LineOrder& order,
              const isa::Target& target, const OutputSpec& output) {
  const isa::DepthwiseTuning& tuning = target.tuning.depthwise;
  const Index sets = order.sets_of_sums(columns);
  if (code_steps(format, filter, columns, order, target) > tuning.most_rolled_steps) return false;
  // A line that is cut has stretches of odd and even length. One that nearly fills L1 gains nothing.
  const double safe_stretch = real(longest_stretch(format, filter, columns, order, target)) * tuning.safe_l1_share;
  if (order.turn_outputs > 1 && real(columns.longest_strand()) > safe_stretch) return false;
  if (order.pass_vectors == 0) {
    // One more set is not worth making the cells in halves.
    return sets <=
           (order.turn_outputs > 1 ? widest_tile(format, target, output) : pixels_beside(0, format, target, output));
  }
  // Each pass over a narrow band would reorder its loads again. A single row has too few products to hide the memory
  // behind, once loads and stores come in separate loops.
  return format.cells == Cells::interleaved && format.band_channels == target.vector_bytes && format.rows() > 1 &&
         sets * order.pass_vectors + pass_registers <= target.registers;
}

}  // namespace

double operations_per_column(const Format& format, const Sweep& sweep, const isa::Target& target) {
  const int pixels = sweep.rows * sweep.columns;
  const int depth = dot_depth(format.operands);
  // A band of under four vectors reorders each load.
  const int loads = format.band_vectors < 4 ? 2 * pixels : pixels;
  if (format.cells == Cells::interleaved) return real(loads + depth + 4) / format.band_vectors;
  // Their loads mostly hide behind the products, unless they are widened.
  if (format.cells == Cells::broadcast) {
    return format.channel_steps() * (format.operands == Operands::words ? 2.5 : 0.5) / format.band_vectors;
  }
  if (format.cells == Cells::repeated) {
    // In a tail, no two vectors share a load or a shuffle.
    return is_tail(format, target) ? 1 + format.channel_steps()
                                   : real(1 + isa::segment_bytes / depth) / format.band_vectors;
  }
  return pixels * (2 * format.sources_per_vector(target) + format.channel_steps()) + pixels - 1;
}

double weight_load_cycles(const Format& format, const isa::Target& target, Index steps) {
  return format.channel_steps() > 1 ? real(steps) * target.tuning.depthwise.weight_load_cycles : 0;
}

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
  const bool is_crowded = strand_crowding(axis, filter) == Index{page_bytes};
  if (is_crowded && filter.window.taps() <= tuning.most_taps_without_strands) return {axis, CompactAxis::no_strands};
  if (format.rows() > 1) return {axis, tuning.least_tile_pixels};
  const Index wanted = std::min<Index>(widest_tile(format, target, output), format.taps);
  return {axis, std::clamp<Index>(wanted, tuning.least_tile_pixels, tuning.ample_strand)};
}

Index longest_stretch(const Format& format, const Filter& filter, const CompactAxis& columns, const LineOrder& order,
                      const isa::Target& target) {
  const isa::DepthwiseTuning& tuning = target.tuning.depthwise;
  const Index pixel_bytes = std::min<Index>(filter.inputs() + entry_bytes, cache_line);
  const Index bytes = format.rows() * columns.stride * pixel_bytes + order.parked_bytes(format, target);
  if (order.schedule == Schedule::tiles) return target.of_l1(tuning.l1_share) / bytes;
  return std::min(target.of_l1(tuning.rolling_l1_share) / bytes, tuning.most_rolled_columns);
}

LineCost::LineCost(const Format& format, const Filter& filter, const CompactAxis& columns, const isa::Target& target,
                   const OutputSpec& output, bool is_striped)
    : cycles(tile_cycles(format, columns, target, output)) {
  const double plainly_unheld = unheld_weights(format, columns, {.schedule = Schedule::rolling}, target);
  // Stripes are of odd and even height, and the code for two outputs serves only one of those.
  for (int turn_outputs = 1; turn_outputs <= (is_striped ? 1 : 2); ++turn_outputs) {
    const std::optional<Walk> walk = walk_along(format, columns, turn_outputs);
    for (const int pass_vectors : {0, 2, 1}) {
      const LineOrder rolling{Schedule::rolling, pass_vectors, turn_outputs};
      if (!walk || !can_roll(format, filter, columns, rolling, target, output)) continue;
      const double own = rolling_cycles(format, columns, *walk, rolling, target, output) +
                         (unheld_weights(format, columns, rolling, target) - plainly_unheld) *
                             target.tuning.depthwise.weight_load_cycles +
                         (pass_vectors > 0 ? pass_cycles(format, filter, columns, pass_vectors, target) : 0);
      if (own >= cycles) continue;
      order = rolling;
      cycles = own;
    }
  }
}

}  // namespace qkiln::kernels::depthwise
