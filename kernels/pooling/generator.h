#pragma once

// Pooling neighbouring outputs of a row, one at a time or in *tiles*. A tile takes outputs whose rows of taps lie
// inside the image. It loads and converts each pixel of a row once, for all the windows that have it:
//
//     column      0   1   2   3   4   5   6
//     output 0    x   x   x
//     output 1            x   x   x                 three taps, with a stride of 2
//     output 2                    x   x   x
//
// Each output still takes its taps in their order, on which a sum of reals depends.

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
  Loop pixels{};  ///< Or tiles.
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

struct TileShape {
  int pixels = 1;  ///< With 1, there are no tiles.
  /// With a stride of 1 and no gaps, the pixels can count as one of more channels. That fills vectors, and shares no
  /// load.
  bool is_folded = false;
  // Along the row, unless it is folded.
  int taps = 0;
  int stride = 0;

  auto operator<=>(const TileShape&) const = default;
};

/// Everything that changes the generated code, and nothing else. Also the cache key.
struct Spec {
  static constexpr isa::Entry<Arguments> pixels{0};
  static constexpr isa::Entry<Arguments> tiles{1};

  PoolingKind kind = PoolingKind::max;
  DataType type = DataType::u8;
  Index channels = 0;
  TileShape tile{};
  Index bytes_ahead = 0;  ///< If not 0, each tap fetches the source that lies so far beyond it.

  auto operator<=>(const Spec&) const = default;
};

/// The vectors of a single pixel that take their taps together. A tile has one of each of its pixels.
inline constexpr int block_vectors = 4;

/// A maximum stays in bytes.
[[nodiscard]] inline int channels_per_vector(PoolingKind kind, const isa::Target& target) {
  return kind == PoolingKind::max ? target.vector_bytes : target.lanes();
}

[[nodiscard]] isa::Assembly generate(const Spec& spec, const isa::Target& target);
[[nodiscard]] std::string name_of(const Spec& spec);

}  // namespace qkiln::kernels::pooling
