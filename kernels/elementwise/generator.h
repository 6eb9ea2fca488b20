#pragma once

// The element-wise operations, as chains of output steps over rows of bytes:
//
//     table          load -> look up -> store
//     scale_shift    load -> multiply, add -> leak -> bound -> narrow -> store
//     add, multiply  load both -> combine -> narrow -> store
//
// The code knows neither pixels nor channels. What varies by channel arrives as an array that is as long as a row, so
// the driver can join several pixels into one row and repeat the array. That fills the lanes at any channel count:
//
//     row of 3 channels    r g b r g b r g b r g b ...
//     multipliers          R G B R G B R G B R G B ...

#include <array>
#include <compare>
#include <string>

#include "isa/byte_table.h"
#include "kernels/elementwise/problem.h"

namespace qkiln::kernels::elementwise {

/// The longest row that can have repeated values.
inline constexpr int most_repeated = 1024;

/// `scale_shift`'s values, for each element of a row.
struct alignas(64) RowValues {
  using List = std::array<float, most_repeated>;

  List multipliers;
  List addends;
  List slopes;
  /// Before the zero point is added.
  List min;
  List max;
};

struct Arguments {
  const std::byte* a = nullptr;
  const std::byte* b = nullptr;
  std::byte* dst = nullptr;
  Index rows = 0;
  Index length = 0;
  /// From the end of a row to the start of the next.
  Index a_gap = 0;
  Index b_gap = 0;
  Index dst_gap = 0;

  SumFactors sum{};
  ProductFactors product{};
  ByteBounds bounds{};
  std::int32_t may_overflow = 0;
  const isa::ByteTable* table = nullptr;

  const RowValues* row_values = nullptr;
  std::int32_t a_zero_point = 0;
  std::uint32_t dst_zero_point = 0;  ///< As two words.
  /// Whether the lists of those names are filled.
  std::int32_t has_slopes = 0;
  std::int32_t has_min_and_max = 0;
};

/// Everything that changes the generated code, and nothing else. Also the cache key.
struct Spec {
  static constexpr isa::Entry<Arguments> rows{0};

  ElementwiseKind kind = ElementwiseKind::add;
  DataType src_type = DataType::u8;
  DataType dst_type = DataType::u8;

  auto operator<=>(const Spec&) const = default;
};

[[nodiscard]] isa::Assembly generate(const Spec& spec, const isa::Target& target);
[[nodiscard]] std::string_view to_string(ElementwiseKind kind);
[[nodiscard]] std::string name_of(const Spec& spec);

}  // namespace qkiln::kernels::elementwise
