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

  [[nodiscard]] Index rows() const { return grid_.count() * slices_; }

  /// Calls `body(box)` with what the rows hold of each box, in order, unless that is nothing.
  void for_each(Range rows, const auto& body) const {
    const Range boxes{rows.begin / slices_, ceil_div(rows.end, slices_)};
    Index first_row = boxes.begin * slices_;
    grid_.for_each(boxes, [&](Grid::Tile box) {
      const Range whole = box[axis_];
      box[axis_] = {whole.begin + std::max<Index>(rows.begin - first_row, 0),
                    std::min(whole.begin + rows.end - first_row, whole.end)};
      first_row += slices_;
      if (box[axis_].size() > 0) body(box);
    });
  }

 private:
  Grid grid_;
  std::size_t axis_ = 0;
  Index slices_ = 1;
};

}  // namespace qkiln::kernels
