#pragma once

// The depthwise family takes filters whose groups are so small that a vector's lanes belong to several:
//
//     dst[pixel][output] = Σ src[pixel + tap][inputs of the output's group] * weight[output][tap][input]
//
// Each lane needs source values of its own, so nothing can be broadcast. The source is staged once instead, already
// interleaved for the dot product, and each staged vector serves every tap that reads it.
//
// | Term  | Meaning |
// |-------|---------|
// | cell  | A lane's source in one dot step: neighbouring pixels of its channel, or channels of its group |
// | shift | How far into its first cell an output's window starts. The weights are packed once for each |
// | band  | Output channels that are staged together: a cache line of each pixel. It holds one or more panels |
// | box   | Output pixels that are staged together, with the halo that their windows add |
//
// With cells of two words and a filter of three taps, cells need start only at every other pixel:
//
//     cells               [x0 x1] [x2 x3] [x4 x5]
//     output 0, shift 0   [w0 w1] [w2  0]
//     output 1, shift 1   [ 0 w0] [w1 w2]
//     output 2, shift 0           [w0 w1] [w2  0]
//
// The packed weights are the panels, each as [plane][row][tap step][channel step][shift][vector]. Shuffled staging puts
// its tables before them.

#include <array>
#include <compare>
#include <numeric>

#include "isa/dot_product.h"
#include "kernels/packing.h"

namespace qkiln::kernels::depthwise {

/// How cells are made from the source.
enum class Staging {
  /// Output channel `c` reads input channel `c`. Two pixels are interleaved as bytes, which the product widens as it
  /// loads them. That halves the stores, and the cache that they take.
  pairs,
  /// Likewise with four pixels, for the dot product on bytes.
  quads,
  /// All lanes of a vector pick their bytes from the same 16 input channels, by a pattern.
  shuffled,
  /// Likewise, with 16 channels for each segment of the vector.
  shuffled_by_segment,
};

struct Format {
  Staging staging = Staging::pairs;
  isa::Operands operands = isa::Operands::words;
  /// The spatial axes from outermost to innermost. The last with more than one tap is moved innermost.
  std::array<int, 3> axes{0, 1, 2};
  /// Taps along the two outer axes, and along the inner one, which cells and tiles follow.
  Index plane_taps = 1;
  Index row_taps = 1;
  Index taps = 1;
  Index stride = 1;  ///< Along the inner axis, in staged pixels.

  int cell_pixels = 1;
  int cell_stride = 1;    ///< Pixels from one cell to the next.
  int channel_steps = 1;  ///< Dot steps that a group's input channels take.
  int band_vectors = 1;
  int panel_vectors = 1;

  auto operator<=>(const Format&) const = default;

  [[nodiscard]] bool is_shuffled() const { return staging >= Staging::shuffled; }
  /// Places in the source from which a vector's lanes pick, if they are shuffled.
  [[nodiscard]] int sources_per_vector(const isa::Target& target) const {
    return staging == Staging::shuffled_by_segment ? target.vector_bytes / isa::segment_bytes : 1;
  }

  /// The shifts are the multiples of this, below `cell_stride`.
  [[nodiscard]] int shift_unit() const { return static_cast<int>(std::gcd<Index>(cell_stride, stride)); }
  [[nodiscard]] int shifts() const { return cell_stride / shift_unit(); }
  /// Counted in units.
  [[nodiscard]] int shift_of(Index output) const {
    return static_cast<int>(output * stride % cell_stride) / shift_unit();
  }
  /// Cells that an output reads in each row of the filter.
  [[nodiscard]] Index tap_steps() const { return ceil_div(taps + cell_stride - shift_unit(), cell_pixels); }
  [[nodiscard]] Index cell_of(Index output, Index tap_step) const {
    return output * stride / cell_stride + tap_step * (cell_pixels / cell_stride);
  }
  [[nodiscard]] Index cells_for(Index outputs) const { return cell_of(outputs - 1, tap_steps() - 1) + 1; }

  /// The cells of a band at one pixel are [channel step][vector]. Pairs take half the room, and lie in fours.
  [[nodiscard]] Index cell_pitch(const isa::Target& target) const {
    return staging == Staging::pairs ? round_up(band_vectors, 4) * target.vector_bytes / 2
                                     : channel_steps * band_vectors * target.vector_bytes;
  }
  /// With more than one segment, each four vectors of pairs lie in the order 0, 2, 1, 3; see staging.cpp.
  [[nodiscard]] Index cell_offset(const isa::Target& target, int channel_step, Index vector) const {
    if (staging != Staging::pairs) return (channel_step * band_vectors + vector) * target.vector_bytes;
    constexpr std::array order{0, 2, 1, 3};
    const Index place = target.vector_bytes > isa::segment_bytes ? vector / 4 * 4 + order[vector % 4] : vector;
    return place * target.vector_bytes / 2;
  }

  /// Within a row of the filter, in units of a panel's width.
  [[nodiscard]] Index weight_index(Index tap_step, int channel_step, int shift) const {
    return (tap_step * channel_steps + channel_step) * shifts() + shift;
  }
  [[nodiscard]] Index weights_per_row() const { return weight_index(tap_steps(), 0, 0); }
};

/// Where the arrays lie in the packed weights. Each has an entry of some pitch for each vector of output channels.
struct Offsets {
  Offsets(const Format& format, const Filter& filter, const isa::Target& target);

  /// From 0: the first of the 16 input channels at each of a vector's sources, as `Index`.
  Index sources_pitch = 0;
  /// The patterns that pick from them, as [channel step][pixel of the cell].
  Index patterns = 0;
  Index patterns_pitch = 0;
  Index weights = 0;
  Index weights_pitch = 0;
  Index end = 0;
};

[[nodiscard]] Offer<Format> choose_format(const WeightReader& weights, const isa::Target& target);
[[nodiscard]] Index packed_bytes(const Format& format, const WeightReader& weights, const isa::Target& target);
void pack(const Format& format, const WeightReader& weights, const isa::Target& target, const PackingPlace& place);

/// The cost of a layer, where a row is one output pixel and a panel is a band.
[[nodiscard]] Work estimate(const Format& format, const Filter& filter, Index batch, const isa::Target& target);

/// Staged pixels from one output to the next, along an axis. Pixels that no window reads are not staged.
inline Index staged_stride(const WindowAxis& axis) {
  return std::min(axis.stride / std::gcd(axis.stride, axis.dilation), axis.kernel);
}

}  // namespace qkiln::kernels::depthwise
