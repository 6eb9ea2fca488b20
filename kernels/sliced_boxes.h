#pragma once

#include <algorithm>

#include "base/kernel.h"

namespace qkiln::kernels {

/// Boxes as the rows of a `Work`. Each counts as several, its slices along one axis, so that many threads can share a
/// few boxes. Slices that one thread takes stay together.
class SlicedBoxes {
 public:
  using Grid = TileGrid<4>;

  SlicedBoxes() = default;
  SlicedBoxes(const Grid::Sizes& extents, const Grid::Sizes& sizes, std::size_t sliced_axis)
      : grid_(extents, sizes), axis_(sliced_axis), slices_(sizes[sliced_axis]) {}

  /// The same work, with these rows.
  [[nodiscard]] Work in_slices(const Work& work) const {
    Work sliced = work.in_rows(grid_.count() * slices_);
    sliced.tile_rows = slices_;
    return sliced;
  }

  /// Calls `body(box)` with what the rows hold of each box, in order, unless that is nothing.
  void for_each(Range rows, const auto& body) const {
    const Range boxes{rows.begin / slices_, ceil_div(rows.end, slices_)};
    Index first_row = boxes.begin * slices_;
    Grid::Tile part;
    grid_.for_each(boxes, [&](const Grid::Tile& box) {
      const Range slices{std::max<Index>(rows.begin - first_row, 0), rows.end - first_row};
      first_row += slices_;
      // A copy would wait for the stores that made the box, which small boxes notice.
      const bool is_cut = slices.begin > 0 || slices.end < slices_;
      if (is_cut) {
        part = box;
        part[axis_] = {box[axis_].begin + slices.begin, std::min(box[axis_].begin + slices.end, box[axis_].end)};
        if (part[axis_].size() <= 0) return;
      }
      body(is_cut ? part : box);
    });
  }

 private:
  Grid grid_;
  std::size_t axis_ = 0;
  Index slices_ = 1;
};

}  // namespace qkiln::kernels
