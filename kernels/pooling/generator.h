#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <string>

#include "isa/code.h"
#include "isa/target.h"
#include "kernels/pooling/problem.h"

namespace qkiln::kernels::pooling {

struct Loop {
  Index count = 1;
  Index pitch = 0;
};

/// Neighbouring outputs whose windows have the same taps inside the image.
struct Arguments {
  const std::byte* src = nullptr;  ///< The first such tap of the first output.
  std::byte* dst = nullptr;
  Loop pixels{};
  Index dst_pitch = 0;
  std::array<Loop, 3> taps{};

  std::int32_t tap_count = 1;
  std::int32_t initial_sum = 0;
  float multiplier = 1;              ///< For the integer average, the reciprocal of the count.
  std::uint32_t dst_zero_point = 0;  ///< As two words.

  /// For a sum of real values.
  std::int32_t src_zero_point = 0;
  float src_scale = 1;
  float divisor = 1;
  float dst_scale = 1;
  float dst_offset = 0;
};

/// Everything that changes the generated code, and nothing else. Also the cache key.
struct Spec {
  static constexpr isa::Entry<Arguments> pixels{0};

  PoolingKind kind = PoolingKind::max;
  DataType type = DataType::u8;
  Index channels = 0;

  auto operator<=>(const Spec&) const = default;
};

[[nodiscard]] isa::Assembly generate(const Spec& spec, const isa::Target& target);
[[nodiscard]] std::string name_of(const Spec& spec);

}  // namespace qkiln::kernels::pooling
