#pragma once

// A row of the filter that lies in the padding adds only the zero point times the sum of its weights, so the product
// skips that run. All the pixels of a tile take the same runs. Three rows on an image of 3x5, in tiles of four:
//
//     output row    0 0 0 0 | 0 1 1 1 | 1 1 2 2 | 2 2 2
//     skipped run      0    |    -    |    -    |   2           three calls

#include <algorithm>

#include "kernels/dense/plan.h"

namespace qkiln::kernels::dense {

[[nodiscard]] constexpr RunSet run_set(Range runs) {
  return static_cast<RunSet>((std::uint64_t{1} << runs.end) - (std::uint64_t{1} << runs.begin));
}

class PaddedRuns {
 public:
  /// The window must outlive this.
  PaddedRuns(const product::Format& format, const Window& window)
      : depth_(window[0]),
        height_(window[1]),
        all_(format.skips_runs ? run_set({0, format.runs}) : 0),
        whole_planes_(depth_.whole_windows()),
        whole_rows_(height_.whole_windows()) {}

  /// Those that a row of outputs skips.
  [[nodiscard]] RunSet of(Index slice, Index row) const {
    const Index plane = depth_.output > 1 ? slice % depth_.output : 0;
    if (all_ == 0 || (contains(whole_planes_, plane) && contains(whole_rows_, row))) return 0;
    const Range planes = depth_.taps_inside(plane);
    const Range rows = height_.taps_inside(row);
    RunSet padded = all_;
    for (Index first = planes.begin * height_.kernel; first < planes.end * height_.kernel; first += height_.kernel)
      padded &= ~run_set({first + rows.begin, first + rows.end});
    return padded;
  }

  /// Cuts a box's pixels between tiles that skip different runs, and calls `body(pixels, runs)` for each stretch.
  void for_each_stretch(const Box& box, Index tile_pixels, const auto& body) const {
    const Index pixels = box.pixels();
    Range stretch{.end = all_ == 0 ? pixels : 0};
    RunSet of_stretch = 0;
    RunSet of_tile = all_;
    Index row_end = 0;
    for (Index slice = box.slices.begin; stretch.end < pixels; ++slice) {
      for (Index row = box.rows.begin; row < box.rows.end; ++row) {
        const RunSet of_row = of(slice, row);
        of_tile &= of_row;
        row_end += box.columns.size();
        while (stretch.end < row_end && std::min(stretch.end + tile_pixels, pixels) <= row_end) {
          if (of_tile != of_stretch && stretch.size() > 0) {
            body(stretch, of_stretch);
            stretch.begin = stretch.end;
          }
          of_stretch = of_tile;
          stretch.end = std::min(stretch.end + tile_pixels, pixels);
          of_tile = stretch.end < row_end ? of_row : all_;
        }
      }
    }
    body(stretch, of_stretch);
  }

 private:
  const WindowAxis& depth_;
  const WindowAxis& height_;
  RunSet all_;  ///< That can be skipped.
  Range whole_planes_;
  Range whole_rows_;
};

}  // namespace qkiln::kernels::dense
