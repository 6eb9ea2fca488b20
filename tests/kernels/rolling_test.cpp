// The rolling loop of the depthwise family, against portable.

#include <gtest/gtest.h>

#include "convolution_sweep.h"
#include "support/executors.h"
#include "support/targets.h"

namespace qkiln::testing {
namespace {

enum class Lines { whole, cut };
enum class Bands { whole_if_they_fit, in_passes };

/// On targets where the other kernels are so dear that every filter rolls if it can.
void expect_rolled_match(const ConvolutionShape& shape, const ConvolutionData& data, Lines lines = Lines::whole,
                         Bands bands = Bands::whole_if_they_fit) {
  BackwardExecutor executor(3);
  expect_retuned_match(shape, data, lines == Lines::cut ? &executor : nullptr, [&](NamedTarget& target) {
    target.name += lines == Lines::cut ? ", rolling along cut lines" : ", rolling";
    if (bands == Bands::in_passes) target.name += " in passes";
    isa::Tuning& tuning = target.target.tuning;
    tuning.cycles.move = tuning.depthwise.sweep_cycles = tuning.depthwise.listed_cell_cycles = 1000;
    tuning.depthwise.parking_cycles = bands == Bands::in_passes ? -10 : 10;
    if (lines == Lines::cut) tuning.depthwise.rolling_l1_share = 0;
  });
}

void expect_rolled_match(const ConvolutionShape& shape, Lines lines = Lines::whole,
                         Bands bands = Bands::whole_if_they_fit) {
  expect_rolled_match(shape, usual_data_for(shape), lines, bands);
}

TEST(Rolling, EveryMarginAtEitherEnd) {
  for (int taps = 2; taps <= 7; ++taps) {
    for (int stride = 1; stride < std::min(taps, 4); ++stride) {
      for (int before = 0; before <= taps - stride + 1; ++before) {
        for (int after = 0; after <= taps - stride + 1; ++after) {
          const int height = 1 + ((before + after) % 5);
          const int width = taps + ((7 * before + 3 * after + stride) % 17);
          const ConvolutionShape shape = depthwise(85, {height + 1, width}, {height, taps}, {1, stride});
          expect_rolled_match(padded(shape, {{1, before}, {after % 2, after}}));
        }
      }
    }
  }
}

TEST(Rolling, StrandsWhoseMarginsDiffer) {
  for (const int dilation : {2, 3}) {
    for (int before = 0; before <= 2 * dilation; ++before) {
      for (const int stride : {1, 2}) {
        const ConvolutionShape shape = depthwise(70, {5, 51 + before}, {3, 3}, {1, stride}, {2, dilation});
        expect_rolled_match(padded(shape, {{2, before}, {1, 2 * dilation - before}}));
      }
    }
  }
}

TEST(Rolling, LinesThatAreCutIntoBoxes) {
  for (int width = 9; width <= 40; ++width) {
    const int taps = 3 + (width % 3);
    expect_rolled_match(depthwise(70, {6, width}, {taps, taps}, {1, 1 + (width % 2)}), Lines::cut);
    expect_rolled_match(batched(depthwise(9, {2 * width}, {taps}, {1}, {1 + (width % 2)}), 2), Lines::cut);
  }
}

TEST(Rolling, PlanesAndLinesInThePadding) {
  for (const Dims& kernel :
       {Dims{3, 3, 3}, Dims{2, 5, 2}, Dims{5, 1, 3}, Dims{4, 6, 2}, Dims{5, 5, 2}, Dims{3, 4, 1}}) {
    const ConvolutionShape shape = depthwise(67, {3, 9, 12}, kernel);
    expect_rolled_match(batched(shape, 2));
    expect_rolled_match(padded(shape, {{6, 0, 1}, {1, 7, 0}}));
  }
}

/// The hint decides along which of the two the lines follow each other.
TEST(Rolling, ClipsThatAreShortOrLow) {
  for (const Dims& kernel : {Dims{3, 3, 3}, Dims{5, 3, 3}, Dims{3, 5, 2}, Dims{2, 4, 3}}) {
    for (const Dims& input : {Dims{2, 19, 8}, Dims{11, 29, 7}, Dims{19, 2, 8}}) {
      for (const Dims& stride : {Dims{1, 1, 1}, Dims{1, 2, 1}, Dims{2, 1, 1}}) {
        expect_rolled_match(depthwise(70, input, kernel, stride));
        expect_rolled_match(batched(grouped(9, 1, 2, input, kernel, stride, {1, 2, 1}), 2), Lines::cut);
      }
    }
  }
}

/// The padding is as high as the filter, so each run of rows from either end lies in it for some line.
TEST(Rolling, SkippedSweepsStillAddTheZeroPoint) {
  for (const ConvolutionData& data : usual_data()) {
    for (int height = 2; height <= 9; ++height) {
      const Padding padding{{height, 1}, {height, 1}};
      const int stride = 1 + (height % 2);
      expect_rolled_match(padded(depthwise(133, {2 * height, 11}, {height, 3}, {1, stride}), padding), data);
      expect_rolled_match(padded(grouped(17, 4, 4, {2 * height, 11}, {height, 3}, {1, stride}), padding), data);
      expect_rolled_match(padded(grouped(21, 3, 1, {2 * height, 11}, {height, 3}), padding), data);
    }
  }
}

/// The padding adds nothing at the lowest zero point, which is not 0 in s8, and something at any other.
TEST(Rolling, MarginsAreSkippedOnlyWhereTheyAddNothing) {
  for (const DataType type : {DataType::u8, DataType::s8}) {
    for (const int rise : {0, 1, 128}) {
      const ConvolutionData data{.src_type = type, .stage = raw_sums, .src_zero_point_rise = rise};
      for (const int taps : {3, 4, 5}) {
        for (const int stride : {1, 2}) {
          for (const Bands bands : {Bands::whole_if_they_fit, Bands::in_passes}) {
            expect_rolled_match(depthwise(133, {7, 9}, {taps, taps}, {1, stride}), data, Lines::whole, bands);
          }
          expect_rolled_match(depthwise(70, {13}, {taps}, {stride}), data);
          expect_rolled_match(grouped(17, 4, 4, {5, 9}, {3, taps}, {1, stride}), data);
          expect_rolled_match(grouped(21, 3, 1, {5, 9}, {3, taps}, {1, stride}), data);
        }
      }
    }
  }
}

/// With 16 registers, over six taps leave a pass one vector. The last band has one to four, and not all are full.
TEST(Rolling, PassesOfEachWidthOverEachTail) {
  for (int taps = 2; taps <= 12; ++taps) {
    for (const int tail : {0, 3, 8, 13, 22, 31, 44, 59}) {
      const int stride = taps > 2 ? 1 + (tail % 2) : 1;
      const ConvolutionShape shape =
          depthwise(64 + tail, {4, 3 * taps + tail % 5}, {2 + (tail % 3), taps}, {1, stride});
      for (const Lines lines : {Lines::whole, Lines::cut}) expect_rolled_match(shape, lines, Bands::in_passes);
    }
  }
}

/// Odd filters with a row left over take two outputs in a turn. The widths leave the loops and the closing each rest.
TEST(Rolling, TwoOutputsShareTheCellsOfTheLastRow) {
  for (const Dims& kernel : {Dims{1, 3}, Dims{1, 5}, Dims{3, 3}, Dims{5, 3}, Dims{5, 5}, Dims{9, 3}}) {
    const std::int64_t halo = kernel[1] - 1;
    for (std::int64_t width = kernel[1]; width < kernel[1] + 14; ++width) {
      const Padding padding{{kernel[0] / 2, width % (halo + 1)}, {kernel[0] / 2, width / 2 % (halo + 1)}};
      expect_rolled_match(padded(depthwise(7 + 5 * width, {kernel[0] + 1, width}, kernel), padding));
      expect_rolled_match(padded(grouped(11, 1, 2, {kernel[0] + 1, width}, kernel), padding));
      expect_rolled_match(depthwise(70, {kernel[0] + 1, 2 * width}, kernel, {}, {1, 2}), Lines::whole,
                          Bands::in_passes);
    }
  }
}

TEST(Rolling, EveryOutputStageAfterPasses) {
  for (const Stage& stage : all_stages()) {
    for (const ConvolutionShape& shape :
         {depthwise(69, {3, 4, 9}, {2, 3, 3}), depthwise(88, {4, 31}, {3, 5}, {}, {1, 2})}) {
      expect_rolled_match(shape, {.stage = stage}, Lines::whole, Bands::in_passes);
    }
  }
}

/// The stage is emitted for each closing output, and three axes and listed sources each take scalar registers.
TEST(Rolling, EveryOutputStageWithLittleRoomLeft) {
  for (const Stage& stage : all_stages()) {
    expect_rolled_match(depthwise(64, {5, 20}, {5, 6}), {.stage = stage});
    expect_rolled_match(depthwise(70, {4, 20}, {4, 7}), {.stage = stage});
    expect_rolled_match(depthwise(101, {3, 4, 13}, {2, 2, 3}, {1, 1, 2}), {.stage = stage});
    expect_rolled_match(grouped(21, 3, 1, {3, 4, 9}, {2, 2, 2}), {.stage = stage});
    expect_rolled_match(grouped(31, 4, 4, {2, 3, 19}, {2, 2, 3}), {.stage = stage});
    expect_rolled_match(grouped(3, 4, 16, {2, 33}, {1, 10}), {.stage = stage});
    expect_rolled_match(grouped(3, 8, 8, {2, 29}, {1, 7}), {.stage = stage});
  }
}

}  // namespace
}  // namespace qkiln::testing
