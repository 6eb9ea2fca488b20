#pragma once

#include <algorithm>

#include "isa/base/arithmetic.h"
#include "qkiln/tiles.h"

namespace qkiln::kernels {

/// Walks a kernel's tiles where each box of a grid is split into `parts` of them, which are cheaper together than
/// apart. Calls `body(box, range of parts)`.
template <std::size_t Rank, class Body>
void for_each_box(const TileGrid<Rank>& boxes, Index parts, Range tiles, const Body& body) {
  Index first = tiles.begin / parts * parts;
  boxes.for_each({tiles.begin / parts, ceil_div(tiles.end, parts)}, [&](const typename TileGrid<Rank>::Tile& box) {
    body(box, Range{std::max<Index>(tiles.begin - first, 0), std::min(tiles.end - first, parts)});
    first += parts;
  });
}

}  // namespace qkiln::kernels
