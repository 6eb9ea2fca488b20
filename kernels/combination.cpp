#include "kernels/combination.h"

#include <bit>
#include <cmath>

namespace qkiln::kernels {

/// The shift puts a sum's fraction in the lowest 12 bits, and moves a window around the tie to their start. Sums that
/// are too large for that saturate either way.
SumFactors SumFactors::of(float a_ratio, float b_ratio, float offset) {
  constexpr std::uint32_t one = 1U << 12;
  constexpr float fixed_point = 0x1.8p11F;
  const double largest = UINT8_MAX * (std::abs(double{a_ratio}) + std::abs(b_ratio)) + std::abs(offset);
  SumFactors factors{.a_ratio = a_ratio,
                     .b_ratio = b_ratio,
                     .offset = offset,
                     .doubt_shift = fixed_point,
                     .may_overflow = may_overflow_at(largest)};
  // A ratio of 16 bits times a byte is exact, so fusing changes nothing.
  if (((std::bit_cast<std::uint32_t>(a_ratio) | std::bit_cast<std::uint32_t>(b_ratio)) & 0xFF) == 0) {
    factors.doubt_bits = INT32_MAX;
    return factors;
  }
  // Six roundings, of at most half a unit in the last place of `largest`, lie between the estimate and the sum. The
  // shift adds one of its own.
  const double error = 6 * largest * 0x1p-24 * one + 1;
  if (error >= one / 4.0) return factors;
  const std::uint32_t reach = std::bit_ceil(static_cast<std::uint32_t>(error) + 1);
  factors.doubt_shift += 0.5F + static_cast<float>(reach) / one;
  factors.doubt_bits = one - 2 * reach;
  return factors;
}

}  // namespace qkiln::kernels
