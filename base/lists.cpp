#include "base/lists.h"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace qkiln {

float largest_magnitude(std::span<const float> list) {
  // Magnitudes are ordered as their bits are, and the compiler vectorizes only a maximum of integers.
  std::int32_t bits = 0;
  for (const float value : list) bits = std::max(bits, std::bit_cast<std::int32_t>(value) & INT32_MAX);
  return std::bit_cast<float>(bits);
}

}  // namespace qkiln
