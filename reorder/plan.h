#pragma once

// A reorder is planned as nests of loops (loops.h). Generated code runs the inner loops of a nest over tiles that it
// holds in registers, and the driver runs the others. `TileAccess` emits each kind of tile's loads and stores,
// and `Converter` the arithmetic between them, which all kinds share:
//
//     source --load--> lanes of f32 or s32 --zero point, scale, sum, scale, round--> --store--> destination

#include <string>
#include <vector>

#include "reorder/spec.h"

namespace qkiln::reorder {

/// A nest and its kernel. The generated code runs the inner loops and the spec's short ones, a box at a time, and the
/// driver the others.
struct NestPlan {
  Spec spec{};
  Nest nest{};
  std::vector<Loop> outer{};
  std::array<Loop, 3> inner{};  ///< Planes, rows and columns.
  TileGrid<4> boxes{};          ///< The outer loops as one, planes, columns and rows.
  bool fetches_boxes = false;
  bool buffers_boxes = false;  ///< The spec then has the buffer's pitch, and a box's planes continue its rows.
};

struct Plan {
  Conversion conversion{};
  std::vector<NestPlan> nests{};
  std::vector<std::string> declined{};  ///< Why a nest needs the general kernel.
};

[[nodiscard]] Plan make_plan(const Problem& problem, const isa::Target& target);

}  // namespace qkiln::reorder
