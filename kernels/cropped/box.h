#pragma once

// Which pixels each tap of a box reads and adds to, and where the box's outputs go.

#include <array>
#include <optional>

#include "kernels/cropped/plan.h"

namespace qkiln::kernels::cropped {

using Box = Boxes::Tile;

[[nodiscard]] inline Index count_pixels(const Box& box) {
  return box[0].size() * box[1].size() * box[2].size() * box[3].size();
}

struct Tap {
  std::array<Index, 3> place{};  ///< Along each axis of the filter.
  Index number = 0;
  Box outputs{};  ///< Those of its box at which it lies inside the image.
  /// How many pixels it must list and stage: 0 if it reads the sheet of the tap before.
  Index new_pixels = 0;
  /// Where its outputs start in the list, and their source in the sheet.
  Index first_listed = 0;
  Index first_staged = 0;
};

/// These two give only taps that have such outputs. The shared axis changes fastest.
[[nodiscard]] std::optional<Tap> first_tap(const Plan& plan, const Box& box);
[[nodiscard]] std::optional<Tap> next_tap(const Plan& plan, const Box& box, const Tap& tap);

/// Lists the tap's new pixels: the source to stage, and as the destination the sums of the outputs. `sums` are the
/// box's, row by row.
void list_sheet(const Plan& plan, const Box& box, const Tap& tap, const std::byte* src, std::byte* sums,
                product::ListedPixel* list);
/// Lists the destination and the residual of each of the box's outputs.
void list_outputs(const Plan& plan, const Box& box, const ConvolutionCall& call, product::ListedPixel* list);

}  // namespace qkiln::kernels::cropped
