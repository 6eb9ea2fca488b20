#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <string>
#include <type_traits>
#include <utility>

#include "qkiln/error.h"
#include "qkiln/types.h"

namespace qkiln {

namespace detail {

template <class Element>
[[nodiscard]] constexpr bool stores(DataType type) {
  if (std::same_as<Element, std::byte>) return true;
  switch (type) {
    case DataType::f32:
      return std::same_as<Element, float>;
    case DataType::s32:
      return std::same_as<Element, std::int32_t>;
    case DataType::s16:
      return std::same_as<Element, std::int16_t>;
    case DataType::s8:
      return std::same_as<Element, std::int8_t>;
    case DataType::u8:
      return std::same_as<Element, std::uint8_t>;
    default:
      return std::same_as<Element, std::uint16_t>;
  }
}

template <class Element>
[[nodiscard]] constexpr const char* kind_of() {
  if (std::is_floating_point_v<Element>) return "floats";
  if (std::is_signed_v<Element>) return "signed integers";
  return std::is_unsigned_v<Element> ? "unsigned integers" : "objects";
}

}  // namespace detail

/// A buffer sees only bytes, so it would take a vector of floats for s8 weights. This refuses a range whose elements
/// are not of `type`, where f16 and bf16 are `std::uint16_t`, and `std::byte` is anything. It gives a `Buffer` if the
/// range can be written, and otherwise a `ConstBuffer`.
template <std::ranges::contiguous_range Range>
[[nodiscard]] auto checked_buffer(DataType type, Range&& range) {
  using Element = std::ranges::range_value_t<Range>;
  if (!detail::stores<Element>(type)) {
    throw Error(Status::invalid_argument, "the buffer holds " + std::to_string(8 * sizeof(Element)) + "-bit " +
                                              detail::kind_of<Element>() + ", but must hold " +
                                              std::string(to_string(type)));
  }
  constexpr bool is_writable = std::ranges::borrowed_range<Range> && std::ranges::output_range<Range, Element>;
  return std::conditional_t<is_writable, Buffer, ConstBuffer>(std::forward<Range>(range));
}

}  // namespace qkiln
