// The ways to hold and run one convolution, none of which may change a bit of its output.

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "qkiln/thread_pool.h"
#include "support/backends.h"
#include "support/checks.h"
#include "support/convolution_case.h"
#include "support/elements.h"
#include "support/executors.h"

namespace qkiln::testing {
namespace {

void expect_on_all_backends(const ConvolutionCase& problem, const std::function<Bytes(const Engine&)>& compute) {
  const Bytes wanted = problem.expected();
  EXPECT_TRUE(check_each_isa(portable_and_tested_isas(), problem.description, [&](const Engine& engine) {
    return same_elements(compute(engine), wanted, problem.desc.dst_type);
  }));
}

Bytes run_with(const PackedWeights& weights, const ConvolutionCase& problem) {
  const Convolution convolution(weights, problem.desc);
  return PlannedConvolution{convolution, Quantization(convolution, problem.values.view())}.run(problem.source);
}

ConvolutionCase resized(ConvolutionCase problem, const Dims& input, const Padding& padding) {
  problem.desc.batch = 2;
  problem.desc.input = input;
  problem.desc.padding = padding;
  problem.desc.src_pixel_stride = 0;
  problem.source.resize(2 * product(input) * problem.weights_desc.in_channels);
  Random(2).fill(problem.source);
  return problem;
}

/// With the weights and the quantization that were made for `first`.
Bytes run_with_values_of(const ConvolutionCase& first, const ConvolutionCase& problem, const Engine& engine) {
  const PackedWeights weights(first.weights_desc, first.weights, first.hint, engine);
  return PlannedConvolution{Convolution(weights, problem.desc),
                            Quantization(Convolution(weights, first.desc), first.values.view())}
      .run(problem.source);
}

/// The problem's weights, moved to these distances along O, I, H and W.
Bytes rearranged(const ConvolutionCase& problem, const Dims& strides) {
  const WeightsDesc& desc = problem.weights_desc;
  const Dims dims{desc.out_channels, desc.in_channels / desc.groups, desc.kernel[0], desc.kernel[1]};
  Bytes moved;
  Dims index(dims.size());
  for (const std::uint8_t weight : problem.weights) {
    const std::size_t offset = std::inner_product(index.begin(), index.end(), strides.begin(), std::int64_t{0});
    moved.resize(std::max(moved.size(), offset + 1), GuardedBuffer::junk);
    moved[offset] = weight;
    advance(index, dims);
  }
  return moved;
}

TEST(ConvolutionUse, WeightsComeInAnyOrder) {
  std::vector<ConvolutionShape> shapes = shape_of_each_family();
  // So many outputs are read in strips of several panels, of two widths.
  for (const std::int64_t outputs : {413, 805}) shapes.push_back(dense(37, outputs, {2, 3}, {2, 2}, {2, 2}));
  // So few are copied a stretch at a time: with whole taps in it, within one tap, and folded.
  shapes.insert(shapes.end(), {dense(45, 19, {6, 5}, {7, 7}, {2, 2}), dense(1301, 9, {3, 3}, {2, 2}, {2, 2}),
                               dense(75, 2, {3, 40}, {3, 3})});
  for (const ConvolutionShape& shape : shapes) {
    const ConvolutionCase problem(shape, {.weights = Fill::wide_bell, .stage = raw_sums});
    const std::int64_t o = shape.out_channels;
    const std::int64_t i = shape.in_channels / shape.groups;
    const std::int64_t h = shape.kernel[0];
    const std::int64_t w = shape.kernel[1];
    const auto expect_same = [&](WeightsOrder order, const Dims& strides, bool by_strides) {
      WeightsDesc desc = problem.weights_desc;
      desc.order = order;
      if (by_strides) desc.memory_strides = strides;
      const GuardedBuffer weights(rearranged(problem, strides), Placement::at_end);
      expect_on_all_backends(
          problem, [&](const Engine& engine) { return run_with(PackedWeights(desc, weights, engine), problem); });
    };
    expect_same(WeightsOrder::oihw, {i * h * w, h * w, w, 1}, false);
    expect_same(WeightsOrder::ohwi, {h * w * i, 1, w * i, i}, false);
    expect_same(WeightsOrder::hwio, {1, o, w * i * o, i * o}, false);
    // IWHO with gaps.
    expect_same(WeightsOrder::oihw, {2, (w * h * o * 3) + 1, o * 3, h * o * 3}, true);
  }
}

TEST(ConvolutionUse, UpdateReplacesEveryValue) {
  for (const ConvolutionShape& shape : shape_of_each_family()) {
    for (std::size_t i = shape.out_channels % 7; i < all_stages().size(); i += 7) {
      Stage stage = all_stages()[i];
      const ConvolutionCase first(shape, {.weight_zero_points = static_cast<ZeroPoints>(i % 3), .stage = stage});
      Random random(i);
      for (const bool per_channel : {false, true}) {
        stage.per_channel = per_channel;
        ConvolutionCase second = first;
        second.values = StageValues(stage, random.int32(0, 255), std::vector(shape.out_channels, 5e4), random);
        expect_on_all_backends(second, [&](const Engine& engine) {
          PlannedConvolution planned = first.plan(engine);
          planned.quantization.update(second.values.view());
          return planned.run(second.source);
        });
      }
    }
  }
}

TEST(ConvolutionUse, WeightsThatLieAbreastServeEveryWidth) {
  ConvolutionShape shape = depthwise(4, {3, 200}, {3, 3});
  const ConvolutionCase wide(shape, {.with_hint = true});
  for (shape.input[1] = 1; shape.input[1] <= 40; ++shape.input[1]) {
    const ConvolutionCase narrow(shape);
    expect_on_all_backends(narrow, [&](const Engine& engine) {
      return run_with(PackedWeights(narrow.weights_desc, narrow.weights, wide.hint, engine), narrow);
    });
  }
}

TEST(ConvolutionUse, UprightWeightsAndTheirQuantizationServeEverySize) {
  for (const int channels : {1, 3, 8}) {
    const ConvolutionCase first(depthwise(channels, {64, 200}, {3, 3}), {.with_hint = true});
    for (const Dims& input : {Dims{1, 70}, Dims{8, 70}, Dims{70, 1}, Dims{9, 10}, Dims{9, 17}, Dims{8, 4096}}) {
      const ConvolutionCase other = resized(first, input, first.desc.padding);
      expect_on_all_backends(other, [&](const Engine& engine) { return run_with_values_of(first, other, engine); });
    }
  }
}

TEST(ConvolutionUse, TrimmedWeightsAndTheirQuantizationServeEverySizeAndPadding) {
  for (const ConvolutionShape& shape :
       {dense(5, 19, {1, 2}, {3, 5}), depthwise(35, {2, 1}, {5, 3}), depthwise(4, {1, 99}, {3, 3})}) {
    const ConvolutionCase first(shape, {.with_hint = true});
    for (const Dims& input : {Dims{1, 1}, Dims{1, 2}, Dims{2, 1}, Dims{1, 70}, Dims{4, 3}}) {
      for (const Padding& padding : {shape.padding, Padding{{4, 4}, {0, 0}}, Padding{{0, 1}, {4, 3}}}) {
        const ConvolutionCase other = resized(first, input, padding);
        expect_on_all_backends(other, [&](const Engine& engine) { return run_with_values_of(first, other, engine); });
      }
    }
  }
}

TEST(ConvolutionUse, WeightsAndQuantizationServeEveryInputSize) {
  for (const ConvolutionShape& shape : shape_of_each_family()) {
    for (const ConvolutionData& data : usual_data()) {
      const ConvolutionCase first(shape, data);
      for (const Dims& input : {Dims{3, 5}, Dims{19, 18}}) {
        const ConvolutionCase other = resized(first, input, {{0, 2}, {1, 0}});
        expect_on_all_backends(other, [&](const Engine& engine) { return run_with_values_of(first, other, engine); });
      }
    }
  }
}

TEST(ConvolutionUse, OnePackingServesBothSourceTypesAndEveryStage) {
  for (const ConvolutionShape& shape : shape_of_each_family()) {
    const ConvolutionCase first(shape);
    for (const Isa isa : tested_isas()) {
      const PackedWeights weights(first.weights_desc, first.weights, engine_for(isa));
      for (const Stage& stage : {raw_sums, Stage{DataType::f32}, Stage{DataType::s8, Rescale::double_rounding}}) {
        // The same seed draws the same weights.
        const ConvolutionCase other(shape, {.src_type = DataType::s8, .stage = stage});
        EXPECT_TRUE(same_elements(run_with(weights, other), other.expected(), stage.dst_type)) << other.description;
      }
    }
  }
}

TEST(ConvolutionUse, ThreadsDoNotChangeTheBits) {
  ThreadPool pool(3);
  for (ConvolutionShape shape : shape_of_each_family()) {
    shape.batch = 2;
    shape.input = {29, 45};
    const ConvolutionCase problem(shape, usual_data()[shape.in_channels % 4]);
    BackwardExecutor many(61);
    for (Executor* executor : std::array<Executor*, 2>{&pool, &many}) {
      expect_on_all_backends(problem, [&](const Engine& engine) {
        return problem.plan(engine).run(problem.source, Placement::misaligned, executor);
      });
    }
  }
}

TEST(ConvolutionUse, OnlyLargeJobsGoToTheExecutor) {
  const ConvolutionCase small(dense(4, 4, {2, 2}, {1, 1}));
  const ConvolutionCase large(dense(64, 64, {56, 56}, {1, 1}));
  const Bytes large_output = large.expected();
  for (const Isa isa : portable_and_tested_isas()) {
    BackwardExecutor executor(4);
    EXPECT_EQ(small.plan(engine_for(isa)).run(small.source, Placement::at_end, &executor), small.expected());
    EXPECT_EQ(executor.tasks_run(), 0) << to_string(isa);
    EXPECT_TRUE(large.writes(large_output, engine_for(isa), all_placements, &executor));
    EXPECT_GT(executor.tasks_run(), 1) << to_string(isa);
  }
}

/// Runs each part into a destination of its own and merges them, since parts that overlap would race.
Bytes run_in_parts(const PlannedConvolution& planned, const Bytes& source, int count) {
  const Convolution& convolution = planned.convolution;
  const GuardedBuffer src(source, Placement::at_end);
  Bytes merged(convolution.dst_bytes(), GuardedBuffer::junk);
  for (int index = 0; index < count; ++index) {
    const GuardedBuffer dst(convolution.dst_bytes());
    const GuardedBuffer scratch(convolution.scratch_bytes());
    convolution.run_part({src, dst, scratch}, planned.quantization, {index, count});
    for (std::size_t i = 0; i < merged.size(); ++i) {
      if (dst.data()[i] == GuardedBuffer::junk) continue;
      if (merged[i] != GuardedBuffer::junk) throw std::runtime_error("two parts wrote byte " + std::to_string(i));
      merged[i] = dst.data()[i];
    }
  }
  return merged;
}

TEST(ConvolutionUse, PartsWriteEachOutputOnce) {
  for (ConvolutionShape shape : shape_of_each_family()) {
    shape.batch = 2;
    shape.input = {9, 11};
    const ConvolutionCase problem(shape);
    for (const int count : {1, 2, 5, 100}) {
      expect_on_all_backends(
          problem, [&](const Engine& engine) { return run_in_parts(problem.plan(engine), problem.source, count); });
    }
  }
}

TEST(ConvolutionUse, OnePartWritesATailAndTheBandThatItOverlaps) {
  for (const int channels : {58, 71, 116, 269}) {
    // A single pixel leaves the parts only its channels to share.
    const ConvolutionCase problem(depthwise(channels, {1, 1}, {3, 3}));
    for (const int count : {2, 5, 100}) {
      expect_on_all_backends(
          problem, [&](const Engine& engine) { return run_in_parts(problem.plan(engine), problem.source, count); });
    }
  }
}

/// The most bytes that one of `count` parts writes, over an even share.
double imbalance_of_parts(const PlannedConvolution& planned, const Bytes& source, int count) {
  const Convolution& convolution = planned.convolution;
  Bytes scratch(convolution.scratch_bytes());
  std::ptrdiff_t most = 0;
  for (int index = 0; index < count; ++index) {
    Bytes dst(convolution.dst_bytes(), GuardedBuffer::junk);
    convolution.run_part({source, dst, scratch}, planned.quantization, {index, count});
    most = std::max(most, std::ssize(dst) - std::ranges::count(dst, GuardedBuffer::junk));
  }
  return static_cast<double>(most * count) / static_cast<double>(convolution.dst_bytes());
}

TEST(ConvolutionUse, ManyPartsShareALayerOfFewBoxesOrTilesEvenly) {
  for (const ConvolutionShape& shape : {dense(256, 256, {7, 7}, {3, 3}), dense(128, 32, {28, 28}, {3, 3}),
                                        dense(960, 64, {7, 7}, {1, 1}), depthwise(48, {32, 32}, {7, 7})}) {
    const ConvolutionCase problem(shape, {.with_hint = true});
    for (const Isa isa : tested_isas()) {
      EXPECT_LE(imbalance_of_parts(problem.plan(engine_for(isa)), problem.source, 16), 1.4)
          << to_string(isa) << ": " << problem.description;
    }
  }
}

TEST(ConvolutionUse, SourceAndDestinationMayBeChannelsOfOnePixel) {
  for (const ConvolutionShape& shape : {depthwise(19, {5, 6}, {3, 3}), dense(19, 19, {5, 6}, {3, 3})}) {
    const ConvolutionCase problem(shape, {.src_gap = 19, .dst_gap = 19});
    expect_on_all_backends(problem, [&](const Engine& engine) {
      const PlannedConvolution planned = problem.plan(engine);
      const std::size_t size = problem.source.size();
      const GuardedBuffer both(size + 19);
      std::ranges::copy(problem.source, both.begin());
      const GuardedBuffer scratch(planned.convolution.scratch_bytes());
      planned.convolution.run({{both.data(), size}, {both.data() + 19, size}, scratch}, planned.quantization);
      Bytes output(both.begin() + 19, both.end());
      for (std::size_t i = 0; i < size; ++i) {
        if (i % 38 >= 19) output[i] = GuardedBuffer::junk;
      }
      return output;
    });
  }
}

TEST(ConvolutionUse, ScratchDoesNotGrowWithBatchOrHeight) {
  for (const ConvolutionShape& shape : shape_of_each_family()) {
    const ConvolutionCase problem(shape);
    for (const Isa isa : portable_and_tested_isas()) {
      const PackedWeights weights(problem.weights_desc, problem.weights, engine_for(isa));
      const auto scratch_for = [&](std::int64_t batch, std::int64_t height) {
        return Convolution(weights, {.batch = batch, .input = {height, 56}, .padding = shape.padding}).scratch_bytes();
      };
      const std::size_t bytes = scratch_for(1, 1000);
      EXPECT_LE(bytes, 1U << 20) << to_string(isa) << ": " << problem.description;
      EXPECT_LE(scratch_for(1000, 1000), bytes) << to_string(isa) << ": " << problem.description;
      EXPECT_LE(scratch_for(1, 1'000'000), bytes) << to_string(isa) << ": " << problem.description;
    }
  }
}

TEST(ConvolutionUse, ReportsShapeAndSizesWithoutATrailingGap) {
  // Random, since packing may drop zeros.
  Bytes filters(90);
  Random(1).fill(filters);
  const PackedWeights weights(
      {.out_channels = 5, .in_channels = 3, .kernel = {3, 2}, .stride = {2, 1}, .dilation = {1, 3}}, filters);
  const Convolution convolution(weights, {.batch = 2,
                                          .input = {8, 7},
                                          .padding = {{1, 0}, {0, 2}},
                                          .dst_type = DataType::s16,
                                          .src_pixel_stride = 4,
                                          .dst_pixel_stride = 9});
  EXPECT_EQ(convolution.output_shape(), (Dims{2, 4, 6, 5}));
  EXPECT_EQ(convolution.src_bytes(), (111 * 4) + 3);
  EXPECT_EQ(convolution.dst_bytes(), ((47 * 9) + 5) * 2);
  EXPECT_EQ(weights.desc().out_channels, 5);
  EXPECT_GE(weights.size_bytes(), 90);
}

TEST(ConvolutionUse, SumsWrapBeyondThirtyTwoBits) {
  constexpr std::int64_t depth = 40'000;
  const std::vector<std::int32_t> wanted{static_cast<std::int32_t>(depth * 255 * 255)};
  EXPECT_TRUE(check_each_isa(portable_and_tested_isas(), "40,000 products of 255 and 255", [&](const Engine& engine) {
    const Bytes highest_bytes(depth, 255);
    const PackedWeights weights({.type = DataType::u8, .out_channels = 1, .in_channels = depth, .kernel = {1}},
                                highest_bytes, engine);
    const Convolution convolution(weights, {.input = {1}, .dst_type = DataType::s32, .rescale = Rescale::none});
    return same_elements(PlannedConvolution{convolution, Quantization(convolution, {})}.run(highest_bytes), wanted,
                         DataType::s32);
  }));
}

TEST(ConvolutionUse, PaddedTapsHoldTheZeroPoint) {
  // The windows are (pad, 10, 20), (10, 20, 30) and (20, 30, pad), less 7; the weights less 1 are (1, -4, 3).
  const std::vector<std::int32_t> wanted{100 - 12 + 39, 100 + 3 - 52 + 69, 100 + 13 - 92};
  EXPECT_TRUE(check_each_isa(portable_and_tested_isas(), "a worked example", [&](const Engine& engine) {
    const PackedWeights weights({.out_channels = 1, .in_channels = 1, .kernel = {3}, .zero_points = {1}},
                                std::array<std::int8_t, 3>{2, -3, 4}, engine);
    const Convolution convolution(
        weights, {.input = {3}, .padding = {{1}, {1}}, .dst_type = DataType::s32, .rescale = Rescale::none});
    const PlannedConvolution planned{convolution, {convolution, {.src_zero_point = 7, .bias = std::array{100}}}};
    return same_elements(planned.run(Bytes{10, 20, 30}), wanted, DataType::s32);
  }));
}

}  // namespace
}  // namespace qkiln::testing
