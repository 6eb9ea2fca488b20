#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "qkiln/error.h"
#include "qkiln/executor.h"

namespace qkiln {

/// The indices [begin, end).
struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] std::int64_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

/// The share of [0, total) that belongs to a part. Shares are consecutive and differ in size by at most one.
[[nodiscard]] inline Range share_of(std::int64_t total, Part part) {
  if (part.index < 0 || part.index >= part.count) {
    throw Error(Status::invalid_argument,
                "part: index " + std::to_string(part.index) + " is not one of " + std::to_string(part.count));
  }
  const std::int64_t each = total / part.count;
  const std::int64_t left_over = total % part.count;
  const std::int64_t begin = (each * part.index) + std::min<std::int64_t>(part.index, left_over);
  return {.begin = begin, .end = begin + each + (part.index < left_over ? 1 : 0)};
}

/// A box of 1 to 4 dimensions, cut into tiles that are numbered in row-major order. Tiles at the far edges are smaller.
template <std::size_t Rank>
  requires(Rank >= 1 && Rank <= 4)
class TileGrid {
 public:
  using Sizes = std::array<std::int64_t, Rank>;
  using Tile = std::array<Range, Rank>;

  /// An empty grid.
  TileGrid() = default;

  TileGrid(const Sizes& extents, const Sizes& tile_sizes) : extents_(extents), tile_sizes_(tile_sizes), count_(1) {
    bool overflowed = false;
    for (std::size_t axis = 0; axis < Rank; ++axis) {
      if (extents[axis] < 0 || tile_sizes[axis] < 1) {
        throw Error(Status::invalid_argument, "tile grid: axis " + std::to_string(axis) + " has extent " +
                                                  std::to_string(extents[axis]) + " and tile size " +
                                                  std::to_string(tile_sizes[axis]) + "; the least are 0 and 1");
      }
      tiles_[axis] = extents[axis] == 0 ? 0 : ((extents[axis] - 1) / tile_sizes[axis]) + 1;
      overflowed = (__builtin_mul_overflow(count_, tiles_[axis], &count_) || overflowed);
    }
    if (overflowed && std::ranges::find(tiles_, 0) == tiles_.end()) {
      throw Error(Status::invalid_argument, "tile grid: the number of tiles overflows 64 bits");
    }
  }

  [[nodiscard]] std::int64_t count() const { return count_; }

  /// Calls `body(tile)` for the tiles numbered in `range`, in order. It divides only to find the first.
  template <class Body>
  void for_each(Range range, const Body& body) const {
    range = {.begin = std::max<std::int64_t>(range.begin, 0), .end = std::min(range.end, count_)};
    if (range.begin >= range.end) return;
    Tile tile;
    std::int64_t rest = range.begin;
    for (std::size_t axis = Rank; axis-- > 0; rest /= tiles_[axis]) {
      tile[axis] = starting_at(axis, rest % tiles_[axis] * tile_sizes_[axis]);
    }
    for (std::int64_t left = range.size(); left > 0; --left) {
      body(static_cast<const Tile&>(tile));
      for (std::size_t axis = Rank; axis-- > 0;) {
        const bool wraps = tile[axis].end == extents_[axis];
        tile[axis] = starting_at(axis, wraps ? 0 : tile[axis].end);
        if (!wraps) break;
      }
    }
  }

 private:
  [[nodiscard]] Range starting_at(std::size_t axis, std::int64_t begin) const {
    return {.begin = begin, .end = begin + std::min(tile_sizes_[axis], extents_[axis] - begin)};
  }

  Sizes extents_{};
  Sizes tile_sizes_{};
  Sizes tiles_{};
  std::int64_t count_ = 0;
};

/// Calls `body(tile)` once for every tile, on the executor's threads if there is one. `body` must not throw.
template <std::size_t Rank, class Body>
void parallel_for(Executor* executor, const TileGrid<Rank>& grid, const Body& body) {
  const auto parts = static_cast<int>(std::min<std::int64_t>(executor ? executor->concurrency() : 1, grid.count()));
  if (executor == nullptr || parts <= 1) {
    grid.for_each({.begin = 0, .end = grid.count()}, body);
    return;
  }
  executor->parallel_for(
      parts, [&](int index) { grid.for_each(share_of(grid.count(), {.index = index, .count = parts}), body); });
}

}  // namespace qkiln
