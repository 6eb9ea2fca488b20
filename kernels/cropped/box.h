#pragma once

// Which pixels each tap of a box reads and adds to, and where the box's outputs go.

#include <array>
#include <optional>

#include "kernels/cropped/plan.h"

namespace qkiln::kernels::cropped {

/// Images, planes, rows and columns of the output.
using Box = Boxes::Tile;

[[nodiscard]] inline Index count_pixels(const Box& box) {
  return box[0].size() * box[1].size() * box[2].size() * box[3].size();
}

struct Tap {
  std::array<Index, 3> place{};  ///< Along each axis of the filter.
  Index number = 0;
  Box outputs{};  ///< Those of its box at which it lies inside the image.
};

/// These two give only taps that have such outputs, in the order of the weights.
[[nodiscard]] std::optional<Tap> first_tap(const Plan& plan, const Box& box);
[[nodiscard]] std::optional<Tap> next_tap(const Plan& plan, const Box& box, const Tap& tap);

/// Lists the source of each of the tap's outputs, with its sums as the destination. `sums` are the box's, row by row.
void list_tap(const Plan& plan, const Box& box, const Tap& tap, const std::byte* src, std::byte* sums,
              product::ListedPixel* list);
/// Lists the destination and the residual of each of the box's outputs.
void list_outputs(const Plan& plan, const Box& box, const ConvolutionCall& call, product::ListedPixel* list);

}  // namespace qkiln::kernels::cropped
