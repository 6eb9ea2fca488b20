// Properties that plans must have however they are tuned.

#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "kernels/folding.h"
#include "kernels/product/doubled_steps.h"
#include "plans.h"
#include "reorder/loops.h"
#include "reorder/plan.h"
#include "support/elements.h"
#include "support/random.h"
#include "support/targets.h"

namespace qkiln::testing {
namespace {

using reorder::Stream;

TEST(ConvolutionPlan, HeightAndBatchChangeNothingButCropping) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    for (const Layer& packed_for : varied_layers()) {
      Layer layer = packed_for;
      const std::vector<LayerPlan> first = plans_for(layer, target);
      for (const auto& [batch, height] : {std::pair(1, 1), std::pair(5, 2), std::pair(1000, 100003)}) {
        layer.batch = batch;
        layer.image[1] = height;
        const auto same = [](const LayerPlan& a, const LayerPlan& b) {
          // The depthwise family decides for each size whether to crop.
          if (a.kernel_name != b.kernel_name)
            return (a.kernel_name + b.kernel_name).find("cropped") != std::string::npos;
          return a.spec == b.spec && a.scratch_bytes == b.scratch_bytes;
        };
        EXPECT_TRUE(std::ranges::equal(plans_for(layer, target, &packed_for), first, same))
            << name << ", " << to_string(layer);
      }
    }
  }
}

Layer on_image(Layer layer, Index side) {
  layer.image = {1, side, side};
  return layer;
}

TEST(ConvolutionPlan, DirectFiltersOfOtherSizesShareTheirCode) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    std::vector<kernels::direct::Spec> specs;
    for (const Layer& layer : {Layer{1, 8, 16, {1, 3, 3}}, Layer{1, 8, 16, {1, 1, 7}, 2}}) {
      for (const LayerPlan& plan : plans_for(on_image(layer, 28), target)) {
        if (const auto* const spec = std::get_if<kernels::direct::Spec>(&plan.spec)) specs.push_back(*spec);
      }
    }
    ASSERT_EQ(specs.size(), 2U) << name;
    EXPECT_TRUE(specs[0] == specs[1]) << name;
  }
}

TEST(ConvolutionPlan, SmallDepthwiseFiltersRoll) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    std::vector<Layer> layers{{192, 1, 1, {1, 3, 3}},
                              {192, 1, 1, {1, 3, 3}, 2},
                              {192, 1, 1, {1, 3, 3}, 1, 2},
                              {192, 1, 1, {1, 5, 5}, 2},
                              {192, 1, 1, {3, 3, 3}}};
    if (target.registers > 16) layers.push_back({192, 1, 1, {1, 5, 5}});
    for (Layer& layer : layers) {
      for (const Index side : {14, 33, 300}) {
        layer.image = {layer.kernel[0] > 1 ? 16 : 1, side, side};
        const std::vector<LayerPlan> plans = plans_for(layer, target);
        const auto chosen = std::ranges::find(plans, true, &LayerPlan::is_chosen);
        ASSERT_NE(chosen, plans.end());
        EXPECT_EQ(std::get<kernels::depthwise::Spec>(chosen->spec).bands.schedule,
                  kernels::depthwise::Schedule::rolling)
            << name << ", " << to_string(layer);
      }
    }
  }
}

bool copies_windows(const Layer& layer, const isa::Target& target) {
  const std::vector<LayerPlan> plans = plans_for(layer, target);
  return std::ranges::any_of(plans, [](const LayerPlan& plan) { return plan.is_chosen && plan.copies_windows; });
}

TEST(ConvolutionPlan, GroupsOf8To32CopyNoWindows) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    for (Index size = 8; size <= 32; ++size) {
      for (const auto& [stride, side] : {std::pair(1, 7), {1, 28}, {2, 14}, {2, 56}}) {
        for (const Spread spread : all_spreads) {
          const Layer layer{8, size, size, {1, 3, 3}, stride, 1, spread};
          EXPECT_FALSE(copies_windows(on_image(layer, side), target))
              << name << ", " << to_string(layer) << ", side " << side;
        }
      }
    }
  }
}

TEST(ConvolutionPlan, GroupsCopyNoWindowsOfDilatedOr3DFilters) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    for (const Index size : {8, 16, 24, 32}) {
      for (Layer layer : {Layer{8, size, size, {1, 3, 3}, 1, 2}, Layer{8, size, size, {1, 3, 3}, 1, 4},
                          Layer{8, size, size, {3, 3, 3}}, Layer{8, size, size, {3, 3, 3}, 2}}) {
        layer.image = {layer.kernel[0] > 1 ? 16 : 1, 28, 28};
        EXPECT_FALSE(copies_windows(layer, target)) << name << ", " << to_string(layer);
      }
    }
  }
}

TEST(ConvolutionPlan, GroupsCopyNoWindowsOfLargeFilters) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    for (Layer layer : {Layer{4, 24, 24, {1, 11, 11}, 2}, Layer{4, 32, 32, {3, 7, 7}, 2}}) {
      layer.image = {layer.kernel[0] > 1 ? 16 : 1, 96, 96};
      EXPECT_FALSE(plans_for(layer, target).front().copies_windows) << name << ", " << to_string(layer);
    }
  }
}

TEST(ConvolutionPlan, ListedStepsCopyDeepWindowsOnlyIfThoseOverlapLittleOrAreVeryLong) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    if (target.dot == isa::Dot::fused) continue;
    for (const auto& [layer, copies] : {std::pair(Layer{1, 256, 16, {1, 4, 4}}, false),
                                        {Layer{1, 1024, 16, {1, 3, 3}}, false},
                                        {Layer{1, 384, 16, {1, 3, 3}, 2}, true},
                                        {Layer{1, 1100, 16, {1, 4, 4}}, true}}) {
      const LayerPlan dense = plans_for(on_image(layer, 48), target).front();
      EXPECT_EQ(dense.copies_windows, copies) << name << ", " << to_string(layer);
      EXPECT_LT(dense.scratch_bytes, 2 << 20) << name << ", " << to_string(layer);
    }
  }
}

TEST(ConvolutionPlan, FirstLayersCopyWindowsOnlyIfDilated) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    for (const Index dilation : {1, 2}) {
      for (const Layer& layer : {Layer{1, 3, 32, {1, 3, 3}, 2, dilation}, Layer{1, 3, 64, {1, 7, 7}, 2, dilation}}) {
        const LayerPlan dense = plans_for(on_image(layer, 224), target).front();
        EXPECT_EQ(dense.copies_windows, dilation > 1) << name << ", " << to_string(layer);
      }
    }
  }
}

TEST(Folding, FitsANarrowImageOnlyIfItsSizeIsKnown) {
  const isa::Target& avx2 = target_of(Isa::avx2).target;
  for (const auto& [width, is_hinted, times] :
       {std::tuple(5, true, 5), {14, true, 7}, {28, true, 7}, {28, false, 8}, {32, true, 8}, {255, true, 8}}) {
    kernels::WeightsView weights{.filter = {.groups = 1, .group_inputs = 16, .group_outputs = 1},
                                 .is_hinted = is_hinted};
    weights.filter.window[2] = {.kernel = 3, .input = width, .output = width, .pad = 1};
    const std::vector<kernels::Fold> folds = folds_of(weights, avx2);
    ASSERT_EQ(folds.size(), 2U) << "width " << width;
    EXPECT_EQ(folds.front().times, times) << "width " << width;
    EXPECT_EQ(folds.back().times, 2) << "one for each segment, width " << width;
  }
}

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
  const StepRules rules{.lanes = 8, .runs = 2, .run_pitch = 100};
  EXPECT_EQ(steps_for({1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1}, rules), (Steps{{{0, 2, 100, 102}, {}}}));
  // An unsafe first pair cannot be parted by starting earlier.
  EXPECT_EQ(steps_for({1, 1, 1, 1, 0, 0, 127, 127, 1, 1, 1, 1}, rules), (Steps{{{0, 102}, {101, 100}}}));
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

/// The offsets of an element's source and scale, or nothing for padding.
using Origin = std::optional<std::array<Index, 2>>;
/// By the destination's offset.
using Writes = std::multimap<Index, Origin>;

void walk(const reorder::Nest& nest, std::size_t level, reorder::Offsets offsets, Writes& writes) {
  if (level == nest.loops.size()) {
    const Origin origin = std::array{offsets[Stream::src], offsets[Stream::dst_scale]};
    writes.emplace(offsets[Stream::dst], nest.is_padding ? std::nullopt : origin);
    return;
  }
  for (Index iteration = 0; iteration < nest.loops[level].extent; ++iteration) {
    walk(nest, level + 1, offsets, writes);
    reorder::advance(offsets, nest.loops[level], 1);
  }
}

/// For a destination of bytes.
Writes expected_writes(const reorder::Problem& problem, int scale_axis) {
  Writes writes;
  Dims index(problem.dst.rank());
  do {
    writes.emplace(problem.dst.offset_of(index),
                   std::array{problem.src.offset_of(index) * size_of(problem.src.type()), index[scale_axis] * 4});
  } while (advance(index, problem.dst.dims()));
  for (Index offset = 0; !problem.dst.blocks().empty() && offset < product(problem.dst.padded_dims()); ++offset) {
    if (!writes.contains(offset)) writes.emplace(offset, std::nullopt);
  }
  return writes;
}

MemoryDesc draw_layout(const Dims& dims, DataType type, Random& random) {
  if (random.one_in(5)) {
    // With gaps, and backwards along one axis.
    return MemoryDesc::strided(dims, type, {2, 2 * dims[0] * dims[2] + 1, -2 * dims[0]}, 2 * dims[0] * dims[2]);
  }
  return {dims, type,
          random.one_of({"abc", "acb", "cba", "aBc4b", "aBc8b", "aBc3b", "Abc6a", "ABc4b2a", "ABc2b4a2b", "bCa5c"})};
}

void expect_normal_form(const reorder::Nest& nest) {
  for (std::size_t level = 0; level < nest.loops.size(); ++level) {
    const reorder::Loop& loop = nest.loops[level];
    EXPECT_GT(loop.extent, 1);
    EXPECT_GT(loop.pitches[Stream::dst], 0);
    if (level == 0) continue;
    reorder::Offsets end{};
    reorder::advance(end, loop, loop.extent);
    EXPECT_NE(nest.loops[level - 1].pitches, end);
    EXPECT_GT(nest.loops[level - 1].pitches[Stream::dst], loop.pitches[Stream::dst]);
  }
}

TEST(ReorderNests, WriteEachElementOnceFromItsSource) {
  Random random(1);
  for (int round = 0; round < 300; ++round) {
    const Dims dims{random.between(1, 9), random.between(1, 26), random.between(1, 6)};
    const int scale_axis = random.int32(0, 2);
    const reorder::Problem problem{draw_layout(dims, DataType::f32, random),
                                   draw_layout(dims, DataType::u8, random),
                                   {.dst_scales = Axes::of({scale_axis})}};
    SCOPED_TRACE(to_string(problem.src) + " to " + to_string(problem.dst));
    Writes writes;
    for (const reorder::Nest& nest : reorder::make_nests(problem)) {
      expect_normal_form(nest);
      walk(nest, 0, nest.origin, writes);
    }
    ASSERT_TRUE(writes == expected_writes(problem, scale_axis));
  }
}

TEST(ReorderPlan, BuffersOnlyTransposesThatCrowdTheCache) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    for (const DataType type : {DataType::u8, DataType::f32}) {
      for (const Index side : {1000, 1024}) {
        const reorder::Plan plan =
            reorder::make_plan({{{side, side}, type, "ab"}, {{side, side}, type, "ba"}, {}}, target);
        EXPECT_EQ(plan.nests.at(0).buffers_boxes, side == 1024) << name;
      }
    }
  }
}

TileGrid<4>::Tile first_box(const Dims& dims, DataType type, const char* from, const char* to,
                            const isa::Target& target) {
  TileGrid<4>::Tile first;
  const reorder::Plan plan = reorder::make_plan({{dims, type, from}, {dims, type, to}, {}}, target);
  plan.nests.at(0).boxes.for_each({0, 1}, [&](const TileGrid<4>::Tile& box) { first = box; });
  return first;
}

TEST(ReorderPlan, CrowdedPixelsOfFloatsNeedNoBufferIfFewFillALine) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    const auto [outer, images, pixels, channels] = first_box({1, 256, 28, 28}, DataType::f32, "nhwc", "nchw", target);
    EXPECT_EQ(pixels.size(), 16) << name;
    EXPECT_EQ(channels.size(), 256) << name;
    for (const auto& [dims, buffers] : {std::pair(Dims{1, 256, 28, 28}, false),
                                        {{1, 256, 32, 32}, true},
                                        {{1, 1024, 28, 28}, true},
                                        {{1, 256, 150, 150}, true}}) {
      const reorder::Plan plan =
          reorder::make_plan({{dims, DataType::f32, "nhwc"}, {dims, DataType::f32, "nchw"}, {}}, target);
      EXPECT_EQ(plan.nests.at(0).buffers_boxes, buffers) << name << ", " << dims[1] << " channels of side " << dims[2];
    }
  }
}

TEST(ReorderPlan, TakesFewBlocksOfAPixelAtOnceOnlyIfTheyCrowdTheCache) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    for (const Index side : {30, 32}) {
      const Index blocks = first_box({1, 1024, side, side}, DataType::u8, "nChw16c", "nhwc", target).back().size();
      EXPECT_EQ(blocks <= target.tuning.l1_ways, side == 32) << name << " takes " << blocks;
    }
  }
}

TEST(ReorderPlan, TransposesOfFewChannelsReadLongRunsOfOneImage) {
  const Dims dims{32, 10, 60, 120};
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    const auto [outer, images, channels, pixels] = first_box(dims, DataType::f32, "nchw", "nhwc", target);
    EXPECT_EQ(images.size(), 1) << name;
    EXPECT_EQ(channels.size(), 10) << name;
    EXPECT_GE(pixels.size(), 1024) << name;
  }
}

TEST(ReorderPlan, BlockedWeightsTakeFewCalls) {
  const Dims dims{256, 256, 3, 3};
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    for (const char* from : {"oihw", "ohwi", "hwio"}) {
      for (const char* to : {"OIhw2i8o4i", "OIhw4i16o4i", "OhwI16o4i"}) {
        const reorder::Plan plan =
            reorder::make_plan({{dims, DataType::f32, from}, {dims, DataType::s8, to}, {}}, target);
        EXPECT_GE(product(dims) / plan.nests.at(0).boxes.count(), 2048) << name << ", " << from << " to " << to;
      }
    }
  }
}

TEST(ReorderPlan, CopiesFourInputsAsOneElement) {
  const Dims dims{64, 64, 3, 3};
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    const reorder::Plan plan =
        reorder::make_plan({{dims, DataType::s8, "ohwi"}, {dims, DataType::s8, "OIhw4i16o4i"}, {}}, target);
    EXPECT_EQ(name_of(plan.nests.at(0).spec), "reorder_transpose_s32_to_s32") << name;
  }
}

TEST(ReorderPlan, FetchesAheadOnlyInTransposesThatComeFromMemory) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    for (const Index batch : {1, 64}) {
      const Dims dims{batch, 48, 50, 50};
      for (const std::string layout : {"nchw", "nhwc"}) {
        const reorder::Plan plan =
            reorder::make_plan({{dims, DataType::f32, "nchw"}, {dims, DataType::u8, layout}, {}}, target);
        EXPECT_EQ(plan.nests.at(0).spec.fetches_rows, batch > 1 && layout == "nhwc") << name;
      }
    }
  }
}

TEST(ReorderNests, EqualLayoutsWithoutPaddingAreOneLoop) {
  for (const char* layout : {"nchw", "nhwc", "nChw8c", "OIhw4i16o4i"}) {
    const Dims dims{32, 48, 5, 7};
    const auto nests = reorder::make_nests({{dims, DataType::f32, layout}, {dims, DataType::u8, layout}, {}});
    ASSERT_EQ(nests.size(), 1) << layout;
    ASSERT_EQ(nests[0].loops.size(), 1) << layout;
    EXPECT_EQ(nests[0].loops[0].extent, product(dims));
  }
}

}  // namespace
}  // namespace qkiln::testing
