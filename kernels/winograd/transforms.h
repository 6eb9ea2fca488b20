#pragma once

// The matrices, each applied first along columns and then along rows.
//
//     m = 2, scale 4      B' = 1  0 -1  0            G =  2  0  0      A' = 1  1  1  0
//                              0  1  1  0                 1  1  1           0  1 -1 -1
//                              0 -1  1  0                 1 -1  1
//                              0  1  0 -1                 0  0  2
//
//     m = 4, scale 576    B' = 4  0 -5  0  1  0      G =  6  0  0      A' = 1  1  1  1  1  0
//                              0 -4 -4  1  1  0          -4 -4 -4           0  1 -1  2 -2  0
//                              0  4 -4 -1  1  0          -4  4 -4           0  1  1  4  4  0
//                              0 -2 -1  2  1  0           1  2  4           0  1 -1  8 -8  4
//                              0  2 -1 -2  1  0           1 -2  4
//                              0  4  0 -5  0  1           0  0  6

#include <array>
#include <compare>
#include <cstdint>

#include "isa/emitter.h"

namespace qkiln::kernels::winograd {

struct PatchSize {
  static constexpr int most_side = 4;
  static constexpr int most_inputs = most_side + 2;

  int side = 2;  ///< m.

  auto operator<=>(const PatchSize&) const = default;

  [[nodiscard]] int inputs() const { return side + 2; }
  [[nodiscard]] int positions() const { return inputs() * inputs(); }
  [[nodiscard]] int outputs() const { return side * side; }

  /// The scale is an odd number times 2 to this power.
  [[nodiscard]] int scale_bits() const { return side == 2 ? 2 : 6; }
  [[nodiscard]] std::uint32_t inverse_of_odd_scale() const { return side == 2 ? 1 : 0x38E38E39; }
  /// Only the second row of B' does not add up to 0. So a constant in the source shows at one position, this many
  /// times.
  [[nodiscard]] int constant_gain() const { return side == 2 ? 4 : 36; }
};

/// Multiplies three taps by G. They may be vectors.
template <int Side, class Value>
[[nodiscard, gnu::always_inline]] inline std::array<Value, Side + 2> times_g(Value a, Value b, Value c) {
  if constexpr (Side == 2) {
    return {2 * a, a + c + b, a + c - b, 2 * c};
  } else {
    return {6 * a, -4 * (a + c) - 4 * b, -4 * (a + c) + 4 * b, a + 4 * c + 2 * b, a + 4 * c - 2 * b, 6 * c};
  }
}

/// Multiplies the words in `line` by B', and hands each result to `take(number, vector)`. It overwrites the line, and
/// borrows two registers.
void emit_input_line(isa::Emitter& emit, isa::VectorSpan line, FunctionRef<void(int, isa::Vector)> take);

/// Multiplies the s32 in memory at `product(number)` by A'. It borrows two registers.
void emit_output_line(isa::Emitter& emit, FunctionRef<isa::Address(int)> product, isa::VectorSpan outputs);

}  // namespace qkiln::kernels::winograd
