// Small groups against portable, with every way in which their cells are made.

#include <gtest/gtest.h>

#include "convolution_sweep.h"
#include "support/elements.h"
#include "support/executors.h"
#include "support/targets.h"

namespace qkiln::testing {
namespace {

TEST(Grouped, EveryGroupCountAtCommonWidths) {
  for (const int width : {2, 3, 4, 8}) {
    for (int groups = 2; groups <= 1 + (66 / width); ++groups) {
      expect_match(grouped(groups, width, width, {3, 6}, {3, 3}));
    }
  }
  for (const int width : {16, 32}) {
    for (const int groups : {2, 3, 5}) expect_match(grouped(groups, width, width, {5, 7}, {3, 3}));
  }
}

TEST(Grouped, InputsAndOutputsPerGroupDiffer) {
  for (const int inputs : {2, 3, 4, 5, 8, 12, 16, 17, 32}) {
    for (const int outputs : {1, 2, 3, 4, 6, 8, 16, 20, 32}) {
      expect_match_once(grouped(5, inputs, outputs, {4, 7}, {3, 3}, {2, 2}));
      expect_match_once(grouped(3, inputs, outputs, {2, 9}, {1, 1}));
    }
  }
}

TEST(Grouped, EveryWidth) {
  for (const int channels : {2, 4, 8}) {
    for (int width = 1; width <= 30; ++width) expect_match_once(grouped(8, channels, channels, {2, width}, {3, 3}));
  }
}

TEST(Grouped, EvenGroupsThatFillWholeVectors) {
  for (const int channels : {4, 8, 16}) {
    for (int width = 1; width <= 15; ++width) {
      const int stride = 1 + (width % 2);
      expect_match_once(grouped(128 / channels, channels, channels, {3, width}, {3, 3}, {stride, stride}));
    }
  }
}

NamedTarget avoiding_broadcasts(NamedTarget target) {
  target.name += " avoiding broadcasts";
  target.target.tuning.depthwise.busy_sums = INT32_MAX;
  return target;
}

TEST(Grouped, EvenGroupsWithEveryTail) {
  for (const int size : {4, 8, 16}) {
    for (int channels = 48 + size; channels < 128; channels += size) {
      const ConvolutionShape shape = grouped(channels / size, size, size, {2, 3 + channels % 11}, {3, 3});
      expect_match_with_hint(shape);
      expect_match_once(grouped(channels / size, size, size, {3, 2, 17}, {2, 2, 2}, {1, 2, 2}));
      const ConvolutionCase problem(shape, {.with_hint = true});
      EXPECT_EQ(problem.plan(engine_for(avoiding_broadcasts(target_of(Isa::avx512_vnni)))).convolution.kernel_name(),
                "avx512_vnni:grouped_evenly_bytes")
          << problem.description;
      const Bytes expected = problem.expected();
      for (const NamedTarget& target : tested_instruction_sets()) {
        EXPECT_TRUE(problem.writes(expected, engine_for(avoiding_broadcasts(target)), all_placements))
            << target.name << ": " << problem.description;
      }
    }
  }
}

TEST(Grouped, GroupsThatFillWholeBands) {
  for (int width = 1; width <= 17; ++width) {
    const int inputs = 4 + (4 * (width % 8));
    expect_match_with_hint(grouped(2, inputs, width % 3 == 0 ? 64 : 32, {3, width}, {3, 3}));
  }
  expect_match_with_hint(grouped(2, 32, 32, {2, 3, 9}, {3, 2, 6}, {1, 2, 1}));
  expect_match_with_hint(grouped(3, 20, 32, {3, 40}, {3, 3}, {}, {1, 2}));
  expect_match_with_hint(batched(grouped(2, 8, 32, {2, 2}, {3, 3}), 20));
}

/// For groups of over 16 inputs, whose cells no shuffle can make.
void expect_broadcast_match(const NamedTarget& named, const ConvolutionShape& shape, ConvolutionData data) {
  // Copying is so dear that every group which can is read in place.
  NamedTarget target = avoiding_direct({named.name + " with dear copies", named.isa, named.target});
  target.target.tuning.cycles.move = 100;
  data.with_hint = true;
  const ConvolutionCase problem(shape, data);
  const Engine& engine = engine_for(target);
  EXPECT_NE(problem.plan(engine).convolution.kernel_name().find("grouped_broadcast"), std::string::npos)
      << target.name << ": " << problem.description;
  EXPECT_TRUE(problem.writes(problem.expected(), engine, all_placements)) << target.name << ": " << problem.description;
}

TEST(Grouped, BandsThatAreAGroupAndFillNoWholeVector) {
  for (const NamedTarget& target : tested_instruction_sets()) {
    const int lanes = target.target.lanes();
    for (const int outputs : {lanes + 1, 2 * lanes - 1, 2 * lanes + 3, 3 * lanes, 9 * lanes}) {
      const int stride = 1 + outputs % 2;
      for (const ConvolutionData& data : usual_data()) {
        expect_broadcast_match(target, grouped(3, 28, outputs, {4, 23}, {3, 3}, {stride, stride}), data);
      }
    }
  }
}

TEST(Grouped, FusedProductsTakeBandsOfOneVector) {
  for (const NamedTarget& target : tested_instruction_sets()) {
    if (target.target.dot != isa::Dot::fused) continue;
    const int lanes = target.target.lanes();
    for (int width = 8; width <= 45; ++width) {
      const int stride = 1 + width % 3 / 2;
      const ConvolutionShape shape = grouped(5, 20, lanes - width % (lanes / 2), {3, width}, {3, 3}, {stride, stride});
      expect_broadcast_match(target, shape, usual_data()[width % usual_data().size()]);
    }
    for (const Stage& stage : all_stages()) {
      expect_broadcast_match(target, grouped(5, 20, lanes, {2, 28}, {2, 3}), {.stage = stage});
    }
  }
}

TEST(Grouped, SmallGroupsShareWinogradsTransformOfTheSource) {
  for (const NamedTarget& named : tested_instruction_sets()) {
    // Products are so dear that Winograd takes every group.
    NamedTarget target{named.name + " with dear products", named.isa, named.target};
    isa::Cycles& cycles = target.target.tuning.cycles;
    cycles.word_step = cycles.byte_step = cycles.signed_byte_step = cycles.doubled_byte_step = 1000;
    target.target.tuning.winograd.least_group_steps = 0;
    for (const auto& [groups, inputs] : {std::pair(2, 8), {5, 8}, {11, 12}, {19, 6}, {3, 16}, {7, 24}, {35, 7}}) {
      const ConvolutionCase problem(grouped(groups, inputs, 16, {12, 15}, {3, 3}),
                                    {.src_type = byte_types.at(groups % 2), .with_hint = true});
      const Engine& engine = engine_for(target);
      EXPECT_TRUE(problem.plan(engine).convolution.kernel_name().ends_with("winograd_4x4"))
          << target.name << ": " << problem.description;
      // Shares then start in the middle of the groups that are abreast.
      BackwardExecutor executor(13);
      EXPECT_TRUE(problem.writes(problem.expected(), engine, all_placements, &executor))
          << target.name << ": " << problem.description;
    }
  }
}

}  // namespace
}  // namespace qkiln::testing
