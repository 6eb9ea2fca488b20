// Writes the weights as `Format` describes them.

#include <algorithm>
#include <cstring>

#include "kernels/depthwise/format.h"

namespace qkiln::kernels::depthwise {
namespace {

constexpr int lane_bytes = 4;

/// Where one of a channel's weights lies in a band, for one shift. Indices are in units of the band's width.
struct Place {
  Index weight = 0;
  Index index = 0;
  Index element = 0;  ///< In its lane.
  Index sum_index = 0;
  bool is_first_shift = true;
};

std::vector<Place> places_in_band(const Filter& filter, const Format& format) {
  const int depth = dot_depth(format.operands);
  std::vector<Place> places;
  for (Index tap = 0; tap < filter.window.taps(); ++tap) {
    for (int shift = 0; shift < TapPlace(format, filter.window, tap).shifts; ++shift) {
      const TapPlace place(format, filter.window, tap, shift);
      for (int input = 0; input < format.group_inputs; ++input) {
        places.push_back({.weight = tap * filter.group_inputs + input,
                          .index = place.weight_index + input / depth,
                          .element = place.pixel + input % depth,
                          .sum_index = place.sweep_index,
                          .is_first_shift = shift == 0});
      }
    }
  }
  return places;
}

void pack_patterns(const Format& format, const Filter& filter, const isa::Target& target, Range outputs,
                   std::byte* band) {
  constexpr std::byte gives_zero{0x80};
  const Index pitch = round_up(outputs.size(), target.lanes()) * lane_bytes;
  const int depth = dot_depth(format.operands);
  const int source_lanes = target.lanes() / format.sources_per_vector(target);
  std::fill(band + Format::pattern_index(0, 0) * pitch, band + format.first_sweep_index() * pitch, gives_zero);
  for (Index lane = 0; lane < outputs.size(); ++lane) {
    // The last sources are moved back, so that they read nothing beyond the pixel.
    const Index first_lane = lane / source_lanes * source_lanes;
    const Index source = std::min(inputs_of(filter, outputs.begin + first_lane, source_lanes).begin,
                                  std::max<Index>(filter.inputs() - isa::segment_bytes, 0));
    std::memcpy(band + first_lane * lane_bytes, &source, sizeof source);
    const Index first_input = inputs_of(filter, outputs.begin + lane, 1).begin - source;
    for (int input = 0; input < format.group_inputs; ++input) {
      for (int pixel = 0; pixel < format.cell_pixels(); ++pixel) {
        band[Format::pattern_index(input / depth, pixel) * pitch + lane * lane_bytes +
             (pixel + input % depth) * element_bytes(format.operands)] = static_cast<std::byte>(first_input + input);
      }
    }
  }
}

}  // namespace

PackedBlock pack(const Format& format, const WeightReader& weights, const isa::Target& target) {
  const Filter& filter = weights.filter();
  PackedBlock block(weights, ceil_div(filter.outputs(), target.lanes()) * format.band_size() * target.vector_bytes);
  std::ranges::fill(block.bytes(), std::byte{0});
  const std::size_t bytes = element_bytes(format.operands);
  const std::vector<Place> places = places_in_band(filter, format);
  WeightRows rows;
  for (Index first = 0; first < filter.outputs(); first += format.band_channels(target)) {
    const Range outputs{first, std::min(first + format.band_channels(target), filter.outputs())};
    block.read(weights, outputs, rows);
    std::byte* const band = &block.bytes()[first * lane_bytes * format.band_size()];
    const Index pitch = round_up(outputs.size(), target.lanes()) * lane_bytes;
    for (Index row = 0; row < rows.count(); ++row) {
      std::byte* const lane = band + lane_of(row, format.order_of(outputs.size(), target), target.lanes()) * lane_bytes;
      for (const Place& where : places) {
        const std::int16_t weight = rows[row][where.weight];
        // A byte is the low half of its word.
        std::byte* const element = lane + where.index * pitch + where.element * bytes;
        bytes == 1 ? std::memcpy(element, &weight, 1) : std::memcpy(element, &weight, 2);
        if (where.is_first_shift) *array_at<std::int32_t>(lane, where.sum_index * pitch) += weight;
      }
    }
    if (format.is_picked()) pack_patterns(format, filter, target, outputs, band);
  }
  return block;
}

}  // namespace qkiln::kernels::depthwise
