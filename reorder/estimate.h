#pragma once

#include <cstdint>

#include "isa/emitter.h"

namespace qkiln::reorder {

/// `v * (one / scale) + ((zero_point + 1/2) * one + margin)` is the stored value in fixed point, with its fraction in
/// the low word. Within the range of a byte, five roundings put it less than `margin` away from what the rounded
/// quotient gives, so the two agree unless the fraction is below `2 * margin`. Only then is the division done. NaN and
/// overflow convert to INT32_MIN, whose fraction is 0.
struct Estimate {
  static constexpr int fraction_bits = 16;
  static constexpr float one = 1 << fraction_bits;
  static constexpr std::uint32_t margin = 6;

  [[nodiscard]] static float factor(float scale) { return one / scale; }
  [[nodiscard]] static float addend(std::int32_t zero_point) {
    return (static_cast<float>(zero_point) + 0.5F) * one + margin;
  }

  /// Emits a body that runs if any lane of the estimates, which are s32, needs the division.
  static void emit_if_in_doubt(isa::Emitter& emit, const isa::Vectors& estimates, isa::Emitter::Body body) {
    const auto least = emit.vector();
    emit.move(least, estimates[0]);
    for (int index = 1; index < estimates.size(); ++index) emit.apply(isa::Op::min_u16, least, estimates[index]);
    emit.apply(isa::Op::bit_and, least, emit.constant(std::uint32_t{UINT16_MAX}));
    emit.apply(isa::Op::subtract_i32, least, emit.constant(2 * margin));
    emit.if_any_negative(least, body);
  }
};

}  // namespace qkiln::reorder
