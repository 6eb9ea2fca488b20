#pragma once

#include <cstddef>
#include <cstdint>
#include <ranges>
#include <string_view>
#include <type_traits>
#include <vector>

#include "qkiln/export.h"

namespace qkiln {

enum class DataType { f32, f16, bf16, s32, s16, s8, u8 };

/// Bytes per element.
[[nodiscard]] QKILN_API int size_of(DataType type);
/// The enumerator's name, as a null-terminated string that lives for ever.
[[nodiscard]] QKILN_API std::string_view to_string(DataType type);
[[nodiscard]] QKILN_API DataType parse_data_type(std::string_view name);

/// One number per axis, outermost first.
using Dims = std::vector<std::int64_t>;

/// Memory that a call reads. It converts from any contiguous range, and needs no alignment and no slack.
struct ConstBuffer {
  const void* data = nullptr;
  std::size_t bytes = 0;

  ConstBuffer() = default;
  ConstBuffer(const void* start, std::size_t size) : data(start), bytes(size) {}
  template <std::ranges::contiguous_range Range>
    requires std::is_trivially_copyable_v<std::ranges::range_value_t<Range>>
  ConstBuffer(const Range& range)
      : ConstBuffer(std::ranges::data(range), std::ranges::size(range) * sizeof(std::ranges::range_value_t<Range>)) {}
};

/// Memory that a call writes. Otherwise like `ConstBuffer`.
struct Buffer {
  void* data = nullptr;
  std::size_t bytes = 0;

  Buffer() = default;
  Buffer(void* start, std::size_t size) : data(start), bytes(size) {}
  template <std::ranges::contiguous_range Range>
    requires std::ranges::borrowed_range<Range> && std::is_trivially_copyable_v<std::ranges::range_value_t<Range>>
  Buffer(Range&& range)
      : Buffer(std::ranges::data(range), std::ranges::size(range) * sizeof(std::ranges::range_value_t<Range>)) {}

  operator ConstBuffer() const { return {data, bytes}; }
};

/// The meaning of an integer `q`: the real number `(q - zero_point) * scale`.
struct Affine {
  float scale = 1;
  std::int32_t zero_point = 0;
};

}  // namespace qkiln
