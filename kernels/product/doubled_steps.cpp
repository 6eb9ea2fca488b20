#include "kernels/product/doubled_steps.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <utility>
#include <vector>

#include "kernels/product/format.h"

namespace qkiln::kernels::product {
namespace {

/// The source of more steps may not stay in L1, and then a few doubled ones do not pay for a second sweep over it.
constexpr int long_list = 256;

constexpr int segment_lanes = segment_size / step_bytes;

/// A byte for each word and sign of a step whose weights fill so many segments.
template <int Segments>
struct Loads {
  static_assert(isa::safe_pair_sum == 0x80, "the top bit of a byte tells whether it is too much");

  /// Loads that fit have no weight of -128, which could not be flipped.
  [[nodiscard]] bool fit_beside(const Loads& other) const {
    Segment tops{};
#pragma GCC unroll 4
    for (int segment = 0; segment < Segments; ++segment) tops |= _mm_adds_epu8(bytes[segment], other.bytes[segment]);
    return _mm_movemask_epi8(tops) == 0;
  }

  /// Which of those in the first and last segments take half of the room. Steps that have such a bit in common do not
  /// fit.
  [[nodiscard]] std::uint32_t heavy() const {
    const auto bits = [](Segment some) { return _mm_movemask_epi8(_mm_adds_epu8(some, some)); };
    return bits(bytes.front()) | static_cast<std::uint32_t>(bits(bytes.back())) << segment_size;
  }

  std::array<Segment, Segments> bytes;
};

/// A step has two ways to read: 0 as it is, and 1 flipped between the source and its mirror.
struct Match {
  int own_way;
  int partner;
  int partners_way;
};

/// The latest steps that have no partner yet. Each has a seat, and each of its ways is an entry.
template <int Segments>
class WaitingSteps {
 public:
  using Ways = std::array<Loads<Segments>, 2>;

  explicit WaitingSteps(bool may_flip) : may_flip_(may_flip) {}

  std::optional<Match> take_partner_or_wait(int step, const Ways& own) {
    const std::uint64_t flipped = may_flip_ ? likely_entries(own[1]) : 0;
    for (std::uint64_t left = likely_entries(own[0]) | flipped << entries; left != 0; left &= left - 1) {
      const int own_way = std::countr_zero(left) / entries;
      const int entry = std::countr_zero(left) % entries;
      if (!own[own_way].fit_beside(loads_[entry])) continue;
      const int seat = entry % seats;
      taken_ &= ~(both_ways << seat);
      return Match{.own_way = own_way, .partner = steps_[seat], .partners_way = entry / seats};
    }
    const int free = std::countr_one(taken_);
    const int seat = free < seats ? free : displaced_++ % seats;
    steps_[seat] = step;
    taken_ |= (may_flip_ ? both_ways : 1U) << seat;
#pragma GCC unroll 2
    for (int way = 0; way < 2; ++way) {
      loads_[way * seats + seat] = own[way];
      heavy_[way * seats + seat] = own[way].heavy();
    }
    return std::nullopt;
  }

 private:
  /// More would find few further partners.
  static constexpr int seats = 16;
  static constexpr int entries = 2 * seats;
  static constexpr std::uint32_t both_ways = 1U | 1U << seats;

  /// A bit for each. Trying every entry in turn would take longer than finding the steps does.
  [[nodiscard]] std::uint32_t likely_entries(const Loads<Segments>& loads) const {
    const Segment own = _mm_set1_epi32(static_cast<int>(loads.heavy()));
    const auto are_apart = [&](int first) { return _mm_cmpeq_epi32(own & load_segment(&heavy_[first]), Segment{}); };
    const auto eight = [&](int first) { return _mm_packs_epi32(are_apart(first), are_apart(first + 4)); };
    const auto sixteen = [&](int first) { return _mm_movemask_epi8(_mm_packs_epi16(eight(first), eight(first + 8))); };
    const std::uint32_t apart = sixteen(0) | static_cast<std::uint32_t>(sixteen(seats)) << seats;
    return apart & taken_ & -static_cast<std::uint32_t>(loads.fit_beside({}));
  }

  bool may_flip_;
  std::uint32_t taken_ = 0;
  int displaced_ = 0;
  std::array<int, seats> steps_{};
  std::array<std::uint32_t, entries> heavy_{};
  std::array<Loads<Segments>, entries> loads_{};
};

template <int Segments>
class Doubler {
 public:
  Doubler(const SafeSteps& steps, std::span<std::byte> weights, const StepRules& rules)
      : steps_(steps), weights_(weights), mirror_offset_(static_cast<std::int32_t>(rules.mirror_offset)) {}

  [[gnu::flatten]] Index run() {
    const auto count = static_cast<int>(steps_.offsets.size());
    WaitingSteps<Segments> waiting(mirror_offset_ != 0);
    std::vector<int> places(count, -1);
    int doubled = 0;
    for (int step = 0; step < count; ++step) {
      const std::optional<Match> match = waiting.take_partner_or_wait(step, ways_of(step));
      if (!match) continue;
      places[match->partner] = doubled++;
      places[step] = doubled++;
      if (mirror_offset_ == 0) continue;
      take_way(match->partner, match->partners_way);
      take_way(step, match->own_way);
    }
    // Either way, w * x = -w * (255 - x) + 255 * w.
    const auto negated = std::bit_cast<std::array<std::uint32_t, Segments * segment_lanes>>(negated_);
    for (std::size_t lane = 0; lane < negated.size(); ++lane) steps_.sums[lane].missing -= UINT8_MAX * negated[lane];
    if (count > long_list && doubled < count / 4) return 0;

    // Single steps go back the way that the doubled ones came, and so start with source that is still in the cache.
    int next = count;
    for (int& place : places) {
      next -= place < 0 ? 1 : 0;
      place = place < 0 ? next : place;
    }
    move_to(places);
    return doubled;
  }

 private:
  enum class Meets { even, odd };

  [[nodiscard]] std::byte* weights_of(Index step, int segment) const {
    return &weights_[(step * Segments + segment) * segment_size];
  }
  /// Within a word, of the weight that meets such a byte of the source. The mirror flips the odd ones.
  [[nodiscard]] int first_bit(int step, Meets byte) const {
    return 8 * ((steps_.offsets[step] ^ static_cast<int>(byte)) & 1);
  }
  [[nodiscard]] static Segment widened(Segment words, int first_bit) {
    return _mm_srai_epi16(_mm_slli_epi16(words, 8 - first_bit), 8);
  }

  [[nodiscard]] WaitingSteps<Segments>::Ways ways_of(int step) const {
    typename WaitingSteps<Segments>::Ways ways{};
#pragma GCC unroll 4
    for (int segment = 0; segment < Segments; ++segment) {
      const auto by_sign = [&](Meets byte) {
        const Segment words = widened(load_segment(weights_of(step, segment)), first_bit(step, byte));
        return _mm_packus_epi16(words, _mm_sub_epi16(Segment{}, words));
      };
      const Segment even = by_sign(Meets::even);
      const Segment odd = by_sign(Meets::odd);
      ways[0].bytes[segment] = _mm_adds_epu8(even, odd);
      ways[1].bytes[segment] = _mm_adds_epu8(even, _mm_shuffle_epi32(odd, _MM_SHUFFLE(1, 0, 3, 2)));
    }
    return ways;
  }

  /// It has no branch, since both ways are about as likely.
  void take_way(int step, int way) {
    const int bit = first_bit(step, Meets::odd);
    const Segment mask = _mm_set1_epi16(static_cast<std::int16_t>(way * 0xFF << bit));
#pragma GCC unroll 4
    for (int segment = 0; segment < Segments; ++segment) {
      const Segment weights = _mm_sub_epi8(load_segment(weights_of(step, segment)) ^ mask, mask);
      store_segment(weights_of(step, segment), weights);
      const Segment sums = _mm_madd_epi16(widened(weights & mask, bit), _mm_set1_epi16(1));
      negated_[segment] = _mm_add_epi32(negated_[segment], sums);
    }
    std::int32_t& offset = steps_.offsets[step];
    offset += way * (offset < mirror_offset_ ? mirror_offset_ : -mirror_offset_);
  }

  /// It follows each cycle of the permutation, so it needs no copy of the panel.
  void move_to(std::span<int> places) const {
    for (int first = 0; first < std::ssize(places); ++first) {
      for (int place = places[first]; place != first; place = std::exchange(places[place], place)) {
#pragma GCC unroll 4
        for (int segment = 0; segment < Segments; ++segment) {
          const Segment displaced = load_segment(weights_of(place, segment));
          store_segment(weights_of(place, segment), load_segment(weights_of(first, segment)));
          store_segment(weights_of(first, segment), displaced);
        }
        std::swap(steps_.offsets[first], steps_.offsets[place]);
      }
    }
  }

  SafeSteps steps_;
  std::span<std::byte> weights_;
  std::int32_t mirror_offset_;
  std::array<Segment, Segments> negated_{};  ///< The sum of each lane's flipped weights, as they are now.
};

}  // namespace

Index double_steps(const SafeSteps& steps, std::span<std::byte> weights, const StepRules& rules) {
  if (rules.lanes == segment_lanes) return Doubler<1>(steps, weights, rules).run();
  if (rules.lanes == 2 * segment_lanes) return Doubler<2>(steps, weights, rules).run();
  ensure(rules.lanes == 4 * segment_lanes, "a panel of 4, 8 or 16 lanes");
  return Doubler<4>(steps, weights, rules).run();
}

}  // namespace qkiln::kernels::product
