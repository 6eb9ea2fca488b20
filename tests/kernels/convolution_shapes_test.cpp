// Every kernel family against portable, over the shapes at which tiles, tails and blocks change.

#include <gtest/gtest.h>

#include "convolution_sweep.h"
#include "support/elements.h"
#include "support/executors.h"
#include "support/targets.h"

namespace qkiln::testing {
namespace {

TEST(Depthwise, EveryChannelTail) {
  for (int channels = 1; channels <= 130; ++channels) expect_match(depthwise(channels, {3, 5}, {3, 3}));
}

TEST(Depthwise, EveryOutputStageOnTailsThatAreNearlyABandOrOverlapOne) {
  for (const Stage& stage : all_stages()) {
    for (const int channels : {13, 27, 50, 71, 77, 91, 107}) {
      expect_match(depthwise(channels, {2, 5}, {3, 3}), {.stage = stage});
    }
  }
}

TEST(Depthwise, EveryWidthAndHeight) {
  for (const int channels : {8, 32, 72}) {
    for (const int stride : {1, 2}) {
      for (int size = 1; size <= 26; ++size) {
        expect_match_once(depthwise(channels, {3, size}, {3, 3}, {stride, stride}));
        expect_match_once(depthwise(channels, {1 + (size % 9), size}, {5, 5}, {stride, stride}));
      }
    }
  }
}

TEST(Depthwise, EveryKernelUpToNineByNine) {
  for (int height = 1; height <= 9; ++height) {
    for (int width = 1; width <= 9; ++width) expect_match(depthwise(35, {6, 13}, {height, width}));
  }
}

TEST(Depthwise, LargeKernels) {
  expect_match(depthwise(17, {12, 35}, {31, 31}));
  expect_match(depthwise(17, {7, 8, 9}, {7, 7, 7}));
  expect_match(padded(depthwise(17, {1040}, {1025}), {{3}, {20}}));
  expect_match(padded(depthwise(17, {1027, 3}, {1025, 1}), {{2, 0}, {1, 0}}));
}

TEST(Depthwise, TwoBandsTakeTurnsAlongAStride) {
  for (const auto& [kernel, stride] : {std::pair(3, 2), {4, 2}, {4, 3}, {5, 3}, {6, 3}}) {
    for (const int channels : {64, 101, 133}) {
      expect_match(depthwise(channels, {3, 8 + channels / 8}, {2, kernel}, {1, stride}));
      expect_match_once(depthwise(channels, {3, 4, 13}, {3, 3, kernel}, {2, 2, stride}));
    }
  }
  for (const Stage& stage : all_stages()) expect_match(depthwise(101, {3, 15}, {3, 3}, {2, 2}), {.stage = stage});
}

TEST(Depthwise, FetchesAheadAsFarAsTheLastLine) {
  for (const NamedTarget& named : tested_instruction_sets()) {
    NamedTarget target{named.name + " with distant sources", named.isa, named.target};
    target.target.tuning.depthwise.near_bytes = 0;
    for (const int stride : {1, 2}) {
      for (const Dims& kernel : {Dims{1, 3, 3}, Dims{1, 7, 7}, Dims{3, 3, 3}}) {
        const ConvolutionCase problem(depthwise(101, {3, 19, 14}, kernel, {1, stride, stride}));
        EXPECT_TRUE(problem.writes(problem.expected(), engine_for(target), all_placements))
            << target.name << ": " << problem.description;
      }
    }
  }
}

TEST(Depthwise, StridesAndDilations) {
  for (const int kernel : {2, 3, 5}) {
    for (const int stride : {1, 2, 3, 4, 7}) {
      for (const int dilation : {1, 2, 3, 4, 12}) {
        expect_match_once(depthwise(37, {9, 31}, {kernel, kernel}, {stride, stride}, {dilation, dilation}));
        expect_match_once(depthwise(16, {11, 29}, {3, kernel}, {dilation, stride}, {stride, dilation}));
      }
    }
  }
}

TEST(Depthwise, StrandsOfAFewOutputs) {
  for (const int taps : {2, 3, 5, 7}) {
    for (const int dilation : {2, 3}) {
      for (int width = 3 * dilation - 1; width <= 6 * dilation; ++width) {
        const int channels = width % 2 == 0 ? 70 : 13;
        expect_match_once(depthwise(channels, {3, width}, {2, taps}, {}, {1, dilation}));
        expect_match_once(grouped(5, 16, 16, {2, width}, {1, taps}, {}, {1, dilation}));
      }
    }
  }
}

TEST(Depthwise, TapsThatLiePagesApart) {
  for (int taps = 2; taps <= 5; ++taps) expect_match_once(depthwise(512, {67 + taps}, {taps}, {1 + taps / 4}, {8}));
  for (const int taps : {3, 7}) expect_match_with_hint(depthwise(256, {19, 16}, {taps, 1}));
}

TEST(Depthwise, ChannelMultipliers) {
  for (const int multiplier : {2, 3, 4, 5, 8, 16, 17, 64}) {
    for (const int channels : {1, 2, 3, 8, 19, 33}) expect_match(grouped(channels, 1, multiplier, {4, 7}, {3, 3}));
  }
}

TEST(Pointwise, EveryChannelTail) {
  for (int channels = 1; channels <= 70; ++channels) expect_match(dense(channels, 19, {7}, {1}));
  for (int channels = 1; channels <= 130; ++channels) expect_match(dense(10, channels, {7}, {1}));
}

TEST(Pointwise, EveryPixelTail) {
  for (const int outputs : {8, 16, 24, 32, 48, 80}) {
    for (int pixels = 1; pixels <= 32; ++pixels) expect_match_once(dense(24, outputs, {1, pixels}, {1, 1}));
  }
}

TEST(Pointwise, StridedPaddedAndFullyConnected) {
  expect_match(dense(33, 40, {9, 11}, {1, 1}, {2, 2}));
  expect_match(dense(64, 17, {4, 5, 6}, {1, 1, 1}, {2, 1, 3}));
  expect_match(padded(dense(20, 20, {3, 4}, {1, 1}), {{1, 2}, {2, 1}}));
  expect_match(dense(1280, 200, {1, 1}, {1, 1}));
  expect_match(batched(dense(515, 100, {1, 1}, {1, 1}), 32));
}

TEST(Dense, EveryChannelTail) {
  for (int channels = 1; channels <= 36; ++channels) expect_match(dense(channels, 9, {3, 7}, {2, 3}));
  for (int channels = 1; channels <= 70; ++channels) expect_match_once(dense(6, channels, {3, 7}, {3, 3}));
}

TEST(Dense, EveryWidth) {
  for (const int stride : {1, 2}) {
    for (int width = 1; width <= 32; ++width) expect_match_once(dense(8, 24, {3, width}, {3, 3}, {stride, stride}));
  }
}

TEST(Dense, KernelsStridesAndDilations) {
  for (const Dims& kernel : {Dims{1, 7}, Dims{7, 1}, Dims{2, 2}, Dims{3, 3}, Dims{4, 5}}) {
    for (const int stride : {1, 2, 3}) {
      for (const int dilation : {1, 2, 5}) {
        expect_match_once(dense(10, 21, {7, 15}, kernel, {stride, stride}, {dilation, dilation}));
      }
    }
  }
  expect_match(padded(dense(3, 9, {32, 36}, {31, 31}), {{0, 2}, {1, 3}}));
  expect_match(padded(dense(5, 17, {1040}, {1025}), {{3}, {4}}));
  expect_match(dense(2, 9, {4, 5, 8}, {7, 7, 7}));
}

TEST(Dense, ThreeByThreeWithManyChannels) {
  for (const int inputs : {16, 17, 24, 31, 32, 33, 64, 128}) {
    for (const int outputs : {16, 35}) expect_match(dense(inputs, outputs, {6, 7}, {3, 3}));
  }
  for (int outputs = 16; outputs <= 48; ++outputs) expect_match_once(dense(32, outputs, {4, 6}, {3, 3}));
  for (int size = 1; size <= 17; ++size) expect_match_once(dense(32, 32, {1 + (size % 7), size}, {3, 3}));
  expect_match(dense(128, 128, {7, 7}, {3, 3}), {});
  expect_match(padded(dense(64, 32, {9, 10}, {3, 3}), {}));
}

TEST(Dense, FiltersMadeOfThreeByThreeParts) {
  for (const int inputs : {16, 19, 40}) {
    for (const Dims& kernel : {Dims{5, 5}, Dims{3, 5}, Dims{6, 3}, Dims{2, 3}}) {
      expect_match(grouped(2, inputs, 21, {7, 9}, kernel));
    }
    expect_match(dense(inputs, 21, {3, 5, 6}, {3, 3, 3}, {2, 1, 1}, {2, 1, 1}));
  }
}

TEST(Dense, DilatedThreeByThreeWithManyChannels) {
  for (const int dilation : {2, 3, 8, 9}) {
    for (int size = 1; size <= 19; ++size) {
      expect_match_once(dense(16, 17, {20 - size, size}, {3, 3}, {}, {dilation, 1 + (dilation % 4)}));
    }
  }
}

TEST(Dense, ImagesOfOneColumn) {
  for (const int channels : {1, 3, 20}) {
    expect_match_with_hint(batched(dense(channels, 19, {150, 1}, {33, 1}), 2));
    expect_match_with_hint(dense(channels, 19, {3, 70, 1}, {2, 9, 1}, {1, 2, 1}, {1, 3, 1}));
  }
}

TEST(Folded, EveryWidthAndFewChannels) {
  for (int width = 1; width <= 50; ++width) {
    expect_match_once(dense(1, 1, {3, width}, {5, 5}));
    expect_match_once(dense(7, 2 + (width % 3), {2, width}, {3, 3}, {1, 1 + (width % 2)}));
    expect_match_once(depthwise(1 + (width % 4), {2, width}, {3, 7}, {}, {1, 1 + (width % 2)}));
  }
}

TEST(Folded, AnyNumberOfPixelsServesOtherWidthsToo) {
  for (int width = 2; width <= 33; ++width) {
    for (const int outputs : {1, 2}) {
      ConvolutionCase problem(dense(11, outputs, {3, width}, {3, 5}), {.with_hint = true});
      EXPECT_TRUE(problem.matches_portable());
      problem.hint = {.input = {3, 35 - width}};
      EXPECT_TRUE(problem.matches_portable());
    }
  }
}

TEST(Folded, WholeRowsShareACall) {
  for (const int width : {2, 4, 8, 12, 16}) {
    expect_match_with_hint(batched(dense(3, 2, {37, width}, {5, 5}), 3));
    expect_match_with_hint(dense(3, 4, {3, 9, 2 * width}, {2, 3, 7}, {1, 1, 2}));
  }
}

TEST(Folded, EveryHeightOfARowsLastTile) {
  for (int width = 32; width <= 300; width += 7) expect_match_once(dense(5, 1, {2, width}, {3, 3}));
}

TEST(Folded, PointwiseFiltersJoinAnyNumberOfPixels) {
  for (int width = 70; width <= 86; ++width) {
    for (const int inputs : {1, 3, 10, 64, 100}) {
      expect_match_with_hint(batched(dense(inputs, 1 + (width % 5), {3, width}, {1, 1}), 1 + (width % 2)));
    }
    expect_match_once(grouped(2, 3, 1 + (width % 2), {2, 2, width}, {1, 1, 1}));
  }
}

TEST(Folded, JoinedWeightsServeGapsPaddingAndFewPixels) {
  const ConvolutionShape shape = dense(6, 2, {9, 23}, {1, 1});
  expect_match(shape, {.src_gap = 1, .with_hint = true});
  for (const ConvolutionShape& other : {padded(shape, {{1, 0}, {0, 2}}), dense(6, 2, {1, 1}, {1, 1})}) {
    ConvolutionCase problem(other, {});
    problem.hint = {.input = {56, 56}};
    EXPECT_TRUE(problem.matches_portable());
  }
}

TEST(Folded, WindowsThatDoNotOverlap) {
  for (int width = 120; width <= 137; ++width) {
    expect_match_with_hint(dense(3, 1 + (width % 4), {4, width}, {2, 2}, {2, 2}));
    expect_match_with_hint(dense(1 + (width % 20), 2, {4, width}, {3, 1}));
  }
}

TEST(Folded, DepthwiseFiltersOfWidthOne) {
  for (const int channels : {1, 24, 64, 100}) {
    const ConvolutionShape shape = depthwise(channels, {4, 2, 3 + (1200 / channels)}, {3, 1, 1});
    expect_match_with_hint(shape);
    expect_match_with_hint(padded(shape, {{1, 0, 2}, {1, 0, 0}}));
    expect_match_with_hint(padded(shape, {{1, 0, 0}, {1, 0, 40}}));
    expect_match(shape, {.src_gap = 1, .with_hint = true});
  }
}

TEST(Folded, FewDepthwiseChannelsLieAbreast) {
  for (const int channels : {3, 4, 8, 12, 16, 32}) {
    for (int width = 790; width < 798; ++width) {
      const ConvolutionShape shape =
          depthwise(channels, {2, width}, {3, 2 + (width % 4)}, {1 + (width % 2), 1}, {1, width % 3 == 0 ? 2 : 1});
      expect_match_with_hint(shape);
      // The last window then ends with the buffer.
      expect_match_with_hint(padded(shape, {{1, width % 5}, {1, 0}}));
    }
  }
}

TEST(Folded, FewDepthwiseChannelsStandUpright) {
  for (const int channels : {3, 8, 12, 16, 24, 32}) {
    for (int width = 140; width < 144; ++width) {
      const ConvolutionShape shape = depthwise(channels, {37 + (width % 3), width}, {3 + (width % 3), 2 + (width % 4)},
                                               {1 + (width / 143), 1}, {1 + (width % 2), 1 + (width / 142 % 2)});
      expect_match_with_hint(shape);
      // The last window then ends with the buffer.
      expect_match_with_hint(padded(shape, {{width % 4, width % 5}, {0, 0}}));
    }
  }
  // Rows too short for whole vectors of these.
  for (const int channels : {3, 10, 18, 30, 40}) expect_match_with_hint(depthwise(channels, {33, 29}, {3, 3}));
  // Rows that lie whole pages apart.
  for (const int kernel : {3, 4, 5}) expect_match_with_hint(depthwise(4, {33 * kernel, 1024}, {kernel, kernel}));
  // Lines that are cut, lines in tiles, and sweeps through the depth.
  expect_match_with_hint(depthwise(8, {530, 27}, {3, 3}));
  expect_match_with_hint(depthwise(8, {40, 44}, {11, 11}));
  expect_match_with_hint(depthwise(8, {2, 30, 35}, {3, 3, 3}));
}

TEST(Dense, Stems) {
  for (int channels = 1; channels <= 4; ++channels) {
    expect_match(dense(channels, 32, {15, 33}, {3, 3}, {2, 2}));
    expect_match(dense(channels, 64, {9, 31}, {7, 7}, {2, 2}));
    expect_match(dense(channels, 40, {32, 48}, {16, 16}, {16, 16}));
  }
}

TEST(AllFamilies, OneAndThreeAxes) {
  for (const ConvolutionShape& family : shape_of_each_family()) {
    const auto with = [&](const Dims& input, const Dims& kernel, const Dims& stride, const Dims& dilation) {
      return grouped(family.groups, family.in_channels / family.groups, family.out_channels / family.groups, input,
                     kernel, stride, dilation);
    };
    expect_match(with({41}, {3}, {}, {}));
    expect_match(with({41}, {9}, {2}, {3}));
    expect_match(with({3, 4, 7}, {3, 3, 3}, {}, {}));
    expect_match(with({3, 4, 7}, {1, 3, 3}, {}, {}));
    expect_match(with({5, 3, 4}, {3, 1, 1}, {}, {}));
    expect_match(with({5, 4, 9}, {2, 3, 4}, {2, 1, 2}, {2, 2, 1}));
  }
}

TEST(AllFamilies, PaddingPerSideAndWiderThanTheImage) {
  const std::vector<Padding> paddings{{{0, 0}, {0, 3}}, {{3, 0}, {0, 2}},  {{0, 2}, {4, 0}},
                                      {{2, 2}, {2, 2}}, {{9, 1}, {0, 20}}, {{0, 20}, {9, 1}}};
  for (ConvolutionShape shape : shape_of_each_family()) {
    for (const Padding& padding : paddings) expect_match(padded(shape, padding));
    shape.input = {1, 1};
    expect_match(padded(shape, {{4, 5}, {5, 4}}));
    // Every tap misses the image.
    shape.stride = {7, 7};
    expect_match(padded(shape, {{5, 5}, {6, 6}}));
  }
}

TEST(AllFamilies, Batches) {
  for (const ConvolutionShape& shape : shape_of_each_family()) {
    expect_match(batched(shape, 3));
    expect_match_once(batched(shape, 32));
  }
}

TEST(AllFamilies, VeryWideRows) {
  for (ConvolutionShape shape : shape_of_each_family()) {
    shape.input = {2, shape.in_channels > 16 ? 2503 : 9001};
    expect_match_once(shape);
  }
}

TEST(AllFamilies, WidePixelStrides) {
  for (const ConvolutionShape& shape : shape_of_each_family()) {
    expect_match(shape, {.src_gap = 4096 - shape.in_channels, .dst_gap = 70001});
  }
}

TEST(AllFamilies, LargerThanTheCaches) {
  for (const ConvolutionShape& shape :
       {depthwise(96, {112, 112}, {3, 3}, {2, 2}), depthwise(32, {113, 111}, {3, 3}), depthwise(4099, {7, 7}, {3, 3}),
        grouped(32, 4, 4, {56, 57}, {3, 3}), dense(16, 96, {112, 113}, {1, 1}), dense(1030, 1000, {5, 7}, {1, 1}),
        dense(512, 8, {57, 56}, {1, 1}), dense(3, 32, {224, 224}, {3, 3}, {2, 2}), dense(32, 32, {57, 58}, {3, 3}),
        dense(300, 260, {5, 6}, {3, 3}), dense(64, 24, {57, 56}, {3, 3}, {2, 2})}) {
    expect_match(shape, usual_data()[0]);
    expect_match(shape, usual_data()[1 + (seed_for(shape, {}) % 3)]);
  }
}

/// Small enough for an emulator, where the backends that the processor lacks are tested.
TEST(Convolution, QuickFamilies) {
  std::vector<ConvolutionShape> shapes = shape_of_each_family();
  shapes.insert(shapes.end(),
                {depthwise(8, {5, 19}, {3, 3}), depthwise(32, {5, 9}, {5, 5}, {2, 2}),
                 depthwise(17, {3, 3, 5}, {3, 3, 3}), depthwise(20, {23}, {11}, {1}, {2}), depthwise(5, {9, 3}, {9, 1}),
                 grouped(17, 2, 2, {2, 5}, {3, 3}), grouped(5, 3, 5, {2, 5}, {3, 3}), grouped(3, 8, 8, {2, 5}, {3, 3}),
                 dense(30, 70, {2, 7}, {1, 1}), batched(dense(5, 3, {2, 3, 4}, {2, 2, 2}), 2)});
  for (const ConvolutionShape& shape : shapes) {
    for (const ConvolutionData& data : usual_data()) {
      EXPECT_TRUE(ConvolutionCase(shape, data).matches_portable(std::span(all_placements).first(2)));
    }
  }
}

}  // namespace
}  // namespace qkiln::testing
