#include "kernels/product/safe_steps.h"

#include <algorithm>
#include <array>

#include "kernels/product/format.h"

namespace qkiln::kernels::product {
namespace {

using Word = std::int16_t;

/// Everything here is in words, in loops of a fixed length, so that the compiler turns each into a few vector
/// operations.
template <int Lanes>
class Search {
 public:
  /// What remains of one source byte's weight in each lane.
  using Column = std::array<Word, Lanes>;

  Search(std::span<Column> columns, int lanes, Index mirror_offset, SafeSteps& steps)
      : columns_(columns), lanes_(lanes), mirror_offset_(mirror_offset), steps_(steps) {}

  void run() {
    for (Index next = 0; next < std::ssize(columns_);) {
      if (is_zero(columns_[next]) && !steps_.offsets.empty()) {
        ++next;
        continue;
      }
      const Index start = std::min(next, std::ssize(columns_) - step_bytes);
      Step step = take(start, Source::plain);
      if (mirror_offset_ != 0 && step.left != decltype(step.left){}) {
        const Step mirrored = take(start, Source::mirror);
        if (mirrored.left < step.left) step = mirrored;
      }
      append(step, start);
      // Most steps leave nothing, and then need no second look.
      if (step.left == decltype(step.left){}) next = start + step_bytes;
    }
  }

 private:
  enum class Source { plain, mirror };

  struct Step {
    Source source = Source::plain;
    std::array<Column, step_bytes> weights{};  ///< As they are stored.
    std::array<Word, step_bytes> left{};       ///< The size of what remains in each column.
  };

  static bool is_zero(const Column& column) {
    Word any = 0;
    for (const Word weight : column) any = static_cast<Word>(any | weight);
    return any == 0;
  }

  static Word limit(Word value, Word least, Word most) { return std::max(least, std::min(value, most)); }
  static Word distance(Word a, Word b) { return static_cast<Word>(std::max(a, b) - std::min(a, b)); }
  static Word sign_at(Index byte, Source source) { return source == Source::mirror && byte % 2 != 0 ? -1 : 1; }

  /// Takes all that is safe from four columns, favouring the first of each pair.
  [[nodiscard]] Step take(Index start, Source source) const {
    Step step{.source = source};
    for (int first = 0; first < step_bytes; first += 2) {
      const Word first_sign = sign_at(start + first, source);
      const Word second_sign = sign_at(start + first + 1, source);
      const Column firsts = columns_[start + first];
      const Column seconds = columns_[start + first + 1];
      Word first_left = 0;
      Word second_left = 0;
#pragma GCC unroll 1
      for (int lane = 0; lane < Lanes; ++lane) {
        const auto wanted_a = static_cast<Word>(firsts[lane] * first_sign);
        const auto wanted_b = static_cast<Word>(seconds[lane] * second_sign);
        const Word a = limit(wanted_a, INT8_MIN, INT8_MAX);
        const Word b = limit(limit(wanted_b, INT8_MIN, INT8_MAX), static_cast<Word>(-isa::safe_pair_sum - a),
                             static_cast<Word>(isa::safe_pair_sum - a));
        step.weights[first][lane] = a;
        step.weights[first + 1][lane] = b;
        first_left = static_cast<Word>(first_left + distance(wanted_a, a));
        second_left = static_cast<Word>(second_left + distance(wanted_b, b));
      }
      step.left[first] = first_left;
      step.left[first + 1] = second_left;
    }
    return step;
  }

  void append(const Step& step, Index start) {
    std::array<std::int8_t, Lanes * step_bytes> stored{};
#pragma GCC unroll 1
    for (int lane = 0; lane < Lanes; ++lane) {
      for (int byte = 0; byte < step_bytes; ++byte) {
        stored[lane * step_bytes + byte] = static_cast<std::int8_t>(step.weights[byte][lane]);
      }
    }
    steps_.offsets.push_back(static_cast<std::int32_t>(start + (step.source == Source::mirror ? mirror_offset_ : 0)));
    steps_.weights.insert(steps_.weights.end(), stored.begin(), stored.begin() + lanes_ * step_bytes);

    for (int byte = 0; byte < step_bytes; ++byte) {
      const Word sign = sign_at(start + byte, step.source);
      const Column& taken = step.weights[byte];
      Column rest = columns_[start + byte];
      for (int lane = 0; lane < Lanes; ++lane) rest[lane] = static_cast<Word>(rest[lane] - taken[lane] * sign);
      columns_[start + byte] = rest;
      // w * x = -w * (255 - x) + 255 * w.
      for (int lane = 0; sign < 0 && lane < lanes_; ++lane) steps_.sums[lane].missing -= UINT8_MAX * taken[lane];
    }
  }

  std::span<Column> columns_;
  int lanes_;
  Index mirror_offset_;
  SafeSteps& steps_;
};

/// `bytes` has `Lanes` for each weight, of which the channels' own come first.
template <int Lanes>
void search(const WeightMatrix& weights, const std::uint8_t* bytes, Index pitch, std::vector<Word>& memory, int lanes,
            Index mirror_offset, SafeSteps& steps) {
  using Column = typename Search<Lanes>::Column;
  memory.assign(std::max<Index>(weights.depth, step_bytes) * Lanes, 0);
  const std::span columns(reinterpret_cast<Column*>(memory.data()), memory.size() / Lanes);
  Column zero_points{};
  Column is_channel{};
  for (Index lane = 0; lane < weights.outputs; ++lane) {
    zero_points[lane] = static_cast<Word>(weights.unsigned_zero_point(lane));
    is_channel[lane] = -1;
  }
  const int sign_bit = weights.sign_bit();
  std::array<std::uint32_t, Lanes> sums{};
  for (Index k = 0; k < weights.depth; ++k, bytes += pitch) {
    Column column;
#pragma GCC unroll 1
    for (int lane = 0; lane < Lanes; ++lane) {
      column[lane] = static_cast<Word>(((bytes[lane] ^ sign_bit) - zero_points[lane]) & is_channel[lane]);
      sums[lane] += column[lane];
    }
    columns[k] = column;
  }
  for (int lane = 0; lane < lanes; ++lane) steps.sums[lane].weights = sums[lane];
  Search<Lanes>(columns, lanes, mirror_offset, steps).run();
}

}  // namespace

const SafeSteps& SafeStepFinder::find(const WeightMatrix& weights, int lanes, Index mirror_offset) {
  ensure(lanes <= 16, "a narrow panel");
  steps_.offsets.clear();
  steps_.weights.clear();
  steps_.sums.assign(lanes, {});
  const int width = lanes <= 8 ? 8 : 16;
  const bool is_in_place = weights.output_pitch == 1 && weights.outputs == width;
  if (!is_in_place) transposed_.resize(weights.depth * width);
  if (!is_in_place && weights.depth_pitch == 1) {
    transpose(weights.data, weights.output_pitch, weights.outputs, weights.depth, transposed_.data(), width);
  } else if (!is_in_place) {
    for (Index k = 0; k < weights.depth; ++k) std::copy_n(weights.at(0, k), weights.outputs, &transposed_[k * width]);
  }
  (width == 8 ? search<8> : search<16>)(weights, is_in_place ? weights.data : transposed_.data(),
                                        is_in_place ? weights.depth_pitch : width, columns_, lanes, mirror_offset,
                                        steps_);
  return steps_;
}

}  // namespace qkiln::kernels::product
