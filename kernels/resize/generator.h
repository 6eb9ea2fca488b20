#pragma once

// Resizing one row of outputs. Neighbours that read the same two input columns are a span. The code blends the input
// rows and rescales once for each span, which leaves one multiplication and one addition for each output:
//
//     rows       a0      a1      a2          blend(a, b, w) = a + (b - a) * w
//                b0      b1      b2
//     columns    c0      c1      c2          c = (blend(a, b, row weight) - zero point) * ratio
//     outputs    | o o o | o o o |           o = blend(c0, c1, its weight), in the first span
//
// The nearest modes load one pixel for each span, and store it for each output.

#include <array>
#include <compare>
#include <string>

#include "isa/code.h"
#include "isa/target.h"

namespace qkiln::kernels::resize {

struct Span {
  Index first = 0;  ///< The columns, in bytes from the start of a row.
  Index second = 0;
  Index outputs = 0;
};

struct Arguments {
  std::array<const std::byte*, 4> rows{};  ///< [first or second plane][first or second row], or just the two rows.
  std::byte* dst = nullptr;
  Index dst_pitch = 0;
  const Span* spans = nullptr;
  Index span_count = 0;
  const float* weights = nullptr;  ///< One for each output.
  float row_weight = 0;
  float plane_weight = 0;
  float src_zero_point = 0;
  float ratio = 1;
  std::uint32_t dst_zero_point = 0;  ///< As two words.
};

/// Everything that changes the generated code, and nothing else. Also the cache key.
struct Spec {
  static constexpr isa::Entry<Arguments> row{0};

  bool is_linear = false;
  int rows = 1;  ///< That are blended: 1, 2 or 4.
  DataType type = DataType::u8;
  Index channels = 0;

  auto operator<=>(const Spec&) const = default;
};

[[nodiscard]] isa::Assembly generate(const Spec& spec, const isa::Target& target);
[[nodiscard]] std::string name_of(const Spec& spec);

}  // namespace qkiln::kernels::resize
