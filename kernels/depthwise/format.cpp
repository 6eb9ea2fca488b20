#include "kernels/depthwise/format.h"

#include <algorithm>
#include <cstring>

#include "base/aligned.h"

namespace qkiln::kernels::depthwise {
namespace {

using isa::Operands;

constexpr int lane_bytes = 4;
constexpr int segment_lanes = isa::segment_bytes / lane_bytes;

/// The input channels that some consecutive outputs read.
Range inputs_of(const Filter& filter, Index first_output, int count) {
  const Index last_output = std::min(first_output + count, filter.outputs()) - 1;
  return {first_output / filter.group_outputs * filter.group_inputs,
          (last_output / filter.group_outputs + 1) * filter.group_inputs};
}

/// Whether a shuffle can reach the inputs of each `count` outputs. They repeat after as many as a group has outputs.
bool fit_in_a_segment(const Filter& filter, int count) {
  for (Index first = 0; first < std::min(filter.outputs(), filter.group_outputs * count); first += count) {
    if (inputs_of(filter, first, count).size() > isa::segment_bytes) return false;
  }
  return true;
}

std::array<int, 3> choose_axes(const Window& window) {
  if (window[2].kernel > 1) return {0, 1, 2};
  if (window[1].kernel > 1) return {0, 2, 1};
  return window[0].kernel > 1 ? std::array{1, 2, 0} : std::array{0, 1, 2};
}

Format make_format(const WeightReader& weights, const isa::Target& target) {
  const Filter& filter = weights.filter();
  const std::array<int, 3> axes = choose_axes(filter.window);
  const WindowAxis& inner = filter.window[axes[2]];
  const bool is_shuffled = filter.group_inputs > 1 || filter.group_outputs > 1;
  // Words also hold weights less their zero points, for less than the bytes and their row sums would cost.
  const bool fills_bytes = is_shuffled ? filter.group_inputs > 2 : inner.kernel > 2;
  const Operands operands =
      target.dot == isa::Dot::fused && fills_bytes && weights.fits_in_bytes() ? Operands::bytes : Operands::words;
  Staging staging = operands == Operands::words ? Staging::pairs : Staging::quads;
  if (is_shuffled)
    staging = fit_in_a_segment(filter, target.lanes()) ? Staging::shuffled : Staging::shuffled_by_segment;
  const auto vectors = static_cast<int>(
      std::min<Index>(ceil_div(filter.outputs(), target.lanes()), is_shuffled ? 4 : cache_line / target.lanes()));
  Format format{.staging = staging,
                .operands = operands,
                .axes = axes,
                .plane_taps = filter.window[axes[0]].kernel,
                .row_taps = filter.window[axes[1]].kernel,
                .taps = inner.kernel,
                .stride = staged_stride(inner),
                .cell_pixels = filter.group_inputs == 1 ? dot_depth(operands) : 1,
                .channel_steps = static_cast<int>(ceil_div(filter.group_inputs, dot_depth(operands))),
                .band_vectors = vectors,
                .panel_vectors = std::min(vectors, target.registers / target.tuning.depthwise.registers_per_vector)};
  // Stage as few cells as possible without adding a step.
  format.cell_stride = format.cell_pixels;
  while (format.tap_steps() > ceil_div(format.taps, format.cell_pixels)) format.cell_stride /= 2;
  return format;
}

/// Where one weight lies in a panel, for one shift.
struct Place {
  Index vectors_before = 0;  ///< In units of the panel's width.
  int element = 0;           ///< In its lane.
  Index weight = 0;          ///< In a row of weights.
};

std::vector<Place> places_in_panel(const Filter& filter, const Format& format) {
  const int depth = dot_depth(format.operands);
  const Index height = filter.window[1].kernel;
  const Index width = filter.window[2].kernel;
  std::vector<Place> places;
  for (Index weight = 0; weight < filter.depth(); ++weight) {
    const Index tap = weight / filter.group_inputs;
    const auto input = static_cast<int>(weight % filter.group_inputs);
    const std::array<Index, 3> position{tap / width / height, tap / width % height, tap % width};
    const Index row = position[format.axes[0]] * format.row_taps + position[format.axes[1]];
    for (int shift = 0; shift < format.shifts(); ++shift) {
      const Index pixel = position[format.axes[2]] + shift * format.shift_unit();
      places.push_back({.vectors_before = row * format.weights_per_row() +
                                          format.weight_index(pixel / format.cell_pixels, input / depth, shift),
                        .element = static_cast<int>(pixel % format.cell_pixels) + input % depth,
                        .weight = weight});
    }
  }
  return places;
}

void pack_patterns(const Format& format, const Filter& filter, const isa::Target& target, std::span<std::byte> bytes) {
  constexpr std::byte gives_zero{0x80};
  const Offsets offsets(format, filter, target);
  const int lanes = target.lanes();
  const int depth = dot_depth(format.operands);
  const int source_lanes = lanes / format.sources_per_vector(target);
  auto* const sources = array_at<Index>(bytes.data());
  std::ranges::fill(bytes.subspan(offsets.patterns, offsets.weights - offsets.patterns), gives_zero);
  for (Index output = 0; output < filter.outputs(); ++output) {
    // The last sources are moved back, so that they read nothing beyond the pixel.
    Index& source = sources[output / source_lanes];
    source = std::min(inputs_of(filter, output / source_lanes * source_lanes, source_lanes).begin,
                      std::max<Index>(filter.inputs() - isa::segment_bytes, 0));
    std::byte* const lane =
        &bytes[offsets.patterns + output / lanes * offsets.patterns_pitch + output % lanes * lane_bytes];
    const Index first_input = output / filter.group_outputs * filter.group_inputs - source;
    for (Index input = 0; input < filter.group_inputs; ++input) {
      for (int pixel = 0; pixel < format.cell_pixels; ++pixel) {
        const Index pattern = input / depth * format.cell_pixels + pixel;
        lane[pattern * target.vector_bytes + (pixel + input % depth) * element_bytes(format.operands)] =
            static_cast<std::byte>(first_input + input);
      }
    }
  }
}

}  // namespace

Offsets::Offsets(const Format& format, const Filter& filter, const isa::Target& target)
    : weights_pitch(format.plane_taps * format.row_taps * format.weights_per_row() * target.vector_bytes) {
  const Index vectors = ceil_div(filter.outputs(), target.lanes());
  if (format.is_shuffled()) {
    sources_pitch = format.sources_per_vector(target) * Index{sizeof(Index)};
    patterns_pitch = format.channel_steps * format.cell_pixels * target.vector_bytes;
  }
  patterns = round_up(vectors * sources_pitch, cache_line);
  weights = patterns + vectors * patterns_pitch;
  end = weights + vectors * weights_pitch;
}

Work estimate(const Format& format, const Filter& filter, Index batch, const isa::Target& target) {
  const isa::Cycles& cycles = target.tuning.cycles;
  const isa::DepthwiseTuning& tuning = target.tuning.depthwise;
  const Index vectors = ceil_div(filter.outputs(), target.lanes());
  const Index bands = ceil_div(vectors, format.band_vectors);
  const double steps = real(format.plane_taps * format.row_taps * format.tap_steps() * format.channel_steps);

  double cells = real(format.stride) / format.cell_stride;
  for (const int axis : {format.axes[0], format.axes[1]}) cells *= real(staged_stride(filter.window[axis]));
  const int shuffles = format.cell_pixels * (format.channel_steps + format.sources_per_vector(target));
  const double staging = cells * cycles.move * (format.is_shuffled() ? shuffles : 1);
  const double vector = steps * step_cycles(target, format.operands) * tuning.step_overhead + staging + cycles.output;
  return {.rows = batch * filter.window.output_pixels(),
          .panels = bands,
          .cycles_each = vector * real(vectors) / real(bands),
          .cycles_per_row = pixel_traffic(filter, target),
          .cycles_per_panel = real(Offsets(format, filter, target).end) / real(bands) * cycles.cold_byte};
}

Offer<Format> choose_format(const WeightReader& weights, const isa::Target& target) {
  const Filter& filter = weights.filter();
  if (!fit_in_a_segment(filter, segment_lanes)) return {.refusal = "four neighbouring outputs read over 16 inputs"};
  const Format format = make_format(weights, target);
  return {.format = format, .cycles = estimate(format, filter, weights.expected_batch(), target).cycles()};
}

Index packed_bytes(const Format& format, const WeightReader& weights, const isa::Target& target) {
  return Offsets(format, weights.filter(), target).end;
}

void pack(const Format& format, const WeightReader& weights, const isa::Target& target, const PackingPlace& place) {
  const Filter& filter = weights.filter();
  const Offsets offsets(format, filter, target);
  const std::size_t bytes = element_bytes(format.operands);
  const Index panel_channels = format.panel_vectors * target.lanes();
  const std::vector<Place> places = places_in_panel(filter, format);
  WeightRows rows;
  for (Index first = 0; first < filter.outputs(); first += panel_channels) {
    place.read(weights, {first, std::min(first + panel_channels, filter.outputs())}, rows);
    std::byte* const panel = &place.bytes[offsets.weights + first / target.lanes() * offsets.weights_pitch];
    const Index pitch = round_up(rows.count(), target.lanes()) * lane_bytes;
    for (Index row = 0; row < rows.count(); ++row) {
      for (const Place& where : places) {
        // A byte is the low half of its word.
        std::memcpy(panel + where.vectors_before * pitch + row * lane_bytes + where.element * bytes,
                    &rows[row][where.weight], bytes);
      }
    }
  }
  if (format.is_shuffled()) pack_patterns(format, filter, target, place.bytes);
}

}  // namespace qkiln::kernels::depthwise
