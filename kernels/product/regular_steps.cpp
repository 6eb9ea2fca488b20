// Whichever way the weights lie, a transpose turns four segments of them into *quads*, which are what a panel holds:
//
//     quad    | c0: k0..k3 | c1: k0..k3 | c2: k0..k3 | c3: k0..k3 |
//
// At the edges, quads are gathered singly. What fills no quad is written one weight at a time.

#include "kernels/product/regular_steps.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

namespace qkiln::kernels::product {
namespace {

constexpr int quad_depth = 4;

using FourSegments = std::array<Segment, 4>;

FourSegments load_four(const std::uint8_t* first, Index pitch) {
  return {load_segment(first), load_segment(first + pitch), load_segment(first + 2 * pitch),
          load_segment(first + 3 * pitch)};
}

FourSegments transpose_lanes(const FourSegments& rows) {
  const FourSegments pairs{_mm_unpacklo_epi32(rows[0], rows[1]), _mm_unpacklo_epi32(rows[2], rows[3]),
                           _mm_unpackhi_epi32(rows[0], rows[1]), _mm_unpackhi_epi32(rows[2], rows[3])};
  return {_mm_unpacklo_epi64(pairs[0], pairs[1]), _mm_unpackhi_epi64(pairs[0], pairs[1]),
          _mm_unpacklo_epi64(pairs[2], pairs[3]), _mm_unpackhi_epi64(pairs[2], pairs[3])};
}

Segment gather_quad(const WeightMatrix& run, Index channel, Index k) {
  const bool lies_along_depth = run.depth_pitch == 1;
  const Index pitch = lies_along_depth ? run.output_pitch : run.depth_pitch;
  const auto row = [&](int number) { return _mm_loadu_si32(run.at(channel, k) + number * pitch); };
  const FourSegments rows{row(0), row(1), row(2), row(3)};
  return lies_along_depth ? transpose_lanes(rows).front() : interleave_bytes(rows).front();
}

/// Stores unsigned weights less an offset for each channel, as bytes or words, and sums them.
template <isa::Operands Operands>
class RunWriter {
 public:
  RunWriter(const Format& format, Index pitch) : format_(format), pitch_(pitch) {}

  void set_offset(Index channel, int offset) {
    offsets_[channel] = static_cast<std::uint32_t>(offset) * (element == 1 ? 0x01010101 : 0x00010001);
  }
  [[nodiscard]] std::uint32_t sum(Index channel) const { return sums_[channel]; }

  /// `run` is a stretch, from weight `first` on, of the run whose steps start at `steps`.
  void write(const WeightMatrix run, Index first, std::byte* steps) {
    if (run.outputs < quad_channels) {
      write_singly(run, 0, first, steps);
      return;
    }
    const bool lies_along_depth = run.depth_pitch == 1;
    const Index channels = run.outputs - run.outputs % (lies_along_depth ? quad_channels : segment_size);
    const Index depth = run.depth - run.depth % quad_depth;
    const Index stride = lies_along_depth ? segment_size : quad_depth;
    const Segment sign_bits = _mm_set1_epi8(static_cast<char>(run.sign_bit()));
    const Index transposed_depth = depth - depth % stride;
    for (Index k = 0; k < transposed_depth; k += stride) {
      for (Index c = 0; lies_along_depth && c < channels; c += quad_channels) {
        const FourSegments quads = transpose_lanes(load_four(run.at(c, k), run.output_pitch));
#pragma GCC unroll 4
        for (int each = 0; each < 4; ++each)
          write_quad(quads[each] ^ sign_bits, c, first + k + each * quad_depth, steps);
      }
      for (Index c = 0; !lies_along_depth && c < channels; c += segment_size) {
        const FourSegments quads = interleave_bytes(load_four(run.at(c, k), run.depth_pitch));
#pragma GCC unroll 4
        for (int each = 0; each < 4; ++each)
          write_quad(quads[each] ^ sign_bits, c + each * quad_channels, first + k, steps);
      }
    }
    for (Index k = channels < run.outputs ? 0 : transposed_depth; k < depth; k += quad_depth) {
      for (Index c = k < transposed_depth ? channels : 0; c < run.outputs; c += quad_channels) {
        // The last quad moves back over channels that are already summed.
        const Index start = std::min(c, run.outputs - quad_channels);
        const Segment is_new = _mm_cmpgt_epi32(_mm_setr_epi32(1, 2, 3, 4), _mm_set1_epi32(static_cast<int>(c - start)));
        write_quad(gather_quad(run, start, k) ^ sign_bits, start, first + k, steps, is_new);
      }
    }
    write_singly(run, depth, first, steps);
  }

  /// Likewise for long steps, which take each channel's weights as they lie along the depth.
  void write_long(const WeightMatrix run, Index first, std::byte* steps) {
    const Segment sign_bits = _mm_set1_epi8(static_cast<char>(run.sign_bit()));
    const Index depth = run.depth - run.depth % segment_size;
    std::array<std::uint8_t, segment_size * WeightStream::longest_stretch> turned;  // NOLINT(*-init): written first.
    const bool lies_along_depth = run.depth_pitch == 1;
    if (!lies_along_depth) transpose(run.data, run.depth_pitch, depth, run.outputs, turned.data(), depth);
    for (Index c = 0; c < run.outputs; ++c) {
      const std::uint8_t* const row = lies_along_depth ? run.at(c, 0) : &turned[c * depth];
      const Segment offsets = _mm_set1_epi32(static_cast<int>(offsets_[c]));
      std::byte* place = steps + first * element / segment_size * pitch_ + c * segment_size;
      Segment sums{};
      for (Index k = 0; k < depth; k += segment_size, place += element * pitch_) {
        const Segment weights = load_segment(row + k) ^ sign_bits;
        sums += _mm_sad_epu8(weights, Segment{});
        store_less_offsets(weights, offsets, place);
      }
      sums_[c] += static_cast<std::uint32_t>(sums[0] + sums[1]);
    }
    write_singly(run, depth, first, steps);
  }

 private:
  static constexpr int element = isa::element_bytes(Operands);

  [[gnu::always_inline]] void write_quad(Segment quad, Index channel, Index k, std::byte* steps,
                                         Segment summed_lanes = ~Segment{}) {
    const Segment pair_sums = _mm_add_epi16(quad & _mm_set1_epi16(UINT8_MAX), _mm_srli_epi16(quad, 8));
    store_segment(&sums_[channel], _mm_add_epi32(load_segment(&sums_[channel]),
                                                 _mm_madd_epi16(pair_sums, summed_lanes & _mm_set1_epi16(1))));
    const Segment offsets = load_segment(&offsets_[channel]);
    std::byte* const place = steps + (k * element >> 2) * pitch_ + channel * step_bytes;
    if constexpr (element == 2) {
      // Each channel's first two weights go to the low half, and its last two to the high.
      constexpr int evens_first = _MM_SHUFFLE(3, 1, 2, 0);
      quad = _mm_shuffle_epi32(_mm_shufflehi_epi16(_mm_shufflelo_epi16(quad, evens_first), evens_first), evens_first);
    }
    store_less_offsets(quad, offsets, place);
  }

  /// As words, the high half goes to the next step.
  [[gnu::always_inline]] void store_less_offsets(Segment weights, Segment offsets, std::byte* place) const {
    if constexpr (element == 1) {
      store_segment(place, _mm_sub_epi8(weights, offsets));
    } else {
      store_segment(place, _mm_sub_epi16(_mm_unpacklo_epi8(weights, Segment{}), offsets));
      store_segment(place + pitch_, _mm_sub_epi16(_mm_unpackhi_epi8(weights, Segment{}), offsets));
    }
  }

  /// Every channel's weights, from the stretch's weight `from` on.
  void write_singly(const WeightMatrix run, Index from, Index first, std::byte* steps) {
    const int length = format_.step_length();
    for (Index k = from; k < run.depth; ++k) {
      // The last step is moved back, and the weights in it forward.
      const Index byte = (first + k) * element;
      const Index step = byte >> std::countr_zero<unsigned>(length);
      std::byte* const place = steps + step * pitch_ + byte - format_.step_offset(step);
      for (Index c = 0; c < run.outputs; ++c) {
        const std::uint32_t weight = *run.at(c, k) ^ run.sign_bit();
        const std::uint32_t stored = weight - offsets_[c];
        sums_[c] += weight;
        std::memcpy(place + c * length, &stored, element);
      }
    }
  }

  const Format& format_;
  Index pitch_;
  std::array<std::uint32_t, most_panel_channels> offsets_{};  ///< In each element of a lane.
  std::array<std::uint32_t, most_panel_channels> sums_{};
};

template <isa::Operands Operands>
void write_slice(const Format& format, const isa::Target& target, const WeightStream& weights, const PanelSlice& slice,
                 std::span<ChannelSum> sums) {
  ensure(slice.panel_channels <= most_panel_channels, "a narrow panel");
  const PanelBytes bytes(format, target, slice.panel_channels);
  const bool is_ragged = slice.panel_channels % target.lanes() != 0 || format.run_bytes % format.step_length() != 0;
  if (is_ragged && slice.first_channel == 0) std::fill_n(slice.panel, bytes.all, std::byte{0});

  constexpr int middle = 0x80;
  const bool is_shifted = format.arithmetic == Arithmetic::shifted;
  RunWriter<Operands> writer(format, bytes.step);
  // Any stretch tells the zero points, which stay where they are.
  const WeightMatrix some = weights.stretch({0, 1});
  for (Index c = 0; c < weights.outputs; ++c) {
    writer.set_offset(c, is_shifted ? middle : some.unsigned_zero_point(c));
    if (is_shifted) array_at<std::int32_t>(slice.panel)[slice.first_channel + c] = middle - some.unsigned_zero_point(c);
  }
  const Index run_depth = weights.depth / format.runs;
  const auto sum_of = [&](Index c, Index depth) {
    return writer.sum(c) - static_cast<std::uint32_t>(depth * some.unsigned_zero_point(c));
  };
  std::array<std::uint32_t, most_panel_channels> earlier{};
  for (Index run = 0; run < format.runs; ++run) {
    std::byte* const start = slice.panel + bytes.shifts + run * bytes.run;
    std::byte* const steps = start + slice.first_channel * format.step_length();
    for (Index first = 0; first < run_depth; first += WeightStream::longest_stretch) {
      const Index end = std::min(first + WeightStream::longest_stretch, run_depth);
      const WeightMatrix stretch = weights.stretch({run * run_depth + first, run * run_depth + end});
      format.has_long_steps() ? writer.write_long(stretch, first, steps) : writer.write(stretch, first, steps);
    }
    if (!format.sums_runs) continue;
    auto* const run_sums = array_at<std::uint32_t>(start, bytes.run - bytes.run_sums) + slice.first_channel;
    for (Index c = 0; c < weights.outputs; ++c) {
      const std::uint32_t so_far = sum_of(c, (run + 1) * run_depth);
      run_sums[c] = so_far - std::exchange(earlier[c], so_far);
    }
  }
  for (Index c = 0; !format.sums_runs && c < std::min(weights.outputs, std::ssize(sums)); ++c) {
    sums[c].weights = sum_of(c, weights.depth);
    if (format.arithmetic == Arithmetic::signed_bytes) sums[c].missing = isa::byte_centre * sums[c].weights;
  }
}

}  // namespace

PanelBytes::PanelBytes(const Format& format, const isa::Target& target, Index channels)
    : step(format.step_vectors(target, channels) * target.vector_bytes) {
  const Index lane_for_each = round_up(channels, target.lanes()) * step_bytes;
  if (format.arithmetic == Arithmetic::shifted) shifts = lane_for_each;
  if (format.sums_runs) run_sums = lane_for_each;
  run = format.steps_per_run() * step + run_sums;
  all = shifts + format.runs * run;
}

void pack_regular_slice(const Format& format, const isa::Target& target, const WeightStream& weights,
                        const PanelSlice& slice, std::span<ChannelSum> sums) {
  const auto write =
      format.operands() == isa::Operands::words ? write_slice<isa::Operands::words> : write_slice<isa::Operands::bytes>;
  write(format, target, weights, slice, sums);
}

}  // namespace qkiln::kernels::product
