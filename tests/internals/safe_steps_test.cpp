// Listed steps must not saturate, and must add up to the weights.

#include <gtest/gtest.h>

#include <algorithm>

#include "kernels/product/doubled_steps.h"
#include "plans.h"
#include "support/random.h"

namespace qkiln::testing {
namespace {

using kernels::product::SafeSteps;
using kernels::product::StepRules;

/// A lane's sum as a linear function: the factor of each source byte, and then a constant.
std::vector<Index> sum_of_steps(const SafeSteps& steps, std::span<const std::int8_t> stored, int lane, Index depth,
                                Index mirror_offset) {
  std::vector<Index> terms(depth + 1);
  terms.back() = static_cast<std::int32_t>(steps.sums[lane].missing);
  for (std::size_t step = 0; step < steps.offsets.size(); ++step) {
    const auto weights = stored.subspan((step * steps.sums.size() + lane) * 4, 4);
    const bool mirrored = mirror_offset != 0 && steps.offsets[step] >= mirror_offset;
    const Index start = steps.offsets[step] - (mirrored ? mirror_offset : 0);
    EXPECT_TRUE(start >= 0 && start + 4 <= depth) << "step " << step << " reads beyond the run";
    for (int byte = 0; byte < 4; ++byte) {
      const bool flipped = mirrored && (start + byte) % 2 != 0;
      terms.at(start + byte) += flipped ? -weights[byte] : weights[byte];
      if (flipped) terms.back() += UINT8_MAX * weights[byte];
    }
  }
  return terms;
}

/// A word is most extreme with a source of 255 under all its weights of one sign, and of 0 under the others.
bool words_stay_in_range(std::span<const std::int8_t> stored, const StepRules& rules, Index steps_together) {
  const Index step_pitch = rules.lanes * 4;
  const Index together = steps_together * step_pitch;
  if (std::ssize(stored) % together != 0) return false;
  for (Index word = 0; word < std::ssize(stored); word += 2) {
    if (word % together >= step_pitch) continue;
    int highest = 0;
    int lowest = 0;
    for (Index pair = word; pair < word + together; pair += step_pitch) {
      for (const std::int8_t weight : stored.subspan(pair, 2)) (weight > 0 ? highest : lowest) += UINT8_MAX * weight;
    }
    if (highest > INT16_MAX || lowest < INT16_MIN) return false;
  }
  return true;
}

void expect_safe_and_exact(const kernels::WeightMatrix& matrix, const StepRules& rules, Spread spread) {
  // It is reused, as a packer does, so stale columns would show.
  static kernels::product::SafeStepFinder finder;
  const auto stream = kernels::WeightStream::of(matrix);
  std::vector<std::int8_t> stored(finder.find(stream, rules, {}).offsets.size() * rules.lanes * 4);
  const SafeSteps steps = finder.find(stream, rules, std::as_writable_bytes(std::span(stored)));
  ASSERT_EQ(stored.size(), steps.offsets.size() * rules.lanes * 4);
  const Index doubled = double_steps(steps, std::as_writable_bytes(std::span(stored)), rules);
  EXPECT_TRUE(words_stay_in_range(stored, rules, 1));
  EXPECT_TRUE(words_stay_in_range(std::span(stored).first(doubled * rules.lanes * 4), rules, 2));
  if (spread == Spread::small || spread == Spread::medium) {
    EXPECT_LE(std::ssize(steps.offsets), ceil_div(matrix.depth, 4));
  }
  if (spread == Spread::small) {
    EXPECT_EQ(doubled, std::ssize(steps.offsets) / 2 * 2);
  }
  const Index read = std::max<Index>(matrix.depth, 4);
  for (int lane = 0; lane < rules.lanes; ++lane) {
    std::vector<Index> expected(read + 1);
    for (Index k = 0; lane < matrix.outputs && k < matrix.depth; ++k) {
      expected[k] = (*matrix.at(lane, k) ^ matrix.sign_bit()) - matrix.unsigned_zero_point(lane);
    }
    EXPECT_EQ(sum_of_steps(steps, stored, lane, read, rules.mirror_offset), expected) << "lane " << lane;
  }
}

TEST(SafeSteps, CannotSaturateAndAddUpToTheWeights) {
  std::vector<std::uint8_t> spare;
  for (const Spread spread : all_spreads) {
    for (const Index depth : {1, 3, 4, 5, 27, 64, 128, 129, 258, 701, 1203}) {
      const Layer layer{.group_inputs = depth, .group_outputs = 27, .spread = spread};
      const LayerWeights weights(layer);
      for (const auto& [outputs, lanes] :
           {std::pair(Range{0, 16}, 16), {{16, 27}, 16}, {{16, 24}, 8}, {{24, 27}, 8}, {{24, 27}, 4}}) {
        for (const StepRules& rules : {StepRules{lanes}, {lanes, round_up(depth, 32)}}) {
          SCOPED_TRACE(qkiln::join({to_string(layer), ", mirror at ", rules.mirror_offset, ", outputs ", outputs.begin,
                                    " to ", outputs.end, " in ", lanes, " lanes"}));
          expect_safe_and_exact(weights.reader.matrix(outputs, {0, depth}, spare), rules, spread);
        }
      }
    }
  }
}

/// The offsets of the steps for one output's weights: the doubled ones, and then the single ones.
std::array<std::vector<int>, 2> steps_for(std::vector<std::int8_t> weights, std::optional<StepRules> doubling = {}) {
  const kernels::WeightMatrix matrix{.data = reinterpret_cast<const std::uint8_t*>(weights.data()),
                                     .outputs = 1,
                                     .depth = std::ssize(weights),
                                     .output_pitch = std::ssize(weights)};
  const StepRules rules = doubling.value_or(StepRules{.lanes = 8});
  std::vector<std::byte> room(weights.size() * rules.lanes * 4);
  kernels::product::SafeStepFinder finder;
  const SafeSteps steps = finder.find(kernels::WeightStream::of(matrix), rules, room);
  const auto first_single = steps.offsets.begin() + (doubling ? double_steps(steps, room, rules) : 0);
  return {std::vector(steps.offsets.begin(), first_single), std::vector(first_single, steps.offsets.end())};
}

TEST(SafeSteps, AnUnsafePairCostsOneByteOfAStep) {
  EXPECT_EQ(steps_for({1, 1, 1, 1, 64, 64, 1, 1, 1, 1, 1, 1})[1], (std::vector{0, 4, 8}));
  EXPECT_EQ(steps_for({1, 1, 1, 1, 64, 65, 1, 1, 1, 1, 1})[1], (std::vector{0, 3, 7}));
  EXPECT_EQ(steps_for({1, 1, 1, 1, 1, 1, 64, 65, 1, 1, 1})[1], (std::vector{0, 4, 7}));
}

TEST(SafeSteps, StayWithinTheirRuns) {
  using Steps = std::array<std::vector<int>, 2>;
  const StepRules rules{.lanes = 8, .runs = 2, .layout = {.row_pitch = 100}};
  EXPECT_EQ(steps_for({1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1}, rules), (Steps{{{0, 2, 100, 102}, {}}}));
  // An unsafe first pair cannot be parted by starting earlier.
  EXPECT_EQ(steps_for({1, 1, 1, 1, 0, 0, 127, 127, 1, 1, 1, 1}, rules), (Steps{{{0, 102}, {101, 100}}}));
}

TEST(SafeSteps, OfADilatedRowLieATapApart) {
  const StepRules rules{.lanes = 8, .runs = 4, .layout = {.row_pitch = 100, .row_runs = 2, .tap_pitch = 12}};
  const std::vector<std::int8_t> never_doubled(16, 40);
  EXPECT_EQ(steps_for(never_doubled, rules)[1], (std::vector{112, 100, 12, 0}));
}

TEST(SafeSteps, AreDoubledWithAnyPartnerThatLeavesRoom) {
  using Steps = std::array<std::vector<int>, 2>;
  const StepRules plain{.lanes = 8};
  const StepRules mirrored{.lanes = 8, .mirror_offset = 32};
  EXPECT_EQ(steps_for({1, 1, 32, 32, 1, 1, 32, 31}, plain), (Steps{{{0, 4}, {}}}));
  EXPECT_EQ(steps_for({1, 1, 32, 32, 1, 1, 32, 32}, plain), (Steps{{{}, {4, 0}}}));
  EXPECT_EQ(steps_for({1, 1, -32, -32, 1, 1, -32, -32}, plain), (Steps{{{}, {4, 0}}}));
  EXPECT_EQ(steps_for({1, 1, 32, 32, 1, 1, 32, 32, 1, 1, -63, -64}, plain), (Steps{{{0, 8}, {4}}}));
  EXPECT_EQ(steps_for({1, 1, 32, 32, 1, 1, 32, 32}, mirrored), (Steps{{{32, 4}, {}}}));
  // It has no opposite in s8.
  EXPECT_EQ(steps_for({1, 1, 1, -128, 1, 1, 1, -1}, mirrored), (Steps{{{}, {4, 0}}}));
}

}  // namespace
}  // namespace qkiln::testing
