#pragma once

// The direct family is for filters with deep taps. It reads the source where it lies, and multiplies no padding:
//
//     dst[pixel][output] = Σ (source[pixel + tap][input] - zero point) * weight[output][tap][input]
//
// over the taps that lie inside the image. A tile takes its pixels from one region, where those taps are the same, and
// from a list, so they need no common pitch. A 3x3 filter with a padding of 1 makes nine regions:
//
//     a | b b b b | c
//     --+---------+--       a, c, g, i    four taps     a tile of one pixel
//     d | e e e e | f       b, d, f, h    six taps      one tile, along a row or down a column
//     d | e e e e | f       e             nine taps     two tiles of six, across the rows
//     d | e e e e | f
//     --+---------+--
//     g | h h h h | i
//
// | Term | Meaning |
// |------|---------|
// | box  | Output pixels that are listed together, and whose source stays in L2 while the panels pass over it |
// | run  | The inputs of one tap |
//
// The weights lie as product/panels.h says, and each run ends with its own share of the compensation. Few outputs take
// the long steps of product/long_steps.h.

#include <array>

#include "kernels/product/panels.h"

namespace qkiln::kernels::direct {

struct Format : product::Format {};

[[nodiscard]] Offer<Format> choose_format(const WeightReader& weights, const isa::Target& target);
[[nodiscard]] PackedBlock pack(const Format& format, const WeightReader& weights, const isa::Target& target);

/// The most that a tile of so many channels has.
[[nodiscard]] int tile_pixels(const Format& format, const isa::Target& target, int channels,
                              const OutputSpec& output = {});
/// How many a tile with so many sums splits each into. They take the steps in turn.
[[nodiscard]] int partial_sums(const isa::Target& target, int sums);

/// Tiles of nearly equal height, since a low one would use its weights faster than they arrive.
struct Tiles {
  Index height = 0;
  Index count = 0;
};
[[nodiscard]] inline std::array<Tiles, 2> cut_into_tiles(Index pixels, Index most_height) {
  const Index count = ceil_div(pixels, most_height);
  return {{{pixels / count + 1, pixels % count}, {pixels / count, count - pixels % count}}};
}

/// The cost of a layer, where a row is one output pixel, and they are numbered region by region.
[[nodiscard]] Work estimate(const Format& format, const Filter& filter, Index batch, const isa::Target& target);

}  // namespace qkiln::kernels::direct
