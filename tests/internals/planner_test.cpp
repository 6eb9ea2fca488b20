// Properties that plans of convolutions and pooling must have however they are tuned.

#include <gtest/gtest.h>

#include <algorithm>
#include <utility>

#include "kernels/folding.h"
#include "kernels/pooling/driver.h"
#include "plans.h"
#include "support/targets.h"

namespace qkiln::testing {
namespace {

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

/// Throws if another family is chosen.
kernels::depthwise::MultiplySpec chosen_bands(const Layer& layer, const isa::Target& target) {
  const std::vector<LayerPlan> plans = plans_for(layer, target);
  const auto chosen = std::ranges::find(plans, true, &LayerPlan::is_chosen);
  return std::get<kernels::depthwise::Spec>(plans.at(chosen - plans.begin()).spec).bands;
}

TEST(ConvolutionPlan, LinesOfShortClipsFollowEachOtherThroughTheDepth) {
  for (const NamedTarget& target : all_instruction_sets()) {
    const auto second_axis = [&](const std::array<Index, 3>& image) {
      Layer layer{192, 1, 1, {3, 5, 5}};
      layer.image = image;
      return chosen_bands(layer, target.target).format.axes[1];
    };
    EXPECT_EQ(second_axis({4, 56, 56}), 0) << target.name;
    EXPECT_EQ(second_axis({56, 8, 8}), 1) << target.name;
    EXPECT_EQ(second_axis({4, 224, 224}), 1) << target.name << ": its source is too large";
  }
}

TEST(ConvolutionPlan, SmallDepthwiseFiltersRoll) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    std::vector<Layer> layers{{192, 1, 1, {1, 3, 3}},    {192, 1, 1, {1, 3, 3}, 2}, {192, 1, 1, {1, 3, 3}, 1, 2},
                              {192, 1, 1, {1, 5, 5}, 2}, {192, 1, 1, {1, 5, 5}},    {192, 1, 1, {3, 3, 3}}};
    for (Layer& layer : layers) {
      for (const Index side : {14, 33, 300}) {
        layer.image = {layer.kernel[0] > 1 ? 16 : 1, side, side};
        EXPECT_EQ(chosen_bands(layer, target).schedule, kernels::depthwise::Schedule::rolling)
            << name << ", " << to_string(layer);
      }
    }
  }
}

TEST(ConvolutionPlan, GroupsOfSixteenShareTheirWeightsInTilesWithAStride) {
  for (const Index side : {7, 14, 28}) {
    const Layer layer = on_image({32, 16, 16, {1, 3, 3}, 2}, side);
    EXPECT_EQ(chosen_bands(layer, target_of(Isa::avx512_vnni).target).schedule, kernels::depthwise::Schedule::tiles)
        << to_string(layer);
  }
}

TEST(ConvolutionPlan, BandsWhoseSumsDoNotFitRollInPasses) {
  for (const Isa isa : {Isa::sse41, Isa::avx2, Isa::avx_vnni}) {
    const NamedTarget& target = target_of(isa);
    EXPECT_EQ(chosen_bands(on_image({192, 1, 1, {1, 5, 5}}, 28), target.target).pass_vectors, 2) << target.name;
    EXPECT_EQ(chosen_bands(on_image({192, 1, 1, {1, 1, 4}}, 28), target.target).pass_vectors, 0) << target.name;
  }
}

TEST(ConvolutionPlan, PassesAvoidLinesThatCrowdTheCache) {
  for (const Isa isa : {Isa::avx2, Isa::avx_vnni}) {
    const NamedTarget& target = target_of(isa);
    for (const Index channels : {960, 1024}) {
      const Layer layer = on_image({channels, 1, 1, {1, 3, 3}}, 28);
      EXPECT_EQ(chosen_bands(layer, target.target).pass_vectors > 0, channels == 960)
          << target.name << ", " << channels;
    }
  }
}

TEST(ConvolutionPlan, OnlyLinesThatAreNotCutTakeTwoOutputsInATurn) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    for (const Index side : {27, 28, 3001}) {
      const Layer layer = target.registers > 16 ? Layer{192, 1, 1, {1, 1, 3}} : Layer{192, 1, 1, {1, 5, 5}};
      const kernels::depthwise::MultiplySpec bands = chosen_bands(on_image(layer, side), target);
      EXPECT_EQ(bands.walk.turn_outputs, side > 28 ? 1 : 2) << name << ", " << side;
    }
  }
}

TEST(ConvolutionPlan, OnlyShortLinesOfTilesHaveUnpaddedEnds) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    const Layer layer{192, 1, 1, {1, 13, 13}};
    const kernels::depthwise::UnpaddedEnds ends = chosen_bands(on_image(layer, 56), target).ends;
    EXPECT_EQ(std::pair(ends.before, ends.after), std::pair(Index{6}, Index{6})) << name;
    EXPECT_GE(std::min(ends.opening, ends.closing), 6) << name;
    EXPECT_EQ(chosen_bands(on_image(layer, 200), target).ends.outputs(), 0) << name;
  }
}

/// For a dilated layer with stride 1.
bool takes_strands(const Layer& layer, const isa::Target& target) {
  const kernels::depthwise::MultiplySpec bands = chosen_bands(layer, target);
  return bands.schedule != kernels::depthwise::Schedule::cropped && bands.stride == 1;
}

TEST(ConvolutionPlan, AtrousDepthwiseFiltersShareCellsAlongShortStrands) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    for (const Index channels : {16, 192}) {
      for (const Index strand : {3, 4, 5}) {
        const Layer layer = on_image({channels, 1, 1, {1, 3, 3}, 1, 4}, 4 * strand);
        EXPECT_TRUE(takes_strands(layer, target)) << name << ", " << to_string(layer);
      }
    }
  }
}

TEST(ConvolutionPlan, ShortDepthwiseFiltersTakeNoStrandsThatLiePagesApart) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    for (const Index channels : {448, 512}) {
      Layer layer{channels, 1, 1, {1, 1, 3}, 1, 8};
      layer.image = {1, 1, 3000};
      EXPECT_EQ(takes_strands(layer, target), channels == 448) << name << ", " << to_string(layer);
    }
  }
}

TEST(ConvolutionPlan, ShortUprightFiltersWalkAlongRowsThatLiePagesApart) {
  for (const Isa isa : {Isa::avx2, Isa::avx_vnni, Isa::avx512_vnni}) {
    const NamedTarget& target = target_of(isa);
    for (const Index side : {60, 64}) {
      const Layer layer = on_image({256, 1, 1, {1, 3, 1}}, side);
      EXPECT_EQ(chosen_bands(layer, target.target).format.axes[2], side == 64 ? 2 : 1) << target.name << ", " << side;
    }
  }
}

TEST(ConvolutionPlan, UprightLinesTakeLowerStripesTheMoreTheirRowsCrowd) {
  for (const Isa isa : {Isa::avx512, Isa::avx512_vnni}) {
    const isa::Target& target = target_of(isa).target;
    const kernels::depthwise::Format format = chosen_bands(on_image({64, 1, 1, {1, 3, 1}}, 99), target).format;
    ASSERT_TRUE(format.crosses_rows());
    int fewer_stripes = 0;
    for (const Index width : {99, 104, 96}) {
      const Layer layer{.groups = 64, .kernel = {1, 3, 1}, .image = {1, 1000, width}};
      const kernels::depthwise::Plan plan = make_plan(problem_of(layer), format, target);
      EXPECT_GT(plan.strand_shares, std::exchange(fewer_stripes, plan.strand_shares)) << target.name << ", " << width;
      EXPECT_EQ(plan.work.tile_rows, width) << "a stripe is one box of all the lines";
    }
  }
}

TEST(ConvolutionPlan, StrandsFetchBothEndsOfPixelsThatCrossCacheLines) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    for (const auto& [channels, dilation, fetches] : {std::tuple(48, 6, true), {48, 1, false}, {64, 6, false}}) {
      const Layer layer = on_image({channels, 1, 1, {1, 3, 3}, 1, dilation}, 600);
      EXPECT_EQ(chosen_bands(layer, target).fetches_band_end, fetches) << name << ", " << to_string(layer);
    }
  }
}

bool copies_windows(const Layer& layer, const isa::Target& target) {
  const std::vector<LayerPlan> plans = plans_for(layer, target);
  return std::ranges::any_of(plans, [](const LayerPlan& plan) { return plan.is_chosen && plan.copies_windows; });
}

TEST(ConvolutionPlan, PositionsOfAPatchDoNotCrowdTheCache) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    for (const Layer& layer : {Layer{1, 1024, 8, {1, 3, 3}}, Layer{1, 256, 8, {1, 5, 5}}}) {
      const auto spec = std::get<kernels::winograd::Spec>(plans_for(layer, target).back().spec);
      EXPECT_NE(spec.input_bytes(target) % target.tuning.crowded_pitch, 0) << name << ", " << to_string(layer);
    }
  }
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

TEST(ConvolutionPlan, DeepWindowsTakeHighTilesInAStripWhereL2IsFast) {
  const Layer layer = on_image({1, 256, 256, {1, 3, 3}, 2, 1, Spread::bell}, 40);
  for (const auto& [l1_bytes, is_fast] : {std::pair(32 << 10, false), {48 << 10, true}}) {
    const LayerPlan dense = plans_for(layer, isa::backend_for(Isa::avx2).target_on({.l1_bytes = l1_bytes})).front();
    EXPECT_EQ(dense.copies_windows, !is_fast) << l1_bytes;
    EXPECT_EQ(std::get<kernels::dense::Spec>(dense.spec).panels.format.panel_vectors, is_fast ? 1 : 2) << l1_bytes;
  }
}

TEST(ConvolutionPlan, GroupsOfEightAndSixteenAreStagedInEvenBundles) {
  const isa::Target target = isa::backend_for(Isa::avx2).target_on({});
  const auto bundle_of = [&](Index groups, Index inputs, Index side) {
    const Layer layer = on_image({groups, inputs, inputs, {1, 3, 3}, 2, 1, Spread::bell}, side);
    return std::get<kernels::dense::Spec>(plans_for(layer, target).front().spec).bundle;
  };
  EXPECT_EQ(bundle_of(3, 8, 56).groups, 3);
  EXPECT_EQ(bundle_of(5, 8, 56).groups, 3);
  EXPECT_EQ(bundle_of(32, 8, 56).groups, 4);
  EXPECT_EQ(bundle_of(32, 16, 56).groups, 2);
  EXPECT_EQ(bundle_of(32, 24, 56).groups, 1);
  EXPECT_EQ(bundle_of(32, 8, 56), bundle_of(32, 8, 500)) << "another width can take the same code";
}

TEST(ConvolutionPlan, PixelsTooFarApartForAnInstructionTakeNoBundle) {
  const isa::Target target = isa::backend_for(Isa::avx512).target_on({});
  const Layer layer = on_image({4, 8, 8, {1, 3, 3}, 2, 1, Spread::bell}, 56);
  const kernels::dense::Format format = *kernels::dense::choose_format(LayerWeights(layer).reader, target).format;
  kernels::ConvolutionProblem problem = problem_of(layer);
  for (const auto& [pitch, groups] : {std::pair(1 << 24, 4), {1 << 29, 1}}) {
    problem.src_pitch = pitch;
    EXPECT_EQ(kernels::dense::make_plan(problem, format, target).spec.bundle.groups, groups) << pitch;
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

TEST(ConvolutionPlan, FirstLayersOfOneChannelCopyWindowsOnlyToSaveManySteps) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    if (target.dot != isa::Dot::fused) continue;
    const Index lanes = target.lanes();
    for (const auto& [layer, copies] : {std::pair(Layer{1, 1, 2 * lanes, {1, 3, 3}}, false),
                                        {Layer{1, 1, 2 * lanes, {1, 5, 5}}, false},
                                        {Layer{1, 1, 4 * lanes, {1, 7, 7}, 2}, false},
                                        {Layer{1, 1, 32 * lanes, {1, 5, 5}}, true}}) {
      EXPECT_EQ(plans_for(on_image(layer, 224), target).front().copies_windows, copies)
          << name << ", " << to_string(layer);
    }
  }
}

TEST(PoolingPlan, OnlyLargeSourcesAreFetchedAheadByWholeRowsOfOutputs) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    const auto bytes_ahead = [&](Index batch, Index side) {
      kernels::PoolingProblem problem{.batch = batch, .channels = 24, .src_pitch = 24, .dst_pitch = 24};
      problem.window[1] = problem.window[2] = {.kernel = 2, .stride = 2, .input = side, .output = side / 2};
      return kernels::pooling::spec_for(problem, target).bytes_ahead;
    };
    EXPECT_EQ(bytes_ahead(1, 100), 0) << name;
    EXPECT_EQ(bytes_ahead(100, 100), 2 * 100 * 24) << name;
    EXPECT_EQ(bytes_ahead(10'000, 50), 4 * 50 * 24) << name;
    EXPECT_EQ(bytes_ahead(1, 10'000), target.tuning.pooling.least_ahead_bytes) << name;
  }
}

TEST(Folding, StandsUprightUnlessRowsAreFew) {
  const isa::Target& avx2 = target_of(Isa::avx2).target;
  const kernels::Fold upright{.times = 2, .kind = kernels::Fold::Kind::upright};
  for (const auto& [batch, height, width, suits, has_rival] : {std::tuple(1, 112, 112, true, false),
                                                               {1, 2, 112, false, true},
                                                               {1, 112, 256, true, true},
                                                               {64, 112, 112, true, true}}) {
    SCOPED_TRACE(join({batch, " images of ", height, "x", width}));
    const kernels::ConvolutionProblem problem =
        problem_of({.groups = 16, .kernel = {1, 3, 3}, .batch = batch, .image = {1, height, width}});
    const std::vector<kernels::Fold> folds = kernels::folds_of({.filter = problem.filter, .batch = batch}, avx2);
    EXPECT_EQ(folds.back().is_upright(), suits);
    EXPECT_EQ(std::ranges::count(folds, kernels::Fold::Kind::abreast, &kernels::Fold::kind), has_rival ? 1 : 0);
    const std::vector<kernels::Component> components = upright_components(problem, upright, avx2);
    ASSERT_EQ(components.size(), 4U) << "one Quantization serves all of these";
    EXPECT_EQ(components.front().is_empty, !suits);
    EXPECT_EQ(components.back().is_empty, suits);
  }
}

TEST(Folding, CrowdedRowsWaitNoLongerWhenTheyComeFromMemory) {
  const auto cycles_for_each_image = [](Index batch, Index width) {
    const LayerWeights weights({.groups = 16, .kernel = {1, 3, 3}, .batch = batch, .image = {1, 112, width}});
    const kernels::Fold upright{.times = 2, .kind = kernels::Fold::Kind::upright};
    return total_cycles(weights.reader, upright, 0, 0, target_of(Isa::avx2).target) / real(batch);
  };
  EXPECT_GT(cycles_for_each_image(64, 250), cycles_for_each_image(1, 250));
  EXPECT_DOUBLE_EQ(cycles_for_each_image(64, 256), cycles_for_each_image(1, 256));
}

TEST(Folding, FillsPartsOfVectorsWhereARowIsTooShortForWholeOnes) {
  const kernels::Filter filter = problem_of({.groups = 10, .kernel = {1, 3, 3}, .image = {1, 28, 28}}).filter;
  std::vector<Index> times;
  for (const kernels::Fold fold :
       kernels::folds_of({.filter = filter, .is_hinted = true}, target_of(Isa::avx512_vnni).target)) {
    if (fold.is_upright()) times.push_back(fold.times);
  }
  EXPECT_EQ(times, (std::vector<Index>{6, 12}));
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

}  // namespace
}  // namespace qkiln::testing
