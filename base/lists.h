#pragma once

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
[[nodiscard]] float largest_magnitude(std::span<const float> list);

}  // namespace qkiln
