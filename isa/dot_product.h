#pragma once

#include "isa/emitter.h"

namespace qkiln::isa {

/// What each 32-bit lane of a dot product's operands holds.
enum class Operands {
  /// Two signed words each. Always exact.
  words,
  /// Four unsigned source bytes and four signed weights. With `Dot::paired`, the products are first summed in pairs
  /// with 16-bit saturation, so each pair of weights must pass `is_safe_pair`.
  bytes,
};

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
  return operands == Operands::words ? target.tuning.cycles.word_step : target.tuning.cycles.byte_step;
}

/// The dot step of every convolution, with the registers that it needs on this target.
class DotProduct {
 public:
  [[nodiscard]] static int registers(const Target& target, Operands operands) {
    if (target.dot == Dot::fused) return 0;
    return operands == Operands::words ? 1 : 2;
  }

  DotProduct(Emitter& emit, Operands operands)
      : emit_(emit), operands_(operands), own_(emit.vectors(registers(emit.target(), operands))) {
    if (own_.size() == 2) emit.load(own_[1], emit.constant(std::int16_t{1}));
  }

  /// On its last use, `source` may be overwritten, which saves a move on targets with two operands.
  void accumulate(Vector sum, Vector source, const Operand& weights, bool last_use) const {
    if (emit_.target().dot == Dot::fused) {
      emit_.fused_dot(element_bytes(operands_), sum, source, weights);
      return;
    }
    const Vector products = last_use ? source : own_[0];
    emit_.apply(operands_ == Operands::words ? Op::dot_i16 : Op::dot_u8_i8, products, source, weights);
    if (operands_ == Operands::bytes) emit_.apply(Op::dot_i16, products, own_[1]);
    emit_.apply(Op::add_i32, sum, products);
  }

  /// The first step, with the sum so far in memory.
  void start(Vector sum, const Address& initial, Vector source, const Operand& weights, bool last_use) const {
    if (emit_.target().dot == Dot::paired && operands_ == Operands::words) {
      emit_.apply(Op::dot_i16, sum, source, weights);
      emit_.apply(Op::add_i32, sum, initial);
    } else {
      emit_.load(sum, initial);
      accumulate(sum, source, weights, last_use);
    }
  }

 private:
  Emitter& emit_;
  Operands operands_;
  Vectors own_;
};

}  // namespace qkiln::isa
