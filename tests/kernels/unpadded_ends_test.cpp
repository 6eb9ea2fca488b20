// Tiles of the depthwise family that leave out the columns in the padding, against portable.

#include <gtest/gtest.h>

#include "convolution_sweep.h"
#include "support/executors.h"
#include "support/targets.h"

namespace qkiln::testing {
namespace {

/// On targets where every filter takes tiles if it can. Only the lowest zero point may leave the columns out.
void expect_tiled_match(const ConvolutionShape& shape) {
  ConvolutionData data = usual_data_for(shape);
  BackwardExecutor executor(3);
  for (const int rise : {0, 1}) {
    data.src_zero_point_rise = rise;
    expect_retuned_match(shape, data, &executor, [](NamedTarget& target) {
      target = avoiding_direct(target);
      target.name += ", in tiles";
      isa::Tuning& tuning = target.target.tuning;
      tuning.cycles.move = tuning.depthwise.listed_cell_cycles = 1000;
      tuning.depthwise.most_rolled_steps = 0;
      tuning.depthwise.entry_moves = tuning.depthwise.l1_share = 0;
    });
  }
}

TEST(UnpaddedEnds, EveryMarginAtEitherEnd) {
  for (const int taps : {2, 3, 5}) {
    for (int before = 0; before <= taps + 1; ++before) {
      for (int after = 0; after <= taps + 1; ++after) {
        const int width = taps + ((7 * before + 3 * after) % 17);
        const Dims stride{1, 1 + ((before + after) % 3)};
        const Padding padding{{1, before}, {0, after}};
        expect_tiled_match(padded(depthwise(70, {3, width}, {1 + (after % 3), taps}, stride), padding));
        expect_tiled_match(padded(grouped(9, 8, 8, {3, width}, {2, taps}, stride), padding));
      }
    }
  }
}

TEST(UnpaddedEnds, EveryWidthOfEachKindOfCell) {
  for (int width = 1; width <= 21; ++width) {
    expect_tiled_match(depthwise(67, {3, width}, {5, 7}));
    expect_tiled_match(grouped(3, 24, 24, {2, width}, {3, 3}));
    expect_tiled_match(grouped(5, 16, 16, {2, width}, {3, 3}, {1, 2}));
    expect_tiled_match(grouped(11, 3, 2, {2, width}, {3, 3}));
  }
}

/// The longest take their first steps in a loop, which leaves nothing out.
TEST(UnpaddedEnds, FiltersAsWideAsTheImage) {
  for (const int taps : {13, 27, 33, 51}) {
    for (const int width : {7, 14, 30}) {
      expect_tiled_match(depthwise(36, {4, width}, {3, taps}));
      expect_tiled_match(padded(grouped(4, 16, 16, {width + taps}, {taps}), {{2}, {3}}));
    }
  }
}

TEST(UnpaddedEnds, StrandsWhoseMarginsDiffer) {
  for (const int dilation : {2, 3}) {
    for (int before = 0; before <= 2 * dilation; ++before) {
      for (const int width : {24, 25}) {
        const ConvolutionShape shape = grouped(8, 8, 8, {3, width}, {2, 3}, {}, {1, dilation});
        expect_tiled_match(padded(shape, {{0, before}, {1, 2 * dilation - before}}));
      }
    }
  }
}

}  // namespace
}  // namespace qkiln::testing
