#pragma once

// The normal form of a reorder: boxes of nested loops, in which every address is linear.

#include <array>
#include <compare>
#include <optional>
#include <vector>

#include "reorder/problem.h"

namespace qkiln::reorder {

/// The arrays that a reorder walks. All but the tensors hold 32-bit values.
struct Stream {
  enum Number {
    src,
    dst,
    src_scale,
    src_zero_point,  ///< As f32.
    dst_scale,       ///< Or its reciprocal, if the rounding multiplies.
    dst_zero_point,
    estimate_factor,
    dst_addend,  ///< The zero point as f32, or the estimate's addend.
    compensation,
    count,
  };
};

/// Bytes in each stream.
using Offsets = std::array<Index, Stream::count>;

struct Loop {
  Index extent = 1;
  Offsets pitches{};

  auto operator<=>(const Loop&) const = default;
};

/// Outermost in the destination first. Every loop has more than one iteration and runs forwards in the destination, and
/// none continues its neighbour in all streams.
struct Nest {
  Offsets origin{};
  std::vector<Loop> loops{};
  bool is_padding = false;  ///< It writes zero bytes, and reads nothing.
};

/// Nests that cover the destination once. Blocks that the dims or the other layout cut short give more than one.
[[nodiscard]] std::vector<Nest> make_nests(const Problem& problem);

/// Brings loops into the order and form that `Nest` describes.
void normalize(Nest& nest);

/// Cuts a loop into blocks of `size` iterations, which become a loop of their own inside it. Returns the nest of the
/// iterations that are left over, if there are any. The loop has at least one whole block.
[[nodiscard]] std::optional<Nest> cut_into_blocks(Nest& nest, std::size_t level, Index size);

/// A loop of one iteration if there is none.
[[nodiscard]] inline Loop take_innermost(std::vector<Loop>& loops) {
  if (loops.empty()) return {};
  const Loop innermost = loops.back();
  loops.pop_back();
  return innermost;
}

[[nodiscard]] inline Index count_iterations(const std::vector<Loop>& loops) {
  Index iterations = 1;
  for (const Loop& loop : loops) iterations *= loop.extent;
  return iterations;
}

inline void advance(Offsets& offsets, const Loop& loop, Index iterations) {
  for (int stream = 0; stream < Stream::count; ++stream) offsets[stream] += loop.pitches[stream] * iterations;
}

}  // namespace qkiln::reorder
