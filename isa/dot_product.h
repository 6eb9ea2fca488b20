#pragma once

#include <array>
#include <optional>

#include "isa/emitter.h"

namespace qkiln::isa {

/// What each 32-bit lane of a dot product's operands holds.
enum class Operands {
  /// Two signed words each. Always exact.
  words,
  /// Four unsigned source bytes and four signed weights. With `Dot::paired`, the products are first summed in pairs
  /// with 16-bit saturation, so each pair of weights must pass `is_safe_pair`.
  bytes,
  /// Likewise for `Dot::paired`, with any weights but -128, and with 128 taken off the source. Its signs then move to
  /// the weights, and a pair of products is at most 2 * 128 * 127.
  signed_bytes,
  /// As `bytes` for `Dot::paired`, but two steps are added in 16 bits and widened together, which saves one
  /// multiplication in four. Of the weights that meet in a word, those of each sign may add up to `safe_pair_sum`.
  doubled_bytes,
};

/// What `Operands::signed_bytes` takes off the source.
inline constexpr int byte_centre = 128;

constexpr int element_bytes(Operands operands) { return operands == Operands::words ? 2 : 1; }
/// Products per lane.
constexpr int dot_depth(Operands operands) { return 4 / element_bytes(operands); }

/// The most that two weights of one sign may add up to: 255 * 128 still fits in 16 bits.
inline constexpr int safe_pair_sum = 128;
constexpr bool is_safe_pair(int first, int second) {
  return first + second >= -safe_pair_sum && first + second <= safe_pair_sum;
}

/// What the cost model charges for one dot step.
constexpr double step_cycles(const Target& target, Operands operands) {
  const Cycles& cycles = target.tuning.cycles;
  if (operands == Operands::signed_bytes) return cycles.signed_byte_step;
  if (operands == Operands::doubled_bytes) return cycles.doubled_byte_step;
  return operands == Operands::words ? cycles.word_step : cycles.byte_step;
}

/// The dot step of every convolution, with the registers that it needs on this target.
class DotProduct {
 public:
  [[nodiscard]] static int registers(const Target& target, Operands operands) {
    if (target.dot == Dot::fused) return 0;
    if (operands == Operands::signed_bytes) return 2 + Emitter::signed_dot_registers(target);
    if (operands == Operands::doubled_bytes) return 3;
    return operands == Operands::words ? 1 : 2;
  }

  /// Whether `start` saves an addition where the sum so far is 0.
  [[nodiscard]] static bool starts_with_product(const Target& target, Operands operands) {
    return target.dot == Dot::paired && operands == Operands::words;
  }

  DotProduct(Emitter& emit, Operands operands)
      : emit_(emit),
        operands_(operands),
        own_(emit.vectors(operands == Operands::signed_bytes ? 2 : registers(emit.target(), operands))) {
    if (own_.size() > 1) emit.load(own_[1], emit.constant(std::int16_t{1}));
  }

  /// One step of each of some sums, which all take `source`. It may be overwritten.
  void accumulate_all(VectorSpan sums, Vector source, FunctionRef<Operand(int)> weights_of) const {
    const auto count = static_cast<int>(sums.size());
    if (operands_ != Operands::signed_bytes) {
      // A Zen 3 fills its ports better if the last two sums go abreast: a step of words takes 0.62 cycles, not 0.66.
      const int alone = emit_.target().dot == Dot::paired && count > 1 ? count - 2 : count;
      for (int v = 0; v < alone; ++v) accumulate(sums[v], source, weights_of(v), v + 1 == count);
      if (alone < count)
        add_products(sums.subspan(alone), std::array{own_[0], source}, source,
                     std::array{weights_of(alone), weights_of(alone + 1)});
      return;
    }
    emit_.apply(Op::bit_xor, source, emit_.constant(std::uint8_t{byte_centre}));
    const auto signs = emit_.take_signs(source);
    for (int v = 0; v < count; ++v) {
      emit_.signed_dot(own_[0], source, signs, weights_of(v));
      emit_.apply(Op::dot_i16, own_[0], own_[1]);
      emit_.apply(Op::add_i32, sums[v], own_[0]);
    }
  }

  /// Further registers that `accumulate_two` needs for so many sums.
  [[nodiscard]] static int borrowed_for_two(int sums) { return sums > 1 ? 2 : 0; }

  /// Two doubled steps of each of some sums, which all take both sources.
  void accumulate_two(VectorSpan sums, const std::array<Operand, 2>& sources,
                      FunctionRef<Operand(int step, int sum)> weights_of) const {
    const auto count = static_cast<int>(sums.size());
    const std::array values{own_[0], own_[2]};
    const Vectors borrowed = emit_.vectors(borrowed_for_two(count));
    for (const int step : {0, 1}) emit_.move(values[step], sources[step]);
    for (int v = 0; v < count; ++v) {
      const auto products = v + 1 == count ? values : std::array{borrowed[0], borrowed[1]};
      for (const int step : {0, 1}) emit_.apply(Op::dot_u8_i8, products[step], values[step], weights_of(step, v));
      emit_.apply(Op::add_i16, products[0], products[1]);
      emit_.apply(Op::dot_i16, products[0], own_[1]);
      emit_.apply(Op::add_i32, sums[v], products[0]);
    }
  }

  /// For words and plain bytes. On its last use, `source` may be overwritten, which saves a move on targets with two
  /// operands.
  void accumulate(Vector sum, Vector source, const Operand& weights, bool last_use) const {
    if (emit_.target().dot == Dot::fused) {
      emit_.fused_dot(element_bytes(operands_), sum, source, weights);
      return;
    }
    add_products(std::array{sum}, std::array{last_use ? source : own_[0]}, source, std::array{weights});
  }

  /// The sum so far is in memory, or else 0.
  void begin(Vector sum, const std::optional<Address>& initial) const {
    initial ? emit_.load(sum, *initial) : emit_.zero(sum);
  }

  /// `begin` and the first step.
  void start(Vector sum, const std::optional<Address>& initial, Vector source, const Operand& weights,
             bool last_use) const {
    if (starts_with_product(emit_.target(), operands_)) {
      emit_.apply(Op::dot_i16, sum, source, weights);
      if (initial) emit_.apply(Op::add_i32, sum, *initial);
    } else {
      begin(sum, initial);
      accumulate(sum, source, weights, last_use);
    }
  }

 private:
  /// Without a fused dot product. Each stage runs for all the sums before the next. The last of `products` may be
  /// `source`.
  void add_products(VectorSpan sums, VectorSpan products, Vector source, std::span<const Operand> weights) const {
    const Op multiply = operands_ == Operands::words ? Op::dot_i16 : Op::dot_u8_i8;
    for (std::size_t v = 0; v < sums.size(); ++v) emit_.apply(multiply, products[v], source, weights[v]);
    if (operands_ == Operands::bytes) emit_.apply_to_all(Op::dot_i16, products, own_[1]);
    for (std::size_t v = 0; v < sums.size(); ++v) emit_.apply(Op::add_i32, sums[v], products[v]);
  }

  Emitter& emit_;
  Operands operands_;
  Vectors own_;
};

}  // namespace qkiln::isa
