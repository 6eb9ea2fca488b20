// Writes the weights as `Format` describes them, a *slice* of sixteen channels at a time.
//
// A *plane* is one byte of one weight, in each of those channels. Interleaving four planes gives the lanes of a dot
// step: the low bytes of four weights, or the low and high bytes of two.
//
//     planes    a0 a1 a2 ...    b0 b1 b2 ...    c0 c1 c2 ...    d0 d1 d2 ...
//     lanes     [a0 b0 c0 d0] [a1 b1 c1 d1] [a2 b2 c2 d2] ...

#include <algorithm>
#include <bit>
#include <cstring>

#include "kernels/depthwise/format.h"

namespace qkiln::kernels::depthwise {
namespace {

constexpr int lane_bytes = 4;
constexpr int segment_lanes = segment_size / lane_bytes;

using Plane = std::uint8_t __attribute__((vector_size(segment_size)));
/// A lane for each channel of a slice.
using SliceLanes = std::array<Segment, lane_bytes>;
using SliceSums = std::array<std::uint32_t, segment_size>;
/// Plane 0 holds zeros. After it come the weights' low bytes, and then their high ones.
using PlaneNumbers = std::array<std::int32_t, lane_bytes>;

/// For each of the format's indices.
std::vector<PlaneNumbers> planes_by_index(const Format& format, const Filter& filter) {
  const int depth = dot_depth(format.operands);
  const int bytes = element_bytes(format.operands);
  std::vector<PlaneNumbers> planes(format.band_size());
  for (Index tap = 0; tap < filter.window.taps(); ++tap) {
    for (int shift = 0, shifts = 1; shift < shifts; ++shift) {
      const TapPlace place(format, filter.window, tap, shift);
      shifts = place.shifts;
      for (int input = 0; input < format.group_inputs; ++input) {
        for (int byte = 0; byte < bytes; ++byte) {
          planes[place.weight_index + input / depth][(place.pixel + input % depth) * bytes + byte] =
              static_cast<std::int32_t>(1 + byte * filter.depth() + tap * format.group_inputs + input);
        }
      }
    }
  }
  return planes;
}

/// Adds the two words or four bytes of each lane to its sum.
[[gnu::always_inline]] inline void add_elements(const SliceLanes& lanes, isa::Operands operands, SliceLanes& sums) {
#pragma GCC unroll 4
  for (std::size_t each = 0; each < lanes.size(); ++each) {
    Segment words = lanes[each];
    if (operands == isa::Operands::bytes) {
      words = _mm_add_epi16(_mm_srai_epi16(_mm_slli_epi16(words, 8), 8), _mm_srai_epi16(words, 8));
    }
    sums[each] = _mm_add_epi32(sums[each], _mm_madd_epi16(words, _mm_set1_epi16(1)));
  }
}

/// Where a slice's lanes lie in a band.
class SlicePlace {
 public:
  SlicePlace(std::byte* band, Index band_lanes, Index first_lane, LaneOrder order, const isa::Target& target)
      : pitch_(band_lanes * lane_bytes), segments_((band_lanes - first_lane) / segment_lanes) {
    for (Index each = 0; each < std::min(segments_, std::ssize(starts_)); ++each) {
      starts_[each] = band + lane_of(first_lane + each * segment_lanes, order, target.lanes()) * lane_bytes;
    }
  }

  [[gnu::always_inline]] void store(Index index, const SliceLanes& lanes) const {
#pragma GCC unroll 4
    for (Index each = 0; each < std::ssize(lanes); ++each) {
      if (each < segments_) store_segment(starts_[each] + index * pitch_, lanes[each]);
    }
  }

 private:
  Index pitch_;
  Index segments_;  ///< That the band has left.
  std::array<std::byte*, lane_bytes> starts_{};
};

class SlicePacker {
 public:
  SlicePacker(const Format& format, Index depth, std::span<const PlaneNumbers> numbers)
      : format_(format), numbers_(numbers), planes_(1 + depth * element_bytes(format.operands)) {}

  /// Takes the zero points off. Lanes without a channel become 0.
  void read(const WeightMatrix& weights) {
    Plane* const low = &planes_[1];
    if (weights.depth_pitch == 1) {
      transpose(weights.data, weights.output_pitch, weights.outputs, weights.depth,
                reinterpret_cast<std::uint8_t*>(low), segment_size);
    } else {
      for (Index k = 0; k < weights.depth; ++k) std::memcpy(&low[k], weights.at(0, k), weights.outputs);
    }
    Plane zero_points{};
    Plane is_channel{};
    for (Index lane = 0; lane < weights.outputs; ++lane) {
      zero_points[lane] = static_cast<std::uint8_t>(weights.unsigned_zero_point(lane));
      is_channel[lane] = UINT8_MAX;
    }
    const auto sign_bit = static_cast<std::uint8_t>(weights.sign_bit());
    const bool has_high = format_.operands == isa::Operands::words;
    for (Index k = 0, depth = weights.depth; k < depth; ++k) {
      const Plane given = (low[k] ^ sign_bit) & is_channel;
      low[k] = given - zero_points;
      if (has_high) low[depth + k] = std::bit_cast<Plane>(given < zero_points);
    }
  }

  /// Returns the sum of each channel's weights.
  [[nodiscard]] SliceSums write(const SlicePlace place) const {
    SliceLanes totals{};
    for (Index sweep = 0; sweep < format_.sweep_count(); ++sweep) {
      const Index index = format_.index_of(sweep);
      const SliceLanes sweep_sums = write_steps(format_.shape_of(sweep), index, place);
      place.store(index, sweep_sums);
      for (int each = 0; each < lane_bytes; ++each) totals[each] = _mm_add_epi32(totals[each], sweep_sums[each]);
    }
    return std::bit_cast<SliceSums>(totals);
  }

 private:
  /// Returns the sums of the sweep's weights.
  [[nodiscard]] SliceLanes write_steps(const Sweep& sweep, Index sweep_index, const SlicePlace& place) const {
    const int channel_steps = format_.channel_steps();
    const auto plane = [&](std::int32_t number) { return std::bit_cast<Segment>(planes_[number]); };
    SliceLanes sums{};
    Index index = sweep_index + format_.weight_index(sweep, 0);
    for (Index step = 0; step < sweep.steps; ++step) {
      for (int within = 0; within < sweep.shifts * channel_steps; ++within, ++index) {
        const auto [a, b, c, d] = numbers_[index];
        const SliceLanes lanes = interleave_bytes(SliceLanes{plane(a), plane(b), plane(c), plane(d)});
        place.store(index, lanes);
        // The other shifts repeat the weights of the first.
        if (within < channel_steps) add_elements(lanes, format_.operands, sums);
      }
    }
    return sums;
  }

  const Format& format_;
  std::span<const PlaneNumbers> numbers_;
  std::vector<Plane> planes_;
};

void pack_group_start(const Filter& filter, Range outputs, Index lanes, std::byte* band) {
  std::fill_n(band, lanes * lane_bytes, std::byte{0});
  *array_at<Index>(band) = inputs_of(filter, outputs.begin, 1).begin;
}

void pack_patterns(const Format& format, const Filter& filter, const isa::Target& target, Range outputs,
                   std::byte* band) {
  constexpr std::byte gives_zero{0x80};
  const Index pitch = round_up(outputs.size(), target.lanes()) * lane_bytes;
  const int depth = dot_depth(format.operands);
  const int source_lanes = target.lanes() / format.sources_per_vector(target);
  std::fill_n(band, Format::pattern_index(0, 0) * pitch, std::byte{0});
  std::fill(band + Format::pattern_index(0, 0) * pitch, band + format.first_sweep_index() * pitch, gives_zero);
  Index source = 0;
  for (Index lane = 0; lane < outputs.size(); ++lane) {
    const Index group_start = inputs_of(filter, outputs.begin + lane, 1).begin;
    if (lane % source_lanes == 0) {
      // The last segments are moved back, so that they read nothing beyond the pixel.
      source = std::min(group_start, std::max<Index>(filter.inputs() - isa::segment_bytes, 0));
      std::memcpy(band + lane * lane_bytes, &source, sizeof source);
    }
    for (int input = 0; input < format.group_inputs; ++input) {
      for (int pixel = 0; pixel < format.cell_pixels(); ++pixel) {
        band[Format::pattern_index(input / depth, pixel) * pitch + lane * lane_bytes +
             (pixel + input % depth) * element_bytes(format.operands)] =
            static_cast<std::byte>(group_start - source + input);
      }
    }
  }
}

}  // namespace

PackedBlock pack(const Format& format, const WeightReader& weights, const isa::Target& target) {
  const Filter& filter = weights.filter();
  PackedBlock block(weights, format.vectors_for(filter.outputs(), target) * format.band_size() * target.vector_bytes);
  const std::vector<PlaneNumbers> numbers = planes_by_index(format, filter);
  pack_in_shares(weights, ceil_div(filter.outputs(), format.band_channels), [&](Range bands) {
    SlicePacker packer(format, filter.depth(), numbers);
    std::vector<std::uint8_t> gathered;
    for (Index number = bands.begin; number < bands.end; ++number) {
      const Range outputs = format.channels_of(number, filter.outputs());
      std::byte* const band = &block.bytes()[number * format.band_vectors * format.band_size() * target.vector_bytes];
      const Index lanes = round_up(outputs.size(), target.lanes());
      for (Index lane = 0; lane < lanes; lane += segment_size) {
        const Range slice{outputs.begin + lane, std::min(outputs.begin + lane + segment_size, outputs.end)};
        packer.read(weights.matrix(slice, {0, filter.depth()}, gathered));
        const SliceSums sums = packer.write({band, lanes, lane, format.order_of(outputs.size(), target), target});
        // Those of an overlap may be another thread's.
        for (Index channel = std::max(slice.begin, number * format.band_channels); channel < slice.end; ++channel) {
          block.sums()[channel].weights = sums[channel - slice.begin];
        }
      }
      if (format.cells == Cells::broadcast) pack_group_start(filter, outputs, lanes, band);
      if (format.is_picked()) pack_patterns(format, filter, target, outputs, band);
    }
  });
  return block;
}

}  // namespace qkiln::kernels::depthwise
