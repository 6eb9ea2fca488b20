#include "kernels/depthwise/weights.h"

#include <algorithm>

namespace qkiln::kernels::depthwise {
namespace {

using isa::Operands;

constexpr int lane_bytes = 4;

/// The input channels that a vector of outputs reads.
Range inputs_of(const Filter& filter, Index first_output, int lanes) {
  const Index last_output = std::min(first_output + lanes, filter.outputs()) - 1;
  return {first_output / filter.group_outputs * filter.group_inputs,
          (last_output / filter.group_outputs + 1) * filter.group_inputs};
}

Layout choose_layout(const WeightMatrix& matrix, const std::array<int, 3>& axes, const isa::Target& target) {
  const Filter& filter = matrix.filter();
  const WindowAxis& inner = filter.window[axes[2]];
  const bool shuffled = filter.group_inputs > 1 || filter.group_outputs > 1;
  // Words also hold weights less their zero points, for less than the bytes and their window sums would cost.
  const bool fills_bytes = shuffled ? filter.group_inputs > 2 : inner.kernel > 2;
  const Operands operands =
      target.fused_dot && fills_bytes && matrix.fits_in_bytes() ? Operands::bytes : Operands::words;
  // A block takes a cache line of each pixel, so that no line is fetched twice.
  const auto vectors = static_cast<int>(
      std::min<Index>(ceil_div(filter.outputs(), target.lanes()), shuffled ? 4 : cache_line / target.lanes()));
  Layout layout{.operands = operands,
                .plane_taps = filter.window[axes[0]].kernel,
                .row_taps = filter.window[axes[1]].kernel,
                .taps = inner.kernel,
                .stride = staged_stride(inner.kernel, inner.stride, inner.dilation),
                .cell_pixels = filter.group_inputs == 1 ? dot_depth(operands) : 1,
                .channel_steps = static_cast<int>(ceil_div(filter.group_inputs, dot_depth(operands))),
                .shuffled = shuffled,
                .block_vectors = vectors,
                .panel_vectors = std::min<int>(vectors, target.registers / 8)};
  // Stage as few cells as possible without adding a step.
  layout.cell_step = layout.cell_pixels;
  while (layout.tap_steps() > ceil_div(layout.taps, layout.cell_pixels)) layout.cell_step /= 2;
  return layout;
}

/// Where one weight lies in a panel, for one phase.
struct Place {
  Index vectors_before = 0;  ///< In units of the panel's width.
  int element = 0;
  Index weight = 0;  ///< In a row of the matrix.
};

std::vector<Place> places_in_panel(const Filter& filter, const std::array<int, 3>& axes, const Layout& layout) {
  const int depth = dot_depth(layout.operands);
  const Index height = filter.window[1].kernel;
  const Index width = filter.window[2].kernel;
  std::vector<Place> places;
  for (Index weight = 0; weight < filter.depth(); ++weight) {
    const Index tap = weight / filter.group_inputs;
    const auto input = static_cast<int>(weight % filter.group_inputs);
    const std::array<Index, 3> position{tap / width / height, tap / width % height, tap % width};
    const Index row = position[axes[0]] * layout.row_taps + position[axes[1]];
    for (int phase = 0; phase < layout.phases(); ++phase) {
      const Index pixel = position[axes[2]] + phase * layout.shift_unit();
      places.push_back({.vectors_before = row * layout.weights_per_row() +
                                          layout.weight_index(pixel / layout.cell_pixels, input / depth, phase),
                        .element = static_cast<int>(pixel % layout.cell_pixels) + input % depth,
                        .weight = weight});
    }
  }
  return places;
}

void make_patterns(Weights& weights, const Filter& filter, const isa::Target& target) {
  const Layout& layout = weights.layout;
  const int lanes = target.lanes();
  const int depth = dot_depth(layout.operands);
  const Index per_vector = layout.channel_steps * layout.cell_pixels * target.vector_bytes;
  constexpr std::byte gives_zero{0x80};
  weights.patterns.resize(ceil_div(filter.outputs(), lanes) * per_vector, gives_zero);
  for (Index output = 0; output < filter.outputs(); ++output) {
    if (output % lanes == 0) {
      // The last windows are moved back, so that they read nothing beyond the pixel.
      const Index last_window = std::max<Index>(filter.inputs() - isa::segment_bytes, 0);
      weights.windows.push_back(std::min(inputs_of(filter, output, lanes).begin, last_window));
    }
    std::byte* const lane = &weights.patterns[output / lanes * per_vector + output % lanes * lane_bytes];
    const Index first_input = output / filter.group_outputs * filter.group_inputs - weights.windows.back();
    for (Index input = 0; input < filter.group_inputs; ++input) {
      for (int pixel = 0; pixel < layout.cell_pixels; ++pixel) {
        const Index pattern = input / depth * layout.cell_pixels + pixel;
        lane[pattern * target.vector_bytes + (pixel + input % depth) * element_bytes(layout.operands)] =
            static_cast<std::byte>(first_input + input);
      }
    }
  }
}

}  // namespace

std::string reason_to_decline(const Filter& filter, const isa::Target& target) {
  const int lanes = target.lanes();
  if (filter.groups == 1) return "there is one group";
  // The vectors repeat after as many as a group has outputs.
  for (Index first = 0; first < std::min(filter.outputs(), filter.group_outputs * lanes); first += lanes) {
    if (inputs_of(filter, first, lanes).size() > isa::segment_bytes) return "a vector of outputs reads over 16 inputs";
  }
  // Where the dense kernels fill their lanes too, these win only by reusing what they load for neighbouring taps.
  const bool reuses_loads = filter.window[2].kernel > filter.window[2].stride;
  const bool narrow =
      filter.group_inputs <= 8 || (target.fused_dot && filter.group_outputs == lanes && filter.window[2].stride == 1);
  if (filter.group_outputs >= lanes && filter.group_inputs > 1 && !(reuses_loads && narrow))
    return "a group fills a vector";
  return {};
}

Weights::Weights(const WeightMatrix& matrix, const isa::Target& target) : sums(matrix.sums()) {
  const Filter& filter = matrix.filter();
  if (filter.window[2].kernel == 1 && filter.window[1].kernel > 1) axes = {0, 2, 1};
  if (filter.window[2].kernel == 1 && filter.window[1].kernel == 1 && filter.window[0].kernel > 1) axes = {1, 2, 0};
  layout = choose_layout(matrix, axes, target);

  const int bytes = element_bytes(layout.operands);
  const Index panel_channels = layout.panel_vectors * target.lanes();
  const Index channel_bytes = layout.plane_taps * layout.row_taps * layout.weights_per_row() * lane_bytes;
  const Index padded_outputs = round_up(filter.outputs(), target.lanes());
  const std::vector<Place> places = places_in_panel(filter, axes, layout);
  panels.resize(padded_outputs * channel_bytes);
  for (Index output = 0; output < filter.outputs(); ++output) {
    const Index first = output / panel_channels * panel_channels;
    const Index stride = std::min(panel_channels, padded_outputs - first) * lane_bytes;
    std::byte* const lane = &panels[first * channel_bytes + (output - first) * lane_bytes];
    const auto row = matrix.row(output);
    for (const Place& place : places) {
      store_weight(lane + place.vectors_before * stride + place.element * bytes, row[place.weight], bytes);
    }
  }
  if (layout.shuffled) make_patterns(*this, filter, target);
}

}  // namespace qkiln::kernels::depthwise
