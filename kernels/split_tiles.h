#pragma once

#include <algorithm>
#include <numeric>

#include "isa/base/arithmetic.h"
#include "qkiln/tiles.h"

namespace qkiln::kernels {

/// Walks a kernel's tiles where each box of a grid is split into `parts` of them, which are cheaper together than
/// apart. Calls `body(box, range of parts)`.
template <std::size_t Rank, class Body>
void for_each_box(const TileGrid<Rank>& boxes, Index parts, Range tiles, const Body& body) {
  if (tiles.size() == 0) return;
  Index first = tiles.begin / parts * parts;
  boxes.for_each({tiles.begin / parts, ceil_div(tiles.end, parts)}, [&](const typename TileGrid<Rank>::Tile& box) {
    body(box, Range{std::max<Index>(tiles.begin - first, 0), std::min(tiles.end - first, parts)});
    first += parts;
  });
}

/// Boxes differ in size, so equal numbers of their parts would be unequal shares of the work. A kernel can therefore
/// count a tile for each pixel of each part, and round a range of these to whole parts here. `pixels_of(box)` numbers
/// the pixels of all boxes in turn.
template <std::size_t Rank, class PixelsOf>
Range round_to_parts(const TileGrid<Rank>& boxes, Index parts, Range tiles, const PixelsOf& pixels_of) {
  const auto pixels_in = [&](Index number) {
    Range pixels;
    boxes.for_each({number, number + 1}, [&](const typename TileGrid<Rank>::Tile& box) { pixels = pixels_of(box); });
    return pixels;
  };
  const auto round = [&](Index tile) {
    if (tile == 0) return tile;
    Index box = 0;
    for (Index end = boxes.count(); end - box > 1;) {
      const Index middle = std::midpoint(box, end);
      (pixels_in(middle).begin * parts <= tile ? box : end) = middle;
    }
    const Range pixels = pixels_in(box);
    return box * parts + (tile - pixels.begin * parts + pixels.size() / 2) / std::max<Index>(pixels.size(), 1);
  };
  return {round(tiles.begin), round(tiles.end)};
}

}  // namespace qkiln::kernels
