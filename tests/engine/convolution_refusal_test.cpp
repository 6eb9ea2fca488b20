// Each case spoils one thing in a legal call, and names the words that the message must contain.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "qkiln/convolution.h"
#include "support/backends.h"
#include "support/checks.h"
#include "support/convolution_case.h"
#include "support/executors.h"

namespace qkiln::testing {
namespace {

using enum DataType;

constexpr std::int64_t int64_max = std::numeric_limits<std::int64_t>::max();

const Engine& best_engine() { return engine_for(portable_and_tested_isas().back()); }

/// Has 6 input and 4 output channels.
ConvolutionCase legal(const Stage& stage = {}) {
  return ConvolutionCase(grouped(2, 3, 2, {5, 6}, {3, 3}), {.stage = stage});
}

template <class Spoiled>
struct Refusal {
  const char* words;
  void (*spoil)(Spoiled&);
};

TEST(ConvolutionRefusal, Weights) {
  using W = WeightsDesc;
  for (const Refusal<W>& refusal :
       std::initializer_list<Refusal<W>>{{"type", [](W& w) { w.type = f32; }},
                                         {"out_channels", [](W& w) { w.out_channels = 0; }},
                                         {"in_channels", [](W& w) { w.in_channels = -6; }},
                                         {"groups", [](W& w) { w.groups = 0; }},
                                         {"6 in_channels do not divide into 4 groups", [](W& w) { w.groups = 4; }},
                                         {"4 out_channels do not divide into 3 groups", [](W& w) { w.groups = 3; }},
                                         {"kernel", [](W& w) { w.kernel = {}; }},
                                         {"kernel", [](W& w) { w.kernel = {1, 1, 1, 1}; }},
                                         {"kernel", [](W& w) { w.kernel = {3, 0}; }},
                                         {"stride is 0", [](W& w) { w.stride = {1, 0}; }},
                                         {"stride", [](W& w) { w.stride = {1}; }},
                                         {"dilation is -1", [](W& w) { w.dilation = {-1, 1}; }},
                                         {"order", [](W& w) { w.order = static_cast<WeightsOrder>(7); }},
                                         {"memory_strides", [](W& w) { w.memory_strides = {27, 9, 3}; }},
                                         {"memory_strides", [](W& w) { w.memory_strides = {27, 9, 3, -1}; }},
                                         {"weights has 108 bytes", [](W& w) { w.memory_strides = {28, 9, 3, 1}; }},
                                         {"weights has 108 bytes", [](W& w) { w.out_channels = 6; }},
                                         {"zero_points has 2 values", [](W& w) { w.zero_points = {0, 0}; }},
                                         {"zero_points is 128", [](W& w) { w.zero_points = {0, 0, 0, 128}; }},
                                         {"overflows", [](W& w) { w.out_channels = int64_max - 1; }},
                                         {"overflows", [](W& w) { w.kernel = {1LL << 32, 1LL << 32}; }},
                                         {"overflows", [](W& w) { w.dilation = {int64_max, 1}; }},
                                         {"overflows", [](W& w) { w.memory_strides = {int64_max, 9, 3, 1}; }}}) {
    ConvolutionCase problem = legal();
    refusal.spoil(problem.weights_desc);
    EXPECT_TRUE(is_refused([&] { (void)problem.plan(best_engine()); }, refusal.words));
  }
  EXPECT_TRUE(is_refused([] { PackedWeights(legal().weights_desc, {nullptr, 108}); }, "weights is null"));
  const WeightsDesc too_deep{
      .out_channels = 1, .in_channels = (1 << 22) + 1, .kernel = {1}, .memory_strides = {0, 0, 0}};
  EXPECT_TRUE(is_refused([&] { PackedWeights(too_deep, Bytes(1)); }, "limit", Status::unsupported));
}

TEST(ConvolutionRefusal, Hint) {
  using H = InputHint;
  for (const Refusal<H>& refusal :
       std::initializer_list<Refusal<H>>{{"hint's batch", [](H& h) { h.batch = -1; }},
                                         {"hint's input has 1 values", [](H& h) { h.input = {5}; }},
                                         {"hint's input is 0", [](H& h) { h.input = {5, 0}; }},
                                         {"hint's padding has 3 values", [](H& h) { h.padding.begin = {1, 1, 1}; }},
                                         {"hint's padding is -1", [](H& h) { h.padding.end = {0, -1}; }}}) {
    ConvolutionCase problem = legal();
    refusal.spoil(problem.hint);
    EXPECT_TRUE(is_refused([&] { (void)problem.plan(best_engine()); }, refusal.words));
  }
}

TEST(ConvolutionRefusal, NoHintIsTooLargeOrTooSmall) {
  ConvolutionCase problem = legal();
  for (const std::int64_t size : {std::int64_t{1}, int64_max}) {
    for (const std::int64_t padding : {std::int64_t{0}, int64_max}) {
      problem.hint = {.batch = size, .input = {size, size}, .padding = {{padding, padding}, {padding, padding}}};
      EXPECT_TRUE(problem.matches_portable());
    }
  }
}

TEST(ConvolutionRefusal, Descriptor) {
  using D = ConvolutionDesc;
  for (const Refusal<D>& refusal :
       std::initializer_list<Refusal<D>>{{"batch", [](D& d) { d.batch = -1; }},
                                         {"input", [](D& d) { d.input = {}; }},
                                         {"input", [](D& d) { d.input = {5}; }},
                                         {"input", [](D& d) { d.input = {5, 0}; }},
                                         {"padding.begin is -1", [](D& d) { d.padding.begin[1] = -1; }},
                                         {"padding.end is -1", [](D& d) { d.padding.end[0] = -1; }},
                                         {"padding.end", [](D& d) { d.padding.end = {1}; }},
                                         {"kernel", [](D& d) { d = {.input = {5, 2}}; }},
                                         {"src_type", [](D& d) { d.src_type = s16; }},
                                         {"dst_type", [](D& d) { d.dst_type = f16; }},
                                         {"rescale", [](D& d) { d.dst_type = s32; }},
                                         {"rescale", [](D& d) { d.rescale = Rescale::none; }},
                                         {"rescale", [](D& d) { d.rescale = static_cast<Rescale>(-1); }},
                                         {"activation", [](D& d) { d.activation = static_cast<Activation>(7); }},
                                         {"src_pixel_stride", [](D& d) { d.src_pixel_stride = 5; }},
                                         {"dst_pixel_stride", [](D& d) { d.dst_pixel_stride = -4; }},
                                         {"overflows", [](D& d) { d.batch = int64_max; }},
                                         {"overflows", [](D& d) { d.input = {1LL << 32, 1LL << 32}; }},
                                         {"overflows", [](D& d) { d.padding.end[0] = int64_max; }},
                                         {"overflows", [](D& d) { d.dst_pixel_stride = int64_max / 2; }}}) {
    ConvolutionCase problem = legal();
    refusal.spoil(problem.desc);
    EXPECT_TRUE(is_refused([&] { (void)problem.plan(best_engine()); }, refusal.words));
  }
}

TEST(ConvolutionRefusal, EveryOutputStageThatIsNotDocumented) {
  ConvolutionCase problem = legal();
  const PackedWeights weights(problem.weights_desc, problem.weights, best_engine());
  ConvolutionDesc& desc = problem.desc;
  for (int combination = 0; combination < 7 * 4 * 7; ++combination) {
    desc.dst_type = static_cast<DataType>(combination % 7);
    desc.rescale = static_cast<Rescale>(combination / 7 % 4);
    desc.activation = static_cast<Activation>(combination / 28);
    const bool documented = std::ranges::any_of(all_stages(), [&](const Stage& stage) {
      return stage.dst_type == desc.dst_type && stage.rescale == desc.rescale && stage.activation == desc.activation;
    });
    EXPECT_NE(documented, is_refused([&] { Convolution(weights, desc); }, "dst_type"))
        << to_string(Stage{desc.dst_type, desc.rescale, desc.activation});
  }
}

/// The values must be refused both at first and in an update, which must leave the earlier ones in force.
void expect_refused(const Stage& stage, const QuantizationValues& values, const char* words) {
  const ConvolutionCase problem = legal(stage);
  PlannedConvolution planned = problem.plan(best_engine());
  EXPECT_TRUE(is_refused([&] { Quantization(planned.convolution, values); }, words));
  EXPECT_TRUE(is_refused([&] { planned.quantization.update(values); }, words));
  EXPECT_TRUE(same_elements(planned.run(problem.source), problem.expected(), stage.dst_type)) << words;
}

constexpr std::array unit{1.0F};

TEST(ConvolutionRefusal, ZeroPointsAndRescales) {
  expect_refused({}, {.src_zero_point = 256, .multipliers = unit}, "src_zero_point is 256");
  expect_refused({}, {.src_zero_point = -1, .multipliers = unit}, "src_zero_point is -1");
  expect_refused({s8}, {.dst_zero_point = 128, .multipliers = unit}, "dst_zero_point is 128");
  expect_refused({s16}, {.dst_zero_point = -32769, .multipliers = unit}, "dst_zero_point");
  expect_refused({f32}, {.dst_zero_point = 1, .multipliers = unit}, "dst_zero_point");
  expect_refused(raw_sums, {.dst_zero_point = 1}, "dst_zero_point");
  expect_refused(raw_sums, {.bias = std::array{1, 2, 3}}, "bias has 3 values");
  expect_refused(raw_sums, {.multipliers = unit}, "multipliers");
  expect_refused({}, {}, "multipliers has 0 values");
  expect_refused({}, {.multipliers = std::array{1.0F, 1.0F}}, "multipliers has 2 values");
  expect_refused({}, {.multipliers = std::array{1.0F, 1.0F, 1.0F, NAN}}, "multipliers");
  expect_refused({}, {.multipliers = unit, .float_bias = std::array{INFINITY}}, "float_bias");

  for (const auto& [rescale, words] :
       {std::pair(DoubleRounding{-1, 0}, "multiplier"), {{1, 31}, "exponent is 31"}, {{1, -32}, "exponent is -32"}}) {
    expect_refused({u8, Rescale::double_rounding}, {.double_rounding = {&rescale, 1}}, words);
  }
  for (const auto& [rescale, words] : {std::pair(ShiftMultiplyShift{-1, 1, 0}, "pre_shift"),
                                       {{32, 1, 0}, "pre_shift"},
                                       {{0, -1, 0}, "multiplier"},
                                       {{0, 1, -1}, "post_shift"},
                                       {{0, 1, 63}, "post_shift"}}) {
    expect_refused({u8, Rescale::shift_multiply_shift}, {.shift_multiply_shift = {&rescale, 1}}, words);
    expect_refused({.activation = Activation::leaky_relu}, {.multipliers = unit, .leaky_rescale = rescale}, words);
  }
}

TEST(ConvolutionRefusal, ActivationValues) {
  const Stage clip{.activation = Activation::clip};
  expect_refused({}, {.multipliers = unit, .clip_min = unit}, "clip_min");
  expect_refused(clip, {.multipliers = unit, .clip_max = std::array{0.5F}}, "clip_max");
  expect_refused(clip, {.multipliers = unit, .clip_min = std::array{NAN}}, "clip_min");
  expect_refused(clip, {.multipliers = unit, .clip_min = std::array{0.0F, 1.0F, 2.0F, 0.0F}, .clip_max = unit},
                 "channel 2");
  expect_refused({f32, Rescale::floating, Activation::leaky_relu}, {.multipliers = unit, .leaky_slope = NAN},
                 "leaky_slope");
  expect_refused({.activation = Activation::leaky_relu}, {.multipliers = unit, .leaky_slope = 0.5F}, "leaky_slope");

  const Stage tanh{.activation = Activation::tanh};
  expect_refused(tanh, {.multipliers = unit, .scale_before_activation = INFINITY}, "scale_before_activation");
  expect_refused(tanh, {.multipliers = unit, .after_activation = {0, 0}}, "after_activation.scale");
  expect_refused(tanh, {.multipliers = unit, .after_activation = {1, 256}}, "after_activation.zero_point");
  expect_refused(tanh, {.multipliers = unit, .table = Bytes(256)}, "table");
  expect_refused({.activation = Activation::table}, {.multipliers = unit, .table = Bytes(255)}, "table has 255");
}

TEST(ConvolutionRefusal, BuffersAndPartsAndNothingIsWritten) {
  const ConvolutionCase problem(dense(32, 32, {30, 30}, {3, 3}));
  for (const Isa isa : portable_and_tested_isas()) {
    const PlannedConvolution planned = problem.plan(engine_for(isa));
    const Convolution& convolution = planned.convolution;
    const GuardedBuffer src(convolution.src_bytes());
    const GuardedBuffer dst(convolution.dst_bytes());
    const GuardedBuffer scratch(convolution.scratch_bytes());
    const auto expect_run_refused = [&](const ConvolutionBuffers& buffers, const char* words,
                                        Executor* executor = nullptr) {
      EXPECT_TRUE(is_refused([&] { convolution.run(buffers, planned.quantization, executor); }, words))
          << to_string(isa);
    };
    expect_run_refused({{src.data(), src.size() - 1}, dst, scratch}, "src has 28799 bytes");
    expect_run_refused({src, {dst.data(), dst.size() - 1}, scratch}, "dst has 28799 bytes");
    expect_run_refused({{nullptr, src.size()}, dst, scratch}, "src is null");
    expect_run_refused({dst, dst, scratch}, "src and dst overlap");
    if (scratch.size() > 0) {
      BackwardExecutor executor(4);
      const GuardedBuffer shared(dst.size() + scratch.size());
      expect_run_refused({src, dst, {scratch.data(), scratch.size() - 1}}, "scratch");
      expect_run_refused({src, dst, scratch}, "scratch", &executor);
      expect_run_refused({src, shared, {shared.data() + dst.size() - 1, scratch.size()}}, "dst and scratch overlap");
    }
    for (const Part part : {Part{2, 2}, Part{-1, 2}, Part{0, 0}}) {
      EXPECT_TRUE(is_refused([&] { convolution.run_part({src, dst, scratch}, planned.quantization, part); }, "part"));
    }
    EXPECT_TRUE(is_refused([&] { (void)convolution.scratch_bytes(0); }, "concurrency"));
    EXPECT_EQ(dst.contents(), Bytes(dst.size(), GuardedBuffer::junk));
    EXPECT_EQ(scratch.contents(), Bytes(scratch.size(), GuardedBuffer::junk));
  }
}

TEST(ConvolutionRefusal, AResidualMayBeTheDestinationButNotTheScratch) {
  for (const Isa isa : tested_isas()) {
    SCOPED_TRACE(to_string(isa));
    const auto one_pixel_of = [&](std::size_t outputs) {
      const PackedWeights weights(
          {.out_channels = static_cast<std::int64_t>(outputs), .in_channels = 64, .kernel = {1}},
          std::vector<std::int8_t>(64 * outputs), {.input = {1}}, engine_for(isa));
      return Convolution::with_residual(weights, {.input = {1}, .src_type = s8});
    };
    // The residual gets the scratch's shape.
    const std::size_t bytes = one_pixel_of(1024).scratch_bytes();
    const Convolution convolution = one_pixel_of(bytes);
    ASSERT_EQ(convolution.scratch_bytes(), bytes);
    const Quantization values(convolution, {.multipliers = std::array{1.0F}});
    Bytes src(64);
    Bytes dst(bytes);
    Bytes scratch(bytes);
    EXPECT_NO_THROW(convolution.run_with_residual({src, dst, scratch}, {dst}, values));
    EXPECT_TRUE(is_refused([&] { convolution.run_with_residual({src, dst, scratch}, {scratch}, values); },
                           "residual and scratch overlap"));
  }
}

TEST(ConvolutionRefusal, AQuantizationMadeForSomethingElse) {
  const ConvolutionCase problem = legal();
  const PackedWeights weights(problem.weights_desc, problem.weights, best_engine());
  const Convolution convolution(weights, problem.desc);
  const auto expect_run_refused = [&](Quantization quantization, const char* words) {
    const PlannedConvolution mismatched{convolution, std::move(quantization)};
    EXPECT_TRUE(is_refused([&] { (void)mismatched.run(problem.source); }, words));
  };
  expect_run_refused(problem.plan(best_engine()).quantization, "quantization");
  expect_run_refused({Convolution(weights, {.input = {5, 6}, .src_type = s8}), {.multipliers = unit}}, "quantization");
  expect_run_refused({Convolution(weights, {.input = {5, 6}, .dst_type = s8}), {.multipliers = unit}}, "quantization");

  Quantization moved(convolution, problem.values.view());
  const Quantization taker = std::move(moved);
  // NOLINTNEXTLINE(bugprone-use-after-move,clang-analyzer-cplusplus.Move): the misuse under test.
  expect_run_refused(std::move(moved), "moved");
}

TEST(ConvolutionRefusal, AnEmptyBatchSucceedsAndWritesNothing) {
  for (ConvolutionShape shape : shape_of_each_family()) {
    shape.batch = 0;
    for (const Isa isa : portable_and_tested_isas()) {
      const PlannedConvolution planned = ConvolutionCase(shape).plan(engine_for(isa));
      EXPECT_EQ(planned.convolution.output_shape().front(), 0);
      EXPECT_EQ(planned.convolution.src_bytes() + planned.convolution.dst_bytes(), 0);
      const GuardedBuffer dst(100);
      planned.convolution.run({.dst = dst}, planned.quantization);
      planned.convolution.run_part({}, planned.quantization, {0, 2});
      EXPECT_EQ(dst.contents(), Bytes(100, GuardedBuffer::junk));
    }
  }
}

}  // namespace
}  // namespace qkiln::testing
