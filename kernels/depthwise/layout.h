#pragma once

// Depthwise convolutions, and those with groups so small that a vector's lanes belong to several.
//
// Each lane needs source values of its own, so they are staged once, already interleaved for the dot product. A cell
// holds in each lane what one step multiplies: neighbouring pixels of the lane's channel, or else neighbouring channels
// of its group. Cells need not start at every pixel, since the weights can be shifted instead; each shift is a phase:
//
//     cells         [x0 x1] [x2 x3]
//     output 0      [w0 w1] [w2  0]
//     output 1      [ 0 w0] [w1 w2]
//
// The kernels know no dilation. The driver splits a dilated axis into the interleaved undilated problems that it is.

#include <compare>
#include <numeric>

#include "isa/dot_product.h"

namespace qkiln::kernels::depthwise {

struct Layout {
  isa::Operands operands = isa::Operands::words;
  /// Taps along the two outer axes, and along the inner one, which cells and tiles follow.
  Index plane_taps = 1;
  Index row_taps = 1;
  Index taps = 1;
  Index stride = 1;  ///< Along the inner axis, in staged pixels.

  int cell_pixels = 1;
  int cell_step = 1;      ///< Pixels from one cell to the next.
  int channel_steps = 1;  ///< Vectors in a cell for each vector of outputs.
  /// Whether lanes take their channels through shuffle patterns. If not, output channel `c` reads input channel `c`.
  bool shuffled = false;
  int block_vectors = 1;  ///< Vectors of output channels that are staged together.
  int panel_vectors = 1;  ///< And those that are computed together.

  auto operator<=>(const Layout&) const = default;

  /// Whether words are staged as bytes and widened by each load, which halves the stores and the cache that they take.
  [[nodiscard]] bool is_compact() const { return !shuffled && operands == isa::Operands::words; }

  /// The shifts are the multiples of this, below `cell_step`.
  [[nodiscard]] int shift_unit() const { return static_cast<int>(std::gcd<Index>(cell_step, stride)); }
  [[nodiscard]] int phases() const { return cell_step / shift_unit(); }
  [[nodiscard]] int phase_of(Index output) const {
    return static_cast<int>(output * stride % cell_step) / shift_unit();
  }
  /// Cells that an output reads in each row of the filter.
  [[nodiscard]] Index tap_steps() const { return ceil_div(taps + cell_step - shift_unit(), cell_pixels); }
  [[nodiscard]] Index cell_of(Index output, Index tap_step) const {
    return output * stride / cell_step + tap_step * (cell_pixels / cell_step);
  }
  [[nodiscard]] Index cells_for(Index outputs) const { return cell_of(outputs - 1, tap_steps() - 1) + 1; }

  /// A cell is [channel step][vector of the block]. Compact vectors take half the room, and lie in fours.
  [[nodiscard]] Index cell_bytes(const isa::Target& target) const {
    return is_compact() ? round_up(block_vectors, 4) * target.vector_bytes / 2
                        : channel_steps * block_vectors * target.vector_bytes;
  }
  /// Interleaving works within segments, so with more than one it leaves compact vectors in the order 0, 2, 1, 3.
  [[nodiscard]] Index offset_in_cell(const isa::Target& target, int channel_step, Index vector) const {
    if (!is_compact()) return (channel_step * block_vectors + vector) * target.vector_bytes;
    const Index place =
        target.vector_bytes > isa::segment_bytes ? vector / 4 * 4 + vector % 2 * 2 + vector % 4 / 2 : vector;
    return place * target.vector_bytes / 2;
  }
  /// A panel's weights are [plane][row][tap step][channel step][phase][vector].
  [[nodiscard]] Index weight_index(Index tap_step, int channel_step, int phase) const {
    return (tap_step * channel_steps + channel_step) * phases() + phase;
  }
  [[nodiscard]] Index weights_per_row() const { return weight_index(tap_steps(), 0, 0); }
};

/// Staged pixels from one output to the next, along an axis. Pixels that no window reads are not staged.
inline Index staged_stride(Index kernel, Index stride, Index dilation) {
  return std::min(stride / std::gcd(stride, dilation), kernel);
}

}  // namespace qkiln::kernels::depthwise
