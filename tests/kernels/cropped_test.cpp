// The kernels that multiply no padding, against portable.

#include <gtest/gtest.h>

#include "convolution_sweep.h"
#include "support/executors.h"
#include "support/targets.h"

namespace qkiln::testing {
namespace {

/// On one thread, and in shares that start anywhere.
void expect_cropped_match(const ConvolutionShape& shape, ConvolutionData data = {.weights = Fill::wide_bell}) {
  data.with_hint = true;
  const ConvolutionCase problem(shape, data);
  for (const NamedTarget& target : all_instruction_sets()) {
    EXPECT_NE(problem.plan(engine_for(avoiding_direct(target))).convolution.kernel_name().find(":cropped_"),
              std::string::npos)
        << target.name << ": " << problem.description;
  }
  BackwardExecutor executor(3);
  EXPECT_TRUE(problem.matches_portable());
  EXPECT_TRUE(problem.matches_portable(all_placements, &executor));
  const Bytes expected = problem.expected();
  for (const NamedTarget& target : tested_instruction_sets()) {
    for (Executor* const threads : std::initializer_list<Executor*>{nullptr, &executor}) {
      EXPECT_TRUE(problem.writes(expected, engine_for(avoiding_direct(target)), all_placements, threads))
          << target.name << ": " << problem.description;
    }
  }
}

TEST(Cropped, AtrousFiltersAndTinyImages) {
  for (int size = 1; size <= 13; ++size) {
    expect_match_with_hint(dense(35 + size, 19 + (5 * size), {14 - size, size}, {3, 3}, {}, {6, 7}));
    expect_match_with_hint(batched(grouped(2, 33, 20, {1 + (size % 3), size}, {7, 5}, {1, 1 + (size % 2)}), 3));
  }
  expect_match_with_hint(dense(40, 24, {2, 3, 2}, {3, 3, 3}));
  // Some outputs have no tap inside the image.
  expect_match_with_hint(padded(dense(40, 24, {2, 3}, {3, 3}), {{5, 0}, {1, 7}}));
}

TEST(Cropped, LongFiltersManyPixelsAndDeepSheets) {
  for (const ConvolutionShape& shape :
       {batched(dense(67, 19, {5, 5}, {9, 9}), 4), dense(67, 19, {31, 31}, {3, 3}, {}, {30, 30}),
        batched(dense(1100, 19, {4, 4}, {3, 3}, {}, {2, 2}), 5)}) {
    expect_cropped_match(shape);
  }
}

TEST(Cropped, EveryNumberOfPixelsThatATapReaches) {
  for (int pixels = 1; pixels <= 35; ++pixels) {
    for (const int outputs : {7, 83}) expect_cropped_match(dense(99, outputs, {40 + pixels}, {3}, {}, {40}));
  }
}

TEST(Cropped, EveryKindOfData) {
  for (const ConvolutionData& data : usual_data()) {
    for (int pixels = 1; pixels <= 9; ++pixels)
      expect_cropped_match(dense(96 + pixels, 150, {40 + pixels}, {3}, {}, {40}), data);
  }
}

TEST(Cropped, BoxesEndAlongEachAxis) {
  expect_cropped_match(dense(67, 19, {2, 700}, {3, 3}, {}, {1, 400}));
  expect_cropped_match(dense(67, 19, {70, 9}, {3, 3}, {2, 1}, {40, 8}));
  expect_cropped_match(dense(67, 19, {23, 5, 5}, {3, 3, 3}, {}, {12, 4, 4}));
  expect_cropped_match(batched(dense(67, 19, {3, 3}, {3, 3}, {}, {2, 2}), 70));
}

TEST(Cropped, TapsShareASheetAlongEachAxis) {
  for (const Dims& dilation : {Dims{1, 1, 1}, Dims{2, 1, 2}}) {
    for (const Dims& kernel : {Dims{7, 3, 3}, Dims{3, 7, 3}, Dims{3, 3, 7}}) {
      expect_cropped_match(dense(131, 19, {4, 5, 4}, kernel, {}, dilation));
      expect_cropped_match(batched(dense(131, 19, {4, 5, 4}, kernel, {1, 1, 2}, dilation), 2));
    }
  }
  // The first taps of each sheet reach no output, and then the last.
  expect_cropped_match(padded(dense(131, 19, {3, 4}, {3, 7}), {{1, 6}, {1, 0}}));
  expect_cropped_match(padded(dense(131, 19, {3, 4}, {3, 7}), {{1, 0}, {1, 6}}));
  // Only the images are left for threads to cut.
  expect_cropped_match(batched(dense(131, 19, {5}, {9}), 3));
}

TEST(Cropped, BlocksEndWithinGroups) {
  expect_cropped_match(dense(67, 1100, {5, 5}, {3, 3}, {}, {4, 4}));
  expect_cropped_match(grouped(5, 67, 235, {5, 5}, {3, 3}, {}, {4, 4}));
}

TEST(Cropped, WeightsServeLargeImagesAndManyThreads) {
  const ConvolutionShape atrous = dense(67, 35, {5, 6}, {3, 3}, {}, {4, 5});
  ConvolutionCase large(batched(dense(67, 35, {45, 61}, {3, 3}, {}, atrous.dilation), 2));
  large.hint = {.input = atrous.input};
  BackwardExecutor executor(7);
  EXPECT_TRUE(large.matches_portable(all_placements, &executor));
}

TEST(Cropped, SmallGroupsAlongEachAxisAndTheBatch) {
  for (const auto& [groups, inputs, outputs] : {std::array{83, 1, 1}, {19, 1, 2}, {16, 4, 4}, {31, 4, 4}, {21, 3, 1}}) {
    for (int size = 1; size <= 17; size += 2) {
      expect_match(grouped(groups, inputs, outputs, {size, 37 - size}, {3, 3}, {1, 1 + (size % 3)}, {15, 19}));
      expect_match(batched(grouped(groups, inputs, outputs, {1 + (size % 4 / 2), 2}, {3, 5}), 20 + size));
    }
    expect_match(batched(grouped(groups, inputs, outputs, {2, 1, 2}, {3, 3, 3}), 300));
    expect_match(batched(padded(grouped(groups, inputs, outputs, {1, 1}, {2, 1}), {{3, 0}, {0, 2}}), 40));
  }
}

}  // namespace
}  // namespace qkiln::testing
