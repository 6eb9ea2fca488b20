// Convolutions with a residual, and transposed ones, against the plain operations that define them.

#include <gtest/gtest.h>

#include "qkiln/elementwise.h"
#include "support/convolution_case.h"
#include "support/direct_run.h"
#include "support/elements.h"
#include "support/property.h"

namespace qkiln::testing {
namespace {

/// Runs on an executor that cuts the work finely, or at the start of a page in parts.
template <class Run, class RunPart>
Bytes run_guarded(const Convolution& convolution, const Bytes& source, const Bytes& dst_before, Placement placement,
                  const Run& run, const RunPart& run_part) {
  BackwardExecutor executor(placement == Placement::misaligned ? 7 : 1);
  const GuardedBuffer src(source, placement);
  const GuardedBuffer dst(dst_before, placement);
  const GuardedBuffer scratch(convolution.scratch_bytes(executor.concurrency()), placement);
  if (placement == Placement::at_start) {
    for (const int index : {2, 0, 1}) run_part({src, dst, scratch}, Part{index, 3});
  } else {
    run({src, dst, scratch}, &executor);
  }
  return dst.contents();
}

::testing::AssertionResult residual_equals_add(const ConvolutionShape& shape, const ConvolutionData& data,
                                               bool in_place, float gain = 1) {
  const ConvolutionCase problem(shape, data);
  const DataType type = problem.desc.dst_type;
  Random random(data.seed);
  const ResidualDesc desc{
      .pixel_stride = in_place ? problem.desc.dst_pixel_stride : choose_stride(random, shape.out_channels),
      .comes_first = random.one_in(2)};
  const auto side = [&](float size) {
    return Affine{size * 0.01F * static_cast<float>(random.between(5, 10)), random_zero_point(type, random)};
  };
  const Residual values{.values = {side(gain), side(gain), side(1), random.one_in(2)},
                        .clip_min = lowest(type) + random.int32(-9, 50),
                        .clip_max = highest(type) - random.int32(-9, 50)};

  const Bytes partial = problem.expected();
  const std::int64_t pixels =
      product(problem.plan(engine_for(Isa::portable)).convolution.output_shape()) / shape.out_channels;
  const Bytes addend = random_bytes(span_of(pixels, shape.out_channels, desc.pixel_stride), data.seed);
  const Bytes before = in_place ? addend : Bytes(partial.size(), GuardedBuffer::junk);
  Bytes wanted = before;
  const std::int64_t own_stride = problem.desc.dst_pixel_stride;
  const std::array bounds{static_cast<float>(values.clip_min), static_cast<float>(values.clip_max)};
  const auto& [a, b, dst, fused_constant] = values.values;
  Elementwise({ElementwiseKind::add, type, type, 1, pixels, shape.out_channels, OperandShape::tensor,
               desc.comes_first ? desc.pixel_stride : own_stride, desc.comes_first ? own_stride : desc.pixel_stride,
               own_stride},
              engine_for(Isa::portable))
      .run({desc.comes_first ? addend : partial, desc.comes_first ? partial : addend, wanted},
           {.a = a,
            .b = b,
            .dst = dst,
            .fused_constant = fused_constant,
            .clip_min = {bounds.data(), 1},
            .clip_max = {&bounds[1], 1}});

  return check_each_isa(
      portable_and_tested_isas(), problem.description + (in_place ? " in place" : ""), [&](const Engine& engine) {
        const PackedWeights weights(problem.weights_desc, problem.weights, problem.hint, engine);
        const Convolution fused = Convolution::with_residual(weights, problem.desc, desc);
        // The values of the convolution without a residual serve too.
        const Quantization quantization(in_place ? fused : Convolution(weights, problem.desc), problem.values.view());
        return check_kernel(engine, fused.kernel_name(), all_placements, [&](Placement placement) {
          const GuardedBuffer apart(addend, placement);
          const auto residual = [&](const ConvolutionBuffers& buffers) {
            return Residual{in_place ? ConstBuffer(buffers.dst) : apart, values.values, values.clip_min,
                            values.clip_max};
          };
          const auto run = [&](const ConvolutionBuffers& buffers, Executor* executor) {
            fused.run_with_residual(buffers, residual(buffers), quantization, executor);
          };
          const auto run_part = [&](const ConvolutionBuffers& buffers, Part part) {
            fused.run_part_with_residual(buffers, residual(buffers), quantization, part);
          };
          return same_elements(run_guarded(fused, problem.source, before, placement, run, run_part), wanted, type);
        });
      });
}

/// The definition: a plain convolution, with the filter reversed, of the source with zero points inserted.
Bytes with_inserted_zeros(const ConvolutionCase& problem, const ConvolutionShape& shape, const Dims& output) {
  ConvolutionCase plain = problem;
  plain.weights_desc.stride = {};
  plain.desc.padding = {};
  plain.desc.src_pixel_stride = 0;
  plain.hint = {};
  const std::size_t rank = output.size();
  const auto reach = [&](std::size_t axis) { return (shape.kernel[axis] - 1) * shape.dilation[axis]; };
  for (std::size_t axis = 0; axis < rank; ++axis) plain.desc.input[axis] = output[axis] + reach(axis);
  const std::int64_t taps = product(shape.kernel);
  for (auto filter = plain.weights.begin(); filter != plain.weights.end(); filter += taps)
    std::reverse(filter, filter + taps);

  plain.source.assign(shape.batch * product(plain.desc.input) * shape.in_channels,
                      static_cast<std::uint8_t>(problem.values.view().src_zero_point));
  const std::int64_t pitch = std::max(problem.desc.src_pixel_stride, shape.in_channels);
  std::int64_t pixel = 0;
  for (std::int64_t image = 0; image < shape.batch; ++image) {
    Dims index(rank);
    do {
      std::int64_t spread = image;
      for (std::size_t axis = 0; axis < rank && spread >= 0; ++axis) {
        const std::int64_t position = (index[axis] * shape.stride[axis]) + reach(axis) - shape.padding.begin[axis];
        spread = position >= 0 && position < plain.desc.input[axis] ? (spread * plain.desc.input[axis]) + position : -1;
      }
      if (spread >= 0)
        std::copy_n(&problem.source[pixel * pitch], shape.in_channels, &plain.source[spread * shape.in_channels]);
      ++pixel;
    } while (advance(index, shape.input));
  }
  return plain.expected();
}

::testing::AssertionResult transposed_follows_the_definition(const ConvolutionShape& shape, const ConvolutionData& data,
                                                             const Dims& output_padding,
                                                             const std::optional<InputHint>& hint = {}) {
  ConvolutionCase problem(shape, data);
  if (hint) problem.hint = *hint;
  Dims output;
  for (std::size_t axis = 0; axis < shape.input.size(); ++axis) {
    output.push_back(((shape.input[axis] - 1) * shape.stride[axis]) +
                     ((shape.kernel[axis] - 1) * shape.dilation[axis]) + 1 + output_padding[axis] -
                     shape.padding.begin[axis] - shape.padding.end[axis]);
  }
  const Bytes wanted = with_inserted_zeros(problem, shape, output);
  return check_each_isa(
      portable_and_tested_isas(), problem.description + " output_padding=" + dims_text(output_padding),
      [&](const Engine& engine) {
        const PackedWeights weights = PackedWeights::transposed(
            problem.weights_desc, GuardedBuffer(problem.weights, Placement::at_end), problem.hint, engine);
        const Convolution convolution = Convolution::transposed(weights, problem.desc, output_padding);
        // The values of another size serve too, even of one that leaves phases without outputs.
        ConvolutionDesc tiny = problem.desc;
        tiny.input.assign(tiny.input.size(), 1);
        tiny.padding = {};
        const Quantization quantization(Convolution::transposed(weights, tiny), problem.values.view());
        return check_kernel(engine, convolution.kernel_name(), all_placements, [&](Placement placement) {
          const auto run = [&](const ConvolutionBuffers& buffers, Executor* executor) {
            convolution.run(buffers, quantization, executor);
          };
          const auto run_part = [&](const ConvolutionBuffers& buffers, Part part) {
            convolution.run_part(buffers, quantization, part);
          };
          Bytes found = run_guarded(convolution, problem.source, Bytes(convolution.dst_bytes(), GuardedBuffer::junk),
                                    placement, run, run_part);
          unify_nans(found, problem.desc.dst_type);
          return same_elements(found, wanted, problem.desc.dst_type);
        });
      });
}

ConvolutionShape choose_channels(Chooser& choose) {
  const auto groups = choose.one_of<std::int64_t>({1, 1, choose.between(2, 5), choose.between(6, 70)});
  std::int64_t most = groups == 1 ? 40 : 9;
  if (groups > 5) most = choose.one_of({1, 1, 2});
  return {.in_channels = groups * choose.between(1, most),
          .out_channels = groups * choose.between(1, most),
          .groups = groups,
          .batch = choose.between(1, 2)};
}

ConvolutionData choose_data(Chooser& choose, const Stage& stage) {
  return {.src_type = choose.one_of(byte_types),
          .weights = choose.one_of({Fill::wide_bell, Fill::uniform, Fill::narrow_bell}),
          .weight_zero_points = choose.one_of({ZeroPoints::none, ZeroPoints::per_channel}),
          .stage = stage,
          .src_gap = choose.one_of({0, 0, 5}),
          .dst_gap = choose.one_of({0, 0, 3}),
          .with_hint = choose.one_in(2),
          .seed = static_cast<std::uint64_t>(choose.between(0, 1'000'000))};
}

TEST(ConvolutionForms, QuickResidualInEachFamily) {
  std::uint64_t seed = 0;
  for (const ConvolutionShape& shape : shape_of_each_family()) {
    ++seed;
    EXPECT_TRUE(residual_equals_add(shape, {.stage = {byte_types[seed % 2]}, .seed = seed}, seed % 3 != 0));
  }
  EXPECT_TRUE(residual_equals_add(dense(40, 19, {3, 4}, {3, 3}, {}, {3, 3}), {.with_hint = true}, true));
  EXPECT_TRUE(residual_equals_add(depthwise(4, {2, 99}, {3, 3}), {.with_hint = true}, true));
  EXPECT_TRUE(residual_equals_add(dense(3, 2, {19, 16}, {5, 5}), {.with_hint = true}, true));
  EXPECT_TRUE(residual_equals_add(grouped(2, 32, 32, {2, 7}, {3, 3}), {.with_hint = true}, true));
  EXPECT_TRUE(residual_equals_add(depthwise(101, {3, 15}, {3, 3}, {2, 2}), {}, false));
  EXPECT_TRUE(residual_equals_add(depthwise(67, {3, 40}, {3, 3}, {}, {3, 38}), {}, true));
  // These two leave a rolling loop the fewest scalar registers.
  EXPECT_TRUE(residual_equals_add(depthwise(101, {5, 6, 31}, {2, 2, 3}, {1, 1, 2}), {}, false));
  EXPECT_TRUE(residual_equals_add(grouped(21, 3, 1, {5, 6, 19}, {2, 2, 2}), {}, true));
}

TEST(ConvolutionForms, ResidualSumsBeyondS32Saturate) {
  for (const ConvolutionShape& shape : shape_of_each_family()) {
    for (const float gain : {0x1p20F, 0x1p25F, 0x1p60F})
      EXPECT_TRUE(residual_equals_add(shape, {}, false, gain)) << gain;
  }
}

TEST(ConvolutionForms, QuickTransposed) {
  EXPECT_TRUE(
      transposed_follows_the_definition({9, 19, 1, {3, 4}, {3, 2}, {2, 3}, {1, 1}, {{1, 0}, {0, 1}}}, {}, {1, 0}));
  EXPECT_TRUE(
      transposed_follows_the_definition({21, 21, 21, {2, 5}, {4, 4}, {2, 2}, {1, 1}, {{1, 1}, {1, 1}}}, {}, {0, 0}));
}

TEST(ConvolutionForms, LargeTransposedImagesAndWinogradPhases) {
  EXPECT_TRUE(
      transposed_follows_the_definition({3, 17, 1, {90, 101}, {2, 2}, {2, 2}, {1, 1}, {{0, 0}, {0, 0}}}, {}, {0, 0}));
  EXPECT_TRUE(
      transposed_follows_the_definition({32, 32, 1, {8, 9}, {6, 6}, {2, 2}, {1, 1}, {{2, 1}, {2, 2}}}, {}, {1, 0}));
}

TEST(ConvolutionForms, WeightsMayComeInputsFirst) {
  // Two groups of two inputs and three outputs, with one tap.
  const std::vector<std::int8_t> weights{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
  const std::vector<std::int32_t> wanted{41, 52, 63, 170, 190, 210};
  EXPECT_TRUE(check_each_isa(portable_and_tested_isas(), "iohw", [&](const Engine& engine) {
    const WeightsDesc desc{
        .out_channels = 6, .in_channels = 4, .groups = 2, .kernel = {1}, .order = WeightsOrder::iohw};
    const Convolution convolution =
        Convolution::transposed(PackedWeights::transposed(desc, weights, {}, engine),
                                {.input = {1}, .dst_type = DataType::s32, .rescale = Rescale::none});
    return same_elements(PlannedConvolution{convolution, Quantization(convolution, {})}.run(Bytes{1, 10, 10, 10}),
                         wanted, DataType::s32);
  }));
}

TEST(ConvolutionFormsProperty, ResidualHasTheBitsOfConvolutionAndAdd) {
  EXPECT_TRUE(holds_for_all(300, [](Chooser& choose) {
    ConvolutionShape shape = choose_channels(choose);
    shape.input = {choose.between(1, 7), choose.between(1, 15)};
    shape.kernel.assign(2, choose.one_of({1, 3}));
    shape.stride.assign(2, choose.one_of({1, 1, 2}));
    shape.dilation.assign(2, choose.one_of({1, 1, 2}));
    shape.padding = same_padding(shape.input, shape.kernel, shape.stride, shape.dilation);
    Stage stage = choose.one_of(all_stages());
    if (size_of(stage.dst_type) != 1) stage = {};
    const ConvolutionData data = choose_data(choose, stage);
    const bool in_place = choose.one_in(2);
    return Trial{to_string(shape, data), [=] { return residual_equals_add(shape, data, in_place); }};
  }));
}

TEST(ConvolutionForms, EveryDepthwiseTailAddsItsResidualOnceInPlace) {
  for (int channels = 1; channels < 128; ++channels) {
    for (const ConvolutionShape& shape : {depthwise(channels, {2, 9}, {3, 3}), depthwise(channels, {2, 5}, {1, 13}),
                                          grouped(1 + (channels / 4), 4, 4, {2, 5}, {3, 3})}) {
      EXPECT_TRUE(residual_equals_add(shape, {.with_hint = true}, true));
    }
  }
}

std::string transposed_kernel(const ConvolutionCase& problem, Isa isa) {
  const auto weights = PackedWeights::transposed(problem.weights_desc, problem.weights, problem.hint, engine_for(isa));
  return Convolution::transposed(weights, problem.desc).kernel_name();
}

TEST(Transposed, FewOutputsFoldThePhasesOfARow) {
  for (const auto& [kernel, stride] : {std::pair(2, 2), {3, 2}, {4, 2}, {5, 3}, {9, 4}}) {
    for (int pad = 0; pad <= stride; ++pad) {
      ConvolutionShape shape = dense(19, 1, {5, 60 + pad}, {kernel, kernel}, {stride, stride}, {1, 1});
      shape.padding = {{1, pad}, {0, 1}};
      const ConvolutionData data{.with_hint = true};
      EXPECT_TRUE(transposed_follows_the_definition(shape, data, {0, pad % 2}));
      const ConvolutionCase problem(shape, data);
      for (const Isa isa : tested_isas()) {
        const std::string name = transposed_kernel(problem, isa);
        EXPECT_NE(name.find(":transposed_folded_"), std::string::npos) << name << ": " << problem.description;
      }
    }
  }
}

TEST(TransposedProperty, FoldedWeightsServeAnyWidthAndPadding) {
  EXPECT_TRUE(holds_for_all(200, [](Chooser& choose) {
    const auto groups = choose.one_of<std::int64_t>({1, 1, 1, 2, 3});
    const std::int64_t stride = choose.between(1, 4);
    ConvolutionShape shape =
        grouped(groups, choose.between(1, 20), choose.between(1, 3), {choose.between(2, 3), choose.between(2, 24)},
                {choose.between(2, 3), choose.between(1, 9)}, {choose.between(1, 2), stride},
                {1, choose.one_of({1, 1, 1, 2, 3})});
    shape.batch = choose.between(1, 2);
    const std::int64_t pad = choose.between(0, stride + ((shape.kernel[1] - 1) / 2));
    shape.padding = {{choose.between(0, 1), pad}, {0, choose.between(0, (shape.kernel[1] - 1) / 2)}};
    const InputHint hint{.input = {60, 60}, .padding = {{0, pad + choose.one_of({0, 0, 0, 1, 4})}, {0, 0}}};
    const Dims output_padding{0, choose.between(0, stride)};
    const ConvolutionData data = choose_data(choose, choose.one_of({raw_sums, Stage{}, choose.one_of(all_stages())}));
    return Trial{to_string(shape, data),
                 [=] { return transposed_follows_the_definition(shape, data, output_padding, hint); }};
  }));
}

TEST(Transposed, TapsThatNeverMeetTheImageAreTrimmedOrCropped) {
  // On one row, each phase meets the image with one of its two rows of taps.
  for (ConvolutionShape shape :
       {dense(19, 21, {1, 70}, {4, 4}, {2, 2}, {1, 1}), depthwise(35, {1, 70}, {4, 4}, {2, 2}, {1, 1})}) {
    shape.padding = {{1, 1}, {1, 1}};
    const ConvolutionData data{.with_hint = true};
    EXPECT_TRUE(transposed_follows_the_definition(shape, data, {0, 0}));
    const ConvolutionCase problem(shape, data);
    for (const Isa isa : tested_isas()) {
      const std::string kernel = transposed_kernel(problem, isa);
      EXPECT_TRUE(kernel.find("_trimmed_") != std::string::npos || kernel.find("_cropped_") != std::string::npos)
          << kernel;
    }
  }
}

TEST(ConvolutionFormsProperty, TransposedFollowsTheDefinition) {
  EXPECT_TRUE(holds_for_all(300, [](Chooser& choose) {
    ConvolutionShape shape = choose_channels(choose);
    Dims output_padding;
    for (std::int64_t axis = 0, rank = choose.one_of({1, 2, 2, 3}); axis < rank; ++axis) {
      shape.input.push_back(choose.between(1, 14 / rank / rank + 1));
      shape.kernel.push_back(choose.between(1, 7 / rank + 1));
      shape.stride.push_back(choose.between(1, 5 - rank));
      shape.dilation.push_back(choose.one_of({1, 1, 2, 3}));
      output_padding.push_back(choose.between(0, shape.stride.back()));
      const std::int64_t whole = ((shape.input.back() - 1) * shape.stride.back()) +
                                 ((shape.kernel.back() - 1) * shape.dilation.back()) + output_padding.back();
      shape.padding.begin.push_back(choose.between(0, choose.one_in(4) ? whole : whole / 3));
      shape.padding.end.push_back(choose.between(0, (whole - shape.padding.begin.back()) / 2));
    }
    const ConvolutionData data = choose_data(choose, choose.one_of({raw_sums, Stage{}, choose.one_of(all_stages())}));
    return Trial{to_string(shape, data),
                 [=] { return transposed_follows_the_definition(shape, data, output_padding); }};
  }));
}

}  // namespace
}  // namespace qkiln::testing
