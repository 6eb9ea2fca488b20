#include "kernels/product/safe_steps.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace qkiln::kernels::product {
namespace {

/// Lanes are searched in bands that fill a segment with words.
constexpr int band_lanes = 8;

/// One source byte's weight in each lane of a band.
using Column = std::int16_t __attribute__((vector_size(2 * band_lanes)));
using StepColumns = std::array<Column, step_bytes>;
using Totals = std::int32_t __attribute__((vector_size(4 * band_lanes)));

Segment as_segment(Column column) { return std::bit_cast<Segment>(column); }
Column as_column(Segment segment) { return std::bit_cast<Column>(segment); }
Column smaller(Column a, Column b) { return as_column(_mm_min_epi16(as_segment(a), as_segment(b))); }
Column larger(Column a, Column b) { return as_column(_mm_max_epi16(as_segment(a), as_segment(b))); }
Column within(Column weights, Column least, Column most) { return larger(smaller(weights, most), least); }
Column in_a_byte(Column weights) { return within(weights, Column{} + INT8_MIN, Column{} + INT8_MAX); }
bool is_zero(Column column) { return _mm_movemask_epi8(as_segment(column == 0)) == UINT16_MAX; }

/// All that is safe of a band's four columns, favouring the first of each pair.
struct BandStep {
  [[nodiscard, gnu::always_inline]] static BandStep of(const StepColumns& wanted) {
    const auto beside = [](Column one, Column other) {
      const Column most = Column{} + std::int16_t{isa::safe_pair_sum};
      return within(in_a_byte(other), -most - one, most - one);
    };
    const Column a = in_a_byte(wanted[0]);
    const Column c = in_a_byte(wanted[2]);
    const StepColumns taken{a, beside(a, wanted[1]), c, beside(c, wanted[3])};
    return {taken, {wanted[0] - taken[0], wanted[1] - taken[1], wanted[2] - taken[2], wanted[3] - taken[3]}};
  }

  /// The size of what remains in each column, the first in the highest word. Less is better.
  [[nodiscard, gnu::always_inline]] std::uint64_t left() const {
    const auto size_of_rest = [&](int byte) { return as_segment(larger(rest[byte], -rest[byte])); };
    const Segment late = _mm_sad_epu8(_mm_packus_epi16(size_of_rest(3), size_of_rest(2)), Segment{});
    const Segment early = _mm_sad_epu8(_mm_packus_epi16(size_of_rest(1), size_of_rest(0)), Segment{});
    return _mm_cvtsi128_si64(_mm_packs_epi32(_mm_packs_epi32(late, early), Segment{}));
  }

  StepColumns taken;  ///< As they are stored.
  StepColumns rest;
};

/// Negates the weights of odd bytes, which is its own inverse.
[[gnu::always_inline]] inline StepColumns mirrored(const StepColumns& columns, Index start) {
  const Column sign = as_column(_mm_set1_epi16(start % 2 == 0 ? 1 : -1));
  return {columns[0] * sign, columns[1] * -sign, columns[2] * sign, columns[3] * -sign};
}

/// [lane][4], for a band or half of one.
void store_weights(const StepColumns& columns, int lanes, std::byte* stored) {
  const Segment evens = _mm_packs_epi16(as_segment(columns[0]), as_segment(columns[2]));
  const Segment odds = _mm_packs_epi16(as_segment(columns[1]), as_segment(columns[3]));
  const Segment firsts = _mm_unpacklo_epi8(evens, odds);
  const Segment seconds = _mm_unpackhi_epi8(evens, odds);
  store_segment(stored, _mm_unpacklo_epi16(firsts, seconds));
  if (lanes >= band_lanes) store_segment(stored + segment_size, _mm_unpackhi_epi16(firsts, seconds));
}

template <int Bands>
[[gnu::always_inline]] inline void for_each_band(const auto& body) {
  body(0);
  if constexpr (Bands > 1) body(1);
}

/// A step in all bands. `wanted(band)` gives what remains of the four columns from `start` on.
template <int Bands>
struct Step {
  [[nodiscard, gnu::always_inline]] static Step best_at(Index start, const auto& wanted, bool has_mirror) {
    const Step plain = made_of(start, [&](int band) { return BandStep::of(wanted(band)); });
    if (!has_mirror || plain.left == 0) return plain;
    Step other = made_of(start, [&](int band) {
      const BandStep step = BandStep::of(mirrored(wanted(band), start));
      return BandStep{step.taken, mirrored(step.rest, start)};
    });
    other.is_mirrored = true;
    return other.left < plain.left ? other : plain;
  }

  [[nodiscard, gnu::always_inline]] static Step made_of(Index start, const auto& band_step) {
    Step step{.start = start};
    for_each_band<Bands>([&](int band) {
      step.bands[band] = band_step(band);
      step.left += step.bands[band].left();
    });
    return step;
  }

  [[gnu::always_inline]] void store(int lanes, std::byte* stored) const {
    for_each_band<Bands>([&](int band) {
      store_weights(bands[band].taken, lanes - band * band_lanes, stored + band * band_lanes * step_bytes);
    });
  }

  /// Those that meet odd bytes of the source.
  [[gnu::always_inline]] void add_odd_weights(std::array<Totals, Bands>& totals) const {
    for_each_band<Bands>([&](int band) {
      const StepColumns& taken = bands[band].taken;
      totals[band] += __builtin_convertvector(start % 2 == 0 ? taken[1] + taken[3] : taken[0] + taken[2], Totals);
    });
  }

  /// The columns before the first of which something remains.
  [[nodiscard]] int finished() const { return std::countl_zero(left) / 16; }

  std::array<BandStep, Bands> bands{};
  Index start = 0;
  std::uint64_t left = 0;
  bool is_mirrored = false;
};

/// Takes up to a band of channels less their zero points, and adds them to their sums.
template <Index MostDepth>
void read_band(const WeightMatrix& weights, std::int16_t* columns, std::span<ChannelSum> sums) {
  std::array<std::uint8_t, MostDepth * band_lanes> transposed{};
  const bool is_in_place = weights.output_pitch == 1 && weights.outputs == band_lanes;
  if (!is_in_place && weights.depth_pitch == 1) {
    transpose(weights.data, weights.output_pitch, weights.outputs, weights.depth, transposed.data(), band_lanes);
  } else if (!is_in_place) {
    for (Index k = 0; k < weights.depth; ++k)
      std::copy_n(weights.at(0, k), weights.outputs, &transposed[k * band_lanes]);
  }
  const std::uint8_t* bytes = is_in_place ? weights.data : transposed.data();
  const Index pitch = is_in_place ? weights.depth_pitch : band_lanes;

  Column zero_points{};
  Column is_channel{};
  for (Index lane = 0; lane < weights.outputs; ++lane) {
    zero_points[lane] = static_cast<std::int16_t>(weights.unsigned_zero_point(lane));
    is_channel[lane] = -1;
  }
  const auto sign_bit = static_cast<std::int16_t>(weights.sign_bit());
  Column sum{};
  for (Index left = weights.depth; left > 0; --left, bytes += pitch, columns += band_lanes) {
    const Column stored = as_column(_mm_unpacklo_epi8(_mm_loadu_si64(bytes), Segment{}));
    const Column column = ((stored ^ sign_bit) - zero_points) & is_channel;
    store_segment(columns, as_segment(column));
    sum += column;
  }
  for (Index lane = 0; lane < weights.outputs; ++lane) sums[lane].weights += sum[lane];
}

}  // namespace

std::int16_t* SafeStepFinder::place(Index band, Index k) {
  return &columns_[(band * ring + (k & (ring - 1))) * band_lanes];
}

[[gnu::noinline]] void SafeStepFinder::read_stretch(const WeightStream& weights, Index first) {
  const WeightMatrix some = weights.stretch({first, std::min(first + stretch, weights.depth)});
  for (Index lane = 0; lane < weights.outputs; lane += band_lanes) {
    read_band<stretch>(some.block({lane, std::min(lane + band_lanes, weights.outputs)}, {0, some.depth}),
                       place(lane / band_lanes, first), std::span(sums_).subspan(lane));
  }
}

template <int Bands>
[[gnu::flatten]] Index SafeStepFinder::search(const WeightStream& weights, StepRules rules, std::span<std::byte> room) {
  const Index depth = std::max<Index>(weights.depth / rules.runs, step_bytes);
  const Index fitting_steps = std::ssize(room) / rules.lanes / step_bytes;
  // Columns count from the start of the run.
  Index run = 0;
  Index run_offset = 0;
  const auto place_of = [&](int band, Index k) { return place(band, run * depth + k); };
  const auto column = [&](int band, Index k) { return as_column(load_segment(place_of(band, k))); };
  std::array<Totals, Bands> flipped{};
  Index count = 0;
  for (Index next = 0, unread = 0;;) {
    if (next == depth) {
      if (++run == rules.runs) break;
      next = 0;
      run_offset = rules.layout.offset_of(run, rules.runs);
    }
    if (unread < run * depth + std::min(next + step_bytes, depth))
      read_stretch(weights, std::exchange(unread, unread + stretch));
    if (is_zero(column(0, next) | column(Bands - 1, next)) && count > 0) {
      ++next;
      continue;
    }
    const auto step_at = [&](Index start) {
      const auto wanted = [&](int band) {
        const auto unless_done = [&](Index k) { return k < next ? Column{} : column(band, k); };
        return StepColumns{unless_done(start), unless_done(start + 1), unless_done(start + 2), column(band, start + 3)};
      };
      return Step<Bands>::best_at(start, wanted, rules.mirror_offset != 0);
    };
    Step<Bands> step = step_at(std::min(next, depth - step_bytes));
    // An unsafe first pair would cost three bytes of the step, and starting earlier costs one.
    if (step.finished() == 1 && step.start == next && next > 0) step = step_at(next - 1);
    if (count < fitting_steps) step.store(rules.lanes, &room[count * rules.lanes * step_bytes]);
    if (step.is_mirrored) step.add_odd_weights(flipped);
    if (count == std::ssize(offsets_)) offsets_.resize(count + depth / 2);
    offsets_[count++] =
        static_cast<std::int32_t>(run_offset + step.start + (step.is_mirrored ? rules.mirror_offset : 0));
    next = step.start + step.finished();
    if (step.left == 0) continue;
    for_each_band<Bands>([&](int band) {
#pragma GCC unroll 4
      for (int byte = 0; byte < step_bytes; ++byte)
        store_segment(place_of(band, step.start + byte), as_segment(step.bands[band].rest[byte]));
    });
  }
  // w * x = -w * (255 - x) + 255 * w.
  for (int lane = 0; lane < rules.lanes; ++lane)
    sums_[lane].missing = -UINT8_MAX * static_cast<std::uint32_t>(flipped[lane / band_lanes][lane % band_lanes]);
  return count;
}

SafeSteps SafeStepFinder::find(const WeightStream& weights, const StepRules& rules, std::span<std::byte> room) {
  const int lanes = rules.lanes;
  ensure(lanes <= most_lanes, "a narrow panel");
  const Index bands = ceil_div(lanes, band_lanes);
  ensure(rules.runs == 1 || weights.depth >= rules.runs * step_bytes, "runs that each fill a step");
  if (weights.depth < step_bytes || weights.outputs <= (bands - 1) * band_lanes) columns_ = {};
  sums_ = {};
  const Index count = bands == 1 ? search<1>(weights, rules, room) : search<2>(weights, rules, room);
  return {std::span(offsets_).first(count), std::span(sums_).first(lanes)};
}

}  // namespace qkiln::kernels::product
