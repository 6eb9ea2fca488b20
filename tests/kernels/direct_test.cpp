// The family that reads the source where it lies, against portable.

#include <gtest/gtest.h>

#include <algorithm>

#include "convolution_sweep.h"
#include "support/executors.h"
#include "support/targets.h"

namespace qkiln::testing {
namespace {

bool takes(std::string_view kind, const ConvolutionCase& problem, const NamedTarget& target) {
  return problem.plan(engine_for(target)).convolution.kernel_name().find(kind) != std::string::npos;
}

/// With short steps, and with long ones if they fit in a tap. Half of the problems run in shares that start anywhere.
void expect_direct_match(const ConvolutionShape& shape, ConvolutionData data) {
  if (::testing::Test::HasFailure()) return;
  data.seed = seed_for(shape, data);
  const ConvolutionCase problem(shape, data);
  const Bytes expected = problem.expected();
  BackwardExecutor executor(3);
  const auto expect_match_on = [&](const NamedTarget& target, bool has_long_steps) {
    EXPECT_TRUE(takes("direct_", problem, target)) << target.name << ": " << problem.description;
    EXPECT_EQ(takes("long_", problem, target), has_long_steps) << target.name << ": " << problem.description;
    EXPECT_TRUE(problem.writes(expected, engine_for(target), all_placements, data.seed % 2 == 0 ? &executor : nullptr))
        << target.name << ": " << problem.description;
  };
  for (const NamedTarget& plain : tested_instruction_sets()) {
    expect_match_on(avoiding_long_steps(preferring_direct(plain)), false);
    const int step_inputs = plain.target.dot == isa::Dot::fused ? 16 : 8;
    if (shape.in_channels / shape.groups >= step_inputs) expect_match_on(preferring_long_steps(plain), true);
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

TEST(Direct, EveryCountOfChannelsInTheSegments) {
  for (int outputs = 1; outputs <= 21; ++outputs)
    expect_direct_match(dense(47 + outputs, outputs, {3, 2 + outputs}, {2, 1}, {1, 2}));
}

TEST(Direct, LongStepsReadWeightsInAnyOrder) {
  for (const WeightsOrder order : {WeightsOrder::oihw, WeightsOrder::ohwi, WeightsOrder::hwio}) {
    for (const int outputs : {3, 16, 21}) {
      // The same bytes are other weights in each order.
      ConvolutionCase problem(dense(300, outputs, {3, 7}, {2, 3}), {.weight_zero_points = ZeroPoints::per_channel});
      problem.weights_desc.order = order;
      const Bytes expected = problem.expected();
      for (const NamedTarget& plain : tested_instruction_sets()) {
        const NamedTarget target = preferring_long_steps(plain);
        EXPECT_TRUE(takes("direct_long_", problem, target)) << target.name << ": " << problem.description;
        EXPECT_TRUE(problem.writes(expected, engine_for(target), all_placements))
            << target.name << ": " << problem.description;
      }
    }
  }
}

TEST(Direct, IsAmongTheShapesOfEachFamily) {
  for (const Isa isa : {Isa::avx_vnni, Isa::avx512_vnni}) {
    for (const std::string_view kind : {"direct_bytes", "direct_long_bytes"}) {
      EXPECT_TRUE(std::ranges::any_of(
          shape_of_each_family(),
          [&](const ConvolutionShape& shape) { return takes(kind, ConvolutionCase(shape), target_of(isa)); }))
          << to_string(isa) << ", " << kind;
    }
  }
}

}  // namespace
}  // namespace qkiln::testing
