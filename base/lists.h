#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>

#include "base/arithmetic.h"

namespace qkiln {

/// The value for a channel, from a list that has none, one for all, or one for each.
template <class Value>
Value for_channel(std::span<const Value> values, Index channel, Value if_none = {}) {
  if (values.empty()) return if_none;
  return values[values.size() == 1 ? 0 : channel];
}

/// NaN if the list has one.
inline float largest_magnitude(std::span<const float> list) {
  // Magnitudes are ordered as their bits are, and the compiler vectorizes only a maximum of integers.
  std::int32_t bits = 0;
  for (const float value : list) bits = std::max(bits, std::bit_cast<std::int32_t>(value) & INT32_MAX);
  return std::bit_cast<float>(bits);
}

}  // namespace qkiln
