#pragma once

// How a rolling loop finds its pixels. It loads no address, since on Zen 5 scalar loads among those of 64 bytes can
// halve their rate. Even one for each output makes a 3x3x3 filter take 30% longer. So the loop adds pitches, and takes
// the padding instead where a bit says so:
//
//     address = (bit of the row, or of the column) ? padding : pixel + Σ tap * pitch, over the three axes
//
// Only the columns of the *margins* have bits. So a line has three parts. For three taps and a padding of 1:
//
//     column     pad  0 | 1  2  3  4  5 | 6  pad
//                opening  loop            closing
//
// Scalar registers are short, so one holds the whole *state*:
//
//     bits    0 ...   then ...        then ...                   25          26          27 ...
//             rows    margin before   margin after, last first   lookahead   next line   outputs that the loop has left

#include <algorithm>
#include <compare>
#include <cstdint>
#include <optional>

#include "kernels/depthwise/format.h"

namespace qkiln::kernels::depthwise {

struct Walk {
  static constexpr int flag_bits = 25;
  static constexpr std::uint32_t lookahead_bit = 1U << flag_bits;
  static constexpr std::uint32_t fetch_bit = 2 * lookahead_bit;
  static constexpr int one_output = 2 * fetch_bit;

  int rows = 1;
  int plane_taps = 1;
  /// The most columns in the padding at either end of a line.
  int before = 0;
  int after = 0;
  /// If every line has as many, their cells are constants. With a zero point of 0 those add nothing, and the state
  /// then has no bits for them.
  bool margins_are_padding = false;
  /// Two outputs in each turn of the loop share the cells of a row that pairs with itself.
  int turn_outputs = 1;
  /// Those that follow the loop: it begins none in vain, and makes no cell that reaches the margin.
  int closing_outputs = 0;

  auto operator<=>(const Walk&) const = default;

  /// Those of a sweep's that the loop uses.
  [[nodiscard]] int shifts_of(const Sweep& sweep) const { return std::min(sweep.shifts, turn_outputs); }
  [[nodiscard]] std::uint32_t row_bits() const { return (1U << rows) - 1; }
  /// For so many columns of a margin, from the line's end inwards.
  [[nodiscard]] std::uint32_t bits_before(Index columns) const { return ((1U << columns) - 1) << rows; }
  [[nodiscard]] std::uint32_t bits_after(Index columns) const { return bits_before(columns) << before; }
  [[nodiscard]] std::uint32_t margin_bits() const { return bits_before(before + after); }
};

/// Nothing if the lines cannot roll, however many vector registers there are.
[[nodiscard]] std::optional<Walk> walk_along(const Format& format, const CompactAxis& columns, int turn_outputs);

}  // namespace qkiln::kernels::depthwise
