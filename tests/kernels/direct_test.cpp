// The family that reads the source where it lies, against portable.

#include <gtest/gtest.h>

#include <algorithm>

#include "convolution_sweep.h"
#include "support/executors.h"
#include "support/targets.h"

namespace qkiln::testing {
namespace {

bool is_direct(const ConvolutionCase& problem, const NamedTarget& target) {
  return problem.plan(engine_for(target)).convolution.kernel_name().find("direct_") != std::string::npos;
}

/// Half of the problems run in shares that start anywhere.
void expect_direct_match(const ConvolutionShape& shape, ConvolutionData data) {
  if (::testing::Test::HasFailure()) return;
  data.seed = seed_for(shape, data);
  const ConvolutionCase problem(shape, data);
  const Bytes expected = problem.expected();
  BackwardExecutor executor(3);
  for (const NamedTarget& plain : tested_instruction_sets()) {
    const NamedTarget target = preferring_direct(plain);
    EXPECT_TRUE(is_direct(problem, target)) << target.name << ": " << problem.description;
    EXPECT_TRUE(problem.writes(expected, engine_for(target), all_placements, data.seed % 2 == 0 ? &executor : nullptr))
        << target.name << ": " << problem.description;
  }
}

void expect_direct_match(const ConvolutionShape& shape) {
  for (const ConvolutionData& data : usual_data()) expect_direct_match(shape, data);
}

TEST(Direct, EveryHeightOfTileAndWidthOfPanel) {
  for (int width = 1; width <= 19; ++width) {
    expect_direct_match(batched(dense(34 + width, 7 * width, {1 + (width % 5), width}, {3, 3}), 1 + (width % 3)));
    expect_direct_match(dense(37, 19, {6, width}, {5, 2}, {1 + (width % 2), 1}, {1 + (width % 3), 1}));
  }
}

TEST(Direct, TapsThatEndAnywhereInAStepOrAVector) {
  for (int inputs = 4; inputs <= 135; inputs += inputs < 20 || inputs % 32 > 29 || inputs % 32 < 5 ? 1 : 5)
    expect_direct_match(dense(inputs, 21, {3, 5}, {2, 3}));
}

TEST(Direct, ShiftedWeightsOnASignedSource) {
  for (const int inputs : {4, 7, 64, 66, 133}) {
    expect_direct_match(dense(inputs, 70, {4, 9}, {3, 3}), {.src_type = DataType::s8,
                                                            .weights_type = DataType::u8,
                                                            .weight_zero_points = ZeroPoints::per_channel,
                                                            .stage = raw_sums});
  }
}

TEST(Direct, GroupsAndStridedPointwiseFilters) {
  expect_direct_match(grouped(2, 37, 70, {6, 27}, {5, 5}));
  expect_direct_match(grouped(5, 6, 19, {7, 6}, {3, 3}, {2, 2}));
  expect_direct_match(batched(dense(67, 83, {7, 9}, {1, 1}, {2, 3}), 2));
}

TEST(Direct, PlanesRowsAndColumnsTogether) {
  expect_direct_match(batched(dense(37, 19, {3, 4, 21}, {3, 3, 3}), 2));
  expect_direct_match(batched(dense(37, 19, {4, 3, 5}, {3, 1, 1}), 3));
  expect_direct_match(dense(9, 19, {5, 9, 7}, {4, 8, 2}, {1, 2, 1}, {2, 1, 3}));
}

TEST(Direct, OutputsWithNoTapInsideTheImage) {
  expect_direct_match(padded(dense(37, 19, {2, 17}, {3, 3}), {{5, 1}, {4, 6}}));
  expect_direct_match(padded(dense(37, 19, {1, 1}, {2, 2}, {}, {3, 3}), {{2, 2}, {2, 2}}));
}

TEST(Direct, BoxesEndWithinRegions) {
  expect_direct_match(batched(dense(8, 19, {23, 37}, {3, 3}, {}, {1, 9}), 2));
  expect_direct_match(batched(dense(8, 19, {2, 3}, {3, 3}), 300));
}

TEST(Direct, PanelsThatFetchTheNext) { expect_direct_match(dense(230, 200, {5, 14}, {3, 3}, {2, 1})); }

TEST(Direct, IsAmongTheShapesOfEachFamily) {
  for (const Isa isa : {Isa::avx_vnni, Isa::avx512_vnni}) {
    EXPECT_TRUE(std::ranges::any_of(shape_of_each_family(), [&](const ConvolutionShape& shape) {
      return is_direct(ConvolutionCase(shape), target_of(isa));
    })) << to_string(isa);
  }
}

}  // namespace
}  // namespace qkiln::testing
