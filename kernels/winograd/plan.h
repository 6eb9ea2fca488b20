#pragma once

#include <algorithm>

#include "kernels/winograd/generator.h"

namespace qkiln::kernels::winograd {

/// Two outputs that are one dilation apart, so that their windows share taps. At the edge, both are the same.
struct Pair {
  Pair(const WindowAxis& axis, Index number)
      : first(number + number / axis.dilation * axis.dilation),
        last(first + axis.dilation < axis.output ? first + axis.dilation : first) {}

  static Index count(const WindowAxis& axis) {
    return axis.output / (2 * axis.dilation) * axis.dilation +
           std::min(axis.output % (2 * axis.dilation), axis.dilation);
  }

  Index first;
  Index last;
};

struct Plan {
  Spec spec{};
  ConvolutionProblem problem{};
  TileGrid<3> patches{};   ///< Slices (batch and depth), pairs of output rows, and pairs of output columns.
  TileGrid<2> boxes{};     ///< Runs of patches, and groups.
  Index most_patches = 0;  ///< In a box.
};

[[nodiscard]] Plan make_plan(const ConvolutionProblem& problem, const Weights& weights, const isa::Target& target);

}  // namespace qkiln::kernels::winograd
