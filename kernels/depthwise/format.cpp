#include "kernels/depthwise/format.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "kernels/depthwise/cost.h"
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
    // Beside paired bytes, groups of 16 can carry a slower tail only if each cell serves three taps.
    const bool takes_tail = size < isa::segment_bytes || target.dot == isa::Dot::fused ||
                            filter.window[2].kernel / filter.window[2].stride >= 3;
    const bool fills_bands =
        takes_tail ? can_be_packed(filter.outputs(), target.lanes()) : filter.outputs() % target.vector_bytes == 0;
    if (size >= 4 && isa::segment_bytes % size == 0 && fills_bands) return Cells::repeated;
  }
  return fit_in_a_segment(filter, target.lanes()) ? Cells::picked : Cells::picked_by_segment;
}

/// Few enough vectors that several pixels share each load of their weights; 0 if no such band divides a group.
int broadcast_band(const Filter& filter, const isa::Target& target) {
  // Widening a cell takes a shuffle, which a single vector does not repay.
  const int too_few = target.dot == isa::Dot::fused ? target.lanes() / 2 : target.lanes();
  for (const int vectors : {2, 3}) {
    const Index channels = std::min<Index>(filter.group_outputs, vectors * target.lanes());
    if (channels > too_few && filter.group_outputs % channels == 0) return static_cast<int>(channels);
  }
  return 0;
}

/// Each cell costs two loads, so it must serve several taps. Larger groups have so many steps that staging is cheap.
bool can_broadcast(const Filter& filter, const isa::Target& target) {
  constexpr Index most_inputs = 32;
  const WindowAxis& width = filter.window[2];
  return filter.groups > 1 && filter.group_inputs % dot_depth(Operands::bytes) == 0 &&
         filter.group_inputs <= most_inputs && broadcast_band(filter, target) > 0 && width.kernel > width.stride;
}

/// Whether a cell would mostly have more than the two inputs that words hold.
bool fills_bytes(const Filter& filter, const isa::Target& target) {
  if (filter.group_inputs > 1) return filter.group_inputs > 2;
  return filter.window.taps() > 2 &&
         Census(filter.window).share_inside >= target.tuning.depthwise.least_inside_for_bytes;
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

/// Computing some channels twice costs less than loading each pixel of a tail in pieces. For 58, in bands of 32:
///
///     band    0 ............... 31
///     tail                   26 ............... 57
int overlap_of(const Format& format, Index outputs, const isa::Target& target) {
  const auto left = static_cast<int>(outputs % format.band_channels);
  if (format.lists_sources() || outputs < format.band_channels || left == 0) return 0;
  const bool repays_fourth_vector =
      format.cells == Cells::interleaved && format.taps <= target.tuning.depthwise.most_taps_for_fourth_vector;
  if (ceil_div(left, target.lanes()) == 3 && !repays_fourth_vector) return 0;
  return static_cast<int>(std::bit_ceil<unsigned>(left)) - left;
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
  format.overlap = overlap_of(format, filter.outputs(), target);
  format.sweeps = make_sweeps(filter.window.taps() / format.taps, format.taps, format.cell_pixels());
  return format;
}

/// Lines follow the width, unless the filter does not, or they are asked to stand upright.
bool suits_lines(int axis, const WeightsView& weights) {
  const Window& window = weights.filter.window;
  if (weights.is_upright) return axis == 1;
  return axis == 2 || (window[2].kernel == 1 && window[axis].kernel > 1);
}

/// Neighbouring rows share cells, so padding along the second axis empties whole sweeps, and along the first it seldom
/// does. In a short clip, most of it lies along the depth.
Format skipping_most(const Format& format, const WeightReader& weights, const isa::Target& target) {
  const isa::DepthwiseTuning& tuning = target.tuning.depthwise;
  const Window& window = weights.filter().window;
  const bool joins_both_axes =
      format.cell_pixels() > 1 && window[format.axes[0]].kernel > 1 && window[format.axes[1]].kernel > 1;
  if (!joins_both_axes || !may_cross_rows(weights.filter(), weights.expected_batch(), target)) return format;
  Format swapped = format;
  std::swap(swapped.axes[0], swapped.axes[1]);
  const double saved = share_of_steps_taken(format, window) - share_of_steps_taken(swapped, window);
  return saved > tuning.least_saved_by_swapping ? swapped : format;
}

}  // namespace

bool may_cross_rows(const Filter& filter, Index batch, const isa::Target& target) {
  const double source_bytes = real(batch) * real(filter.window.input_pixels()) * real(filter.inputs());
  return source_bytes <= real(target.tuning.depthwise.most_crossed_bytes);
}

Range inputs_of(const Filter& filter, Index first_output, int count) {
  const Index last_output = std::min(first_output + count, filter.outputs()) - 1;
  return {first_output / filter.group_outputs * filter.group_inputs,
          (last_output / filter.group_outputs + 1) * filter.group_inputs};
}

TapPlace::TapPlace(const Format& format, const Window& window, Index tap, int shift) {
  const Index height = window[1].kernel;
  const Index width = window[2].kernel;
  const std::array<Index, 3> position{tap / width / height, tap / width % height, tap % width};
  const Index row = format.row_of(window, position[format.axes[0]], position[format.axes[1]]);
  const Index column = position[format.axes[2]] + shift;
  const Sweep& whole = format.sweeps[0];
  const Index number = format.sweep_of(row);
  const Sweep& sweep = format.shape_of(number);
  cell = number * whole.steps + column / sweep.columns;
  pixel = row % whole.rows + column % sweep.columns;
  weight_index = format.index_of(number) + format.weight_index(sweep, column / sweep.columns, shift);
  shifts = sweep.shifts;
}

CompactAxis::CompactAxis(const WindowAxis& axis, Index least_strand) : window(axis), stride(axis.kernel) {
  const Index common = std::gcd(axis.stride, axis.dilation);
  const Index strands = axis.dilation / common;
  if (axis.stride / common >= axis.kernel || (strands > 1 && axis.output / strands < least_strand)) return;
  spacing = strands;
  stride = axis.stride / common;
}

Offer<Format> choose_format(const WeightReader& weights, const isa::Target& target) {
  const Filter& filter = weights.filter();
  Offer<Format> best{.refusal = "four neighbouring outputs read over 16 inputs"};
  const bool can_shuffle = fit_in_a_segment(filter, 4);
  const bool broadcasts = can_broadcast(filter, target);
  if (!can_shuffle && !broadcasts) return best;
  // Words also hold weights less their zero points, for less than the bytes and their row sums would cost.
  const bool takes_bytes = target.dot == isa::Dot::fused && fills_bytes(filter, target) && weights.fits_in_bytes();
  const auto consider = [&](Cells cells, Operands operands, const std::array<int, 3>& axes) {
    const Format format = skipping_most(make_format(filter, cells, operands, axes, target), weights, target);
    const Index batch = weights.expected_batch();
    const Work by_lines = estimate(format, filter, batch, target);
    best.consider(format, estimate_cropped(format, filter, batch, by_lines, target).value_or(by_lines));
  };
  if (broadcasts) consider(Cells::broadcast, takes_bytes ? Operands::bytes : Operands::words, {0, 1, 2});
  if (!can_shuffle) return best;
  const Cells cells = choose_shuffled_cells(filter, target);
  // Picking four pixels for each cell can cost more than the steps that it saves.
  const bool may_prefer_words = cells >= Cells::picked && filter.group_inputs == 1;
  for (const auto& axes : {std::array{0, 1, 2}, std::array{0, 2, 1}, std::array{1, 2, 0}}) {
    if (!suits_lines(axes[2], weights.view())) continue;
    if (takes_bytes) consider(cells, Operands::bytes, axes);
    if (!takes_bytes || may_prefer_words) consider(cells, Operands::words, axes);
  }
  return best;
}

}  // namespace qkiln::kernels::depthwise
