// The dense family's staging of each source pixel once, against portable.

#include <gtest/gtest.h>

#include "convolution_sweep.h"
#include "support/executors.h"
#include "support/targets.h"

namespace qkiln::testing {
namespace {

/// Calls are dear, and only a strip makes none.
NamedTarget preferring_strips(NamedTarget target) {
  target.name += " preferring strips";
  isa::Tuning& tuning = target.target.tuning;
  tuning.cycles.call = 1e9;
  tuning.dense.strip_row_calls = tuning.dense.strand_calls = 0;
  return target;
}

/// The weights are packed for a large image. Half of the problems run in shares that start anywhere.
void expect_strip_match(const ConvolutionShape& shape) {
  BackwardExecutor executor(3);
  for (ConvolutionData data : usual_data()) {
    if (::testing::Test::HasFailure()) return;
    data.seed = seed_for(shape, data);
    const ConvolutionCase problem(shape, data);
    const Bytes expected = problem.expected();
    for (const NamedTarget& plain : tested_instruction_sets()) {
      const Engine& engine = engine_for(preferring_strips(plain));
      const std::string kernel = problem.plan(engine).convolution.kernel_name();
      EXPECT_NE(kernel.find(":dense_"), std::string::npos) << kernel << ": " << problem.description;
      EXPECT_TRUE(problem.writes(expected, engine, all_placements, data.seed % 2 == 0 ? &executor : nullptr))
          << plain.name << ": " << problem.description;
    }
  }
}

/// On listed steps, with a mirror and without, in shares that start at any group.
void expect_bundle_match(const ConvolutionShape& shape) {
  BackwardExecutor executor(5);
  for (ConvolutionData data : {ConvolutionData{.weights = Fill::highest},
                               {.src_type = DataType::s8, .weights = Fill::narrow_bell},
                               {.src_type = DataType::s8, .weights = Fill::wide_bell, .src_gap = 3}}) {
    if (::testing::Test::HasFailure()) return;
    data.seed = seed_for(shape, data);
    const ConvolutionCase problem(shape, data);
    const Bytes expected = problem.expected();
    for (NamedTarget target : tested_instruction_sets()) {
      if (target.target.dot == isa::Dot::fused) continue;
      target.name += " without words";
      target.target.tuning.cycles.word_step = target.target.tuning.cycles.signed_byte_step = 1e12;
      const Engine& engine = engine_for(preferring_strips(target));
      const std::string kernel = problem.plan(engine).convolution.kernel_name();
      EXPECT_TRUE(kernel.ends_with("dense_listed") || kernel.ends_with("dense_mirrored"))
          << kernel << ": " << problem.description;
      EXPECT_TRUE(problem.writes(expected, engine, all_placements, data.seed % 2 == 0 ? &executor : nullptr))
          << target.name << ": " << problem.description;
    }
  }
}

TEST(Strip, BundlesOfEveryNumberOfGroupsAndEveryWidth) {
  for (const int inputs : {8, 16}) {
    for (int width = 1; width <= 27; ++width) {
      expect_bundle_match(grouped(2 + (width % 8), inputs, 8, {5, width}, {3, 3}, {2, 1 + (width % 3 / 2)}));
    }
  }
}

TEST(Strip, BundlesShareTheRowsOfAnyFilter) {
  for (const int inputs : {8, 16}) {
    expect_bundle_match(batched(grouped(7, inputs, 9, {37, 301}, {3, 3}, {2, 2}), 2));
    expect_bundle_match(grouped(5, inputs, 8, {2100}, {5}));
    expect_bundle_match(grouped(4, inputs, 8, {9, 70}, {7, 7}, {2, 2}));
    expect_bundle_match(grouped(3, inputs, 17, {3, 5, 50}, {3, 3, 3}, {2, 1, 2}));
    for (const int dilation : {2, 9, 40, 85}) {
      expect_bundle_match(grouped(4, inputs, 8, {7, 90}, {3, 3}, {}, {2, dilation}));
    }
    expect_bundle_match(padded(grouped(3, inputs, 8, {4, 6}, {3, 3}), {{20, 300}, {20, 300}}));
  }
}

TEST(Strip, EveryWidthOfGroupsAndFirstLayers) {
  for (int width = 1; width <= 60; ++width) {
    for (const Fill weights : {Fill::wide_bell, Fill::highest, Fill::ends}) {
      const ConvolutionData data{
          .src_type = width % 3 == 0 ? DataType::s8 : DataType::u8, .weights = weights, .with_hint = true};
      expect_match(grouped(3, 22, 19, {7, width}, {3, 3}, {2, 2}), data);
      expect_match(dense(3, 19, {7, 20 + width}, {3, 5}, {1 + (width % 3), 1 + (width % 2)}), data);
    }
  }
}

TEST(Strip, RowsOfFewBytesAreOneCopy) {
  for (int width = 9; width <= 70; ++width) {
    const ConvolutionData data{.src_type = width % 2 == 0 ? DataType::s8 : DataType::u8, .with_hint = true};
    expect_match(dense(1, 35, {9, width}, {3, 9}), data);
    // The last columns are never read.
    expect_match(padded(dense(2, 35, {9, width}, {4, 5}, {2, 3}), {{0, 0}, {0, 0}}), data);
  }
}

/// A step reads beyond the shortest rows, even where the last window ends with a line of the strip.
TEST(Strip, RowsOfUnderTwoSteps) {
  for (int width = 56; width <= 65; ++width) {
    for (int taps = 1; taps <= 7; ++taps) {
      expect_strip_match(dense(1, 35, {5, width}, {3, taps}, {1, 1 + (taps > 1 && width % 3 == 0 ? 1 : 0)}));
    }
  }
  for (const int inputs : {2, 3}) {
    expect_strip_match(batched(dense(inputs, 35, {7, 997}, {1, 1}), 2));
    expect_strip_match(dense(inputs, 35, {3, 5, 31}, {2, 3, 7 / inputs}));
    expect_strip_match(grouped(2, inputs, 35, {9, 30}, {3, 1}, {}, {2, 1}));
  }
}

TEST(Strip, BoxesEndInTheImageAndInThePadding) {
  for (const Fill weights : {Fill::wide_bell, Fill::highest, Fill::ends}) {
    const ConvolutionData data{.weights = weights, .with_hint = true};
    expect_match(batched(grouped(2, 26, 9, {75, 301}, {3, 3}, {2, 2}), 2), data);
    expect_match(dense(4, 9, {39, 2000}, {4, 4}, {2, 3}), data);
    // With a hint of so much padding, it would be cropped.
    expect_match(padded(grouped(2, 26, 9, {3, 30, 240}, {1, 3, 2}, {2, 1, 2}), {{1, 0, 130}, {2, 20, 0}}),
                 {.weights = weights});
  }
}

TEST(Strip, PlanesOfA3DFilterTakeTurns) {
  for (const Fill weights : {Fill::wide_bell, Fill::highest, Fill::ends}) {
    for (const int width : {3, 14, 45}) {
      expect_match(batched(grouped(2, 22, 19, {5, 9, width}, {3, 3, 3}, {2, 2, 2}), 2), {.weights = weights});
      expect_match(grouped(2, 22, 19, {4, 37, width}, {2, 1, 4}, {3, 1, 2}, {5, 1, 1}), {.weights = weights});
      expect_match(dense(3, 19, {3, 9, 2 * width}, {3, 7, 7}, {1, 2, 2}), {.weights = weights, .with_hint = true});
    }
  }
}

TEST(Strip, DeepWindows) {
  for (const Fill weights : {Fill::wide_bell, Fill::highest, Fill::ends}) {
    const ConvolutionData data{.weights = weights, .with_hint = true};
    expect_match(dense(131, 9, {3, 37}, {1, 17}), data);
    expect_match(dense(1024, 9, {3, 24}, {1, 4}), data);
    expect_match(dense(128, 1, {5, 70}, {3, 3}), data);
    expect_match(padded(grouped(2, 20, 9, {523, 25}, {520, 2}), {{1, 0}, {0, 0}}), data);
    expect_match(padded(dense(86, 9, {13, 61}, {5, 5}, {2, 2}), {{1, 1}, {1, 1}}), data);
    expect_match(padded(grouped(2, 24, 9, {15, 45}, {11, 11}, {2, 2}), {{1, 1}, {1, 1}}), data);
  }
}

TEST(Strip, WeightsServeNarrowImagesAndManyThreads) {
  BackwardExecutor executor(7);
  for (const Fill weights : {Fill::wide_bell, Fill::highest}) {
    for (const Dims& input : {Dims{1, 1}, Dims{90, 1}, Dims{40, 5}, Dims{3, 3}, Dims{1, 900}, Dims{45, 61}}) {
      for (const ConvolutionShape& shape :
           {grouped(3, 22, 19, input, {3, 3}, {2, 2}), dense(3, 19, input, {7, 7}, {2, 2}),
            dense(10, 19, input, {1, 5}), dense(10, 19, input, {5, 1}), dense(1, 35, input, {3, 3}),
            dense(1, 35, input, {7, 7}, {2, 2})}) {
        ConvolutionCase problem(batched(shape, 9), {.weights = weights});
        problem.hint = {.input = {56, 56}};
        EXPECT_TRUE(problem.matches_portable(all_placements, &executor));
      }
    }
  }
}

TEST(Strip, DilatedRowsOfEveryWidth) {
  for (int width = 1; width <= 27; ++width) {
    expect_strip_match(dense(3 + width, 19, {3, width}, {2, 3}, {}, {1, 2 + (width % 7)}));
  }
  expect_strip_match(grouped(3, 10, 18, {1900}, {5}, {}, {37}));
  expect_strip_match(padded(dense(32, 17, {700}, {2}, {}, {127}), {{127}, {0}}));
}

TEST(Strip, StrandsOfEveryHeight) {
  for (int height = 1; height <= 40; height += 3) {
    const int dilation = 2 + (height % 5);
    expect_strip_match(batched(dense(9, 19, {height, 9}, {3, 3}, {1, 1 + (height % 2)}, {dilation, 1}), 2));
    expect_strip_match(grouped(2, 6, 18, {height, 5}, {4, 2}, {}, {dilation, 3}));
  }
  expect_strip_match(padded(dense(8, 17, {120, 6}, {3, 3}, {}, {3, 2}), {{0, 9}, {70, 0}}));
  expect_strip_match(dense(8, 17, {5, 11, 13}, {2, 3, 3}, {2, 1, 1}, {2, 2, 3}));
}

}  // namespace
}  // namespace qkiln::testing
