#pragma once

#include <string>
#include <vector>

#include "reorder/spec.h"

namespace qkiln::reorder {

/// A nest and its kernel. The generated code runs three of the loops, a block at a time, and the driver the others.
struct Piece {
  Spec spec{};
  Nest nest{};
  std::vector<Loop> outer{};
  std::array<Loop, 3> inner{};  ///< Planes, rows and columns.
  TileGrid<4> blocks{};         ///< The outer loops as one, planes, columns and rows.
};

struct Plan {
  Conversion conversion{};
  std::vector<Piece> pieces{};
  std::vector<std::string> declined{};  ///< Why a piece needs the general kernel.
};

[[nodiscard]] Plan make_plan(const Problem& problem, const isa::Target& target);

}  // namespace qkiln::reorder
