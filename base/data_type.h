#pragma once

#include <algorithm>
#include <cstdint>

#include "qkiln/types.h"

namespace qkiln {

constexpr bool is_byte(DataType type) { return type == DataType::u8 || type == DataType::s8; }
constexpr bool is_integer(DataType type) { return is_byte(type) || type == DataType::s16 || type == DataType::s32; }

/// The range of an integer type.
constexpr std::int32_t highest(DataType type) {
  if (is_byte(type)) return type == DataType::u8 ? UINT8_MAX : INT8_MAX;
  return type == DataType::s16 ? INT16_MAX : INT32_MAX;
}
constexpr std::int32_t lowest(DataType type) { return type == DataType::u8 ? 0 : -highest(type) - 1; }

/// A clip bound, which may lie beyond the type, as one of its values.
constexpr std::int32_t stored_bound(float bound, DataType type) {
  return static_cast<std::int32_t>(std::clamp<double>(bound, lowest(type), highest(type)));
}

}  // namespace qkiln
