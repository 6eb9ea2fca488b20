#pragma once

// How two 8-bit values become one, in an element-wise operation or after a convolution.

#include <cstdint>

namespace qkiln::kernels {

/// A flag for code: whether a float of up to this size, or a few roundings more, could be beyond s32.
constexpr std::int32_t may_overflow_at(double largest) { return largest < 0x1p30 ? 0 : 1; }

/// `fma(a, a_ratio, fma(b, b_ratio, offset))`.
struct SumFactors {
  float a_ratio = 1;
  float b_ratio = 1;
  float offset = 0;
  /// Without a fused instruction, an estimate that rounds four times decides, unless it lies next to a tie. It does if
  /// `estimate + doubt_shift` has none of `doubt_bits`.
  float doubt_shift = 0;
  std::uint32_t doubt_bits = 0;
  std::int32_t may_overflow = 0;

  [[nodiscard]] static SumFactors of(float a_ratio, float b_ratio, float offset);
};

/// `(a - a_zero_point) * (b - b_zero_point) * ratio + offset`.
struct ProductFactors {
  std::int32_t a_zero_point = 0;
  std::int32_t b_zero_point = 0;
  float ratio = 1;
  float offset = 0;
};

/// A zero point as the narrowing to bytes adds it.
constexpr std::uint32_t in_both_words(std::int32_t value) { return static_cast<std::uint16_t>(value) * 0x00010001U; }

/// Bounds on stored bytes, each repeated four times so that code can broadcast it.
struct ByteBounds {
  std::uint32_t min = 0;
  std::uint32_t max = 0;

  [[nodiscard]] static ByteBounds of(std::int32_t min, std::int32_t max) {
    constexpr std::uint32_t each_byte = 0x01010101;
    return {.min = static_cast<std::uint8_t>(min) * each_byte, .max = static_cast<std::uint8_t>(max) * each_byte};
  }
};

}  // namespace qkiln::kernels
