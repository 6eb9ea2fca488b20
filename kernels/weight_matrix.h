#pragma once

// The caller's bytes as a matrix, and the transposes that packing is made of. They are written for SSE2, which every
// x86-64 processor has: generating them would take longer than packing most layers does.

#include <emmintrin.h>

#include <array>
#include <cstdint>
#include <functional>
#include <span>

#include "base/kernel.h"
#include "base/lists.h"

namespace qkiln::kernels {

/// The weights of some output channels as they were given, in the order [tap][input channel]. One of the two pitches is
/// 1.
struct WeightMatrix {
  const std::uint8_t* data = nullptr;
  DataType type = DataType::s8;
  Index outputs = 0;
  Index depth = 0;
  Index output_pitch = 0;
  Index depth_pitch = 1;
  std::span<const std::int32_t> zero_points{};

  /// Flipping this bit makes a weight unsigned.
  [[nodiscard]] int sign_bit() const { return type == DataType::s8 ? 0x80 : 0; }
  /// That of the unsigned weights.
  [[nodiscard]] int unsigned_zero_point(Index output) const { return for_channel(zero_points, output) + sign_bit(); }
  [[nodiscard]] const std::uint8_t* at(Index output, Index weight) const {
    return data + output * output_pitch + weight * depth_pitch;
  }
  [[nodiscard]] WeightMatrix block(Range some_outputs, Range some_weights) const {
    WeightMatrix part = *this;
    part.data = at(some_outputs.begin, some_weights.begin);
    part.outputs = some_outputs.size();
    part.depth = some_weights.size();
    if (zero_points.size() > 1) part.zero_points = zero_points.subspan(some_outputs.begin, part.outputs);
    return part;
  }
};

/// A matrix that need never exist as a whole: a packer asks for one stretch of its depth after another.
struct WeightStream {
  /// No packer asks for more at once.
  static constexpr Index longest_stretch = 256;

  /// It refers to the matrix.
  [[nodiscard]] static WeightStream of(const WeightMatrix& matrix) {
    return {matrix.outputs, matrix.depth, [&matrix](Range some) { return matrix.block({0, matrix.outputs}, some); }};
  }

  Index outputs = 0;
  Index depth = 0;
  std::function<WeightMatrix(Range)> stretch{};  ///< The result holds until the next call.
};

/// Sixteen bytes. The intrinsics' own type cannot be a template's argument.
using Segment = long long __attribute__((vector_size(16)));
inline constexpr int segment_size = sizeof(Segment);

[[nodiscard]] inline Segment load_segment(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}
inline void store_segment(void* to, Segment value) { _mm_storeu_si128(static_cast<__m128i*>(to), value); }

/// Takes `Count` rows of bytes to their columns, one after another. Each round shuffles the rows as a deck of cards,
/// which moves one bit of the row's number into the position.
template <std::size_t Count>
[[nodiscard, gnu::always_inline]] inline std::array<Segment, Count> interleave_bytes(std::array<Segment, Count> rows) {
#pragma GCC unroll 4
  for (std::size_t round = 1; round < Count; round *= 2) {
    const std::array<Segment, Count> before = rows;
#pragma GCC unroll 8
    for (std::size_t row = 0; row < Count / 2; ++row) {
      rows[2 * row] = _mm_unpacklo_epi8(before[row], before[row + Count / 2]);
      rows[2 * row + 1] = _mm_unpackhi_epi8(before[row], before[row + Count / 2]);
    }
  }
  return rows;
}

/// `to[column * to_pitch + row] = from[row * from_pitch + column]`. It reads nothing beyond the last row.
void transpose(const std::uint8_t* from, Index from_pitch, Index rows, Index columns, std::uint8_t* to, Index to_pitch);

}  // namespace qkiln::kernels
