#pragma once

// A dense convolution is a matrix product over a box of output pixels at a time.
//
// The product wants pixels at a constant pitch, so the source is staged in planes, where each pixel holds one row of
// its window, padding included. Rows of the filter that read the same input rows share a plane, and differ in their
// offset:
//
//     3x3, stride 1        plane row 0:  [. a b][a b c][b c .]     filter row 0 of output row 0
//                          plane row 1:  [. d e][d e f][e f .]     filter row 1 of output row 0, row 0 of output row 1
//
// A layout with a single run joins all rows of the window in one pixel. A 1x1 convolution of u8 needs no staging at
// all.

#include <compare>
#include <string>
#include <vector>

#include "kernels/dense/multiply.h"
#include "kernels/dense/staging.h"
#include "kernels/dense/weights.h"

namespace qkiln::kernels::dense {

/// Everything that changes the generated code, and nothing else. Also the cache key.
struct Spec {
  /// The functions, in order.
  enum Function { multiply_panels, multiply_tail, copy_rows, copy_taps, mirror };

  MultiplySpec panels{};
  int tail_channels = 0;
  CopySpec taps{};
  Index row_bytes = 0;  ///< Of a row of the window, if that is contiguous in the source and longer than a tap; else 0.

  auto operator<=>(const Spec&) const = default;
};

[[nodiscard]] isa::Assembly generate(const Spec& spec, const isa::Target& target);
[[nodiscard]] std::string name_of(const Spec& spec);

struct Plane {
  Index depth_tap = 0;
  Index row_tap = 0;
  Index extra_rows = 0;  ///< Beyond one for each output row.
  Index offset = 0;      ///< In the scratch.
};

struct Plan {
  Spec spec{};
  ConvolutionProblem problem{};  ///< With all pixels in one row, if the window is a single pixel that skips none.
  /// Output slices (batch and depth), rows, columns and groups. A tile's pixels are consecutive in the destination.
  TileGrid<4> boxes{};
  Index panels = 0;             ///< In a group, the tail included.
  Index panels_per_pass = 0;    ///< As many as stay in the cache while the box's pixels pass by.
  std::vector<Plane> planes{};  ///< None if the source is read in place.
  std::vector<Index> run_offsets{};
  Index scratch_bytes = 0;
};

[[nodiscard]] Plan make_plan(const ConvolutionProblem& problem, const Weights& weights, const isa::Target& target);

}  // namespace qkiln::kernels::dense
