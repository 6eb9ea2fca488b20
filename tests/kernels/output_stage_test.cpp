#include <gemmlowp/fixedpoint/fixedpoint.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "reference.h"
#include "support/backends.h"
#include "support/checks.h"
#include "support/convolution_case.h"
#include "support/elements.h"

namespace qkiln::testing {
namespace {

/// Ties show only while the sums are small enough not to saturate.
ConvolutionData data_for(Stage stage, Parameters parameters, std::uint64_t seed) {
  stage.parameters = parameters;
  const Fill fill = parameters == Parameters::ties ? Fill::narrow_bell : Fill::uniform;
  return {.src_type = DataType::s8, .source = fill, .weights = fill, .stage = stage, .seed = seed};
}

/// Sends chosen sums through an output stage, as the bias of channels whose weights are 0.
Bytes rescale(const Engine& engine, std::span<const std::int32_t> sums, const Stage& stage, QuantizationValues values) {
  const std::int64_t channels = std::ssize(sums);
  const PackedWeights weights({.out_channels = channels, .in_channels = 1, .kernel = {1}}, Bytes(channels), engine);
  const Convolution convolution(
      weights, {.input = {1}, .dst_type = stage.dst_type, .rescale = stage.rescale, .activation = stage.activation});
  values.bias = sums;
  return PlannedConvolution{convolution, Quantization(convolution, values)}.run(Bytes{77});
}

void expect_s16(std::span<const std::int32_t> sums, Rescale mode, const QuantizationValues& values,
                const std::vector<std::int16_t>& wanted) {
  EXPECT_TRUE(check_each_isa(portable_and_tested_isas(), "chosen sums", [&](const Engine& engine) {
    return same_elements(rescale(engine, sums, {DataType::s16, mode}, values), wanted, DataType::s16);
  }));
}

TEST(OutputStage, EachModeBreaksTiesItsOwnWay) {
  const std::vector<std::int32_t> sums{-10, -6, -5, -2, 2, 5, 6, 10};
  expect_s16(sums, Rescale::floating, {.multipliers = std::array{0.25F}}, {-2, -2, -1, 0, 0, 1, 2, 2});
  // 5 / 4 becomes 2: the first rounding takes 2.5 to 3, and the second 1.5 to 2.
  expect_s16(sums, Rescale::double_rounding, {.double_rounding = std::array{DoubleRounding{1 << 30, -1}}},
             {-3, -2, -1, -1, 1, 2, 2, 3});
  expect_s16(sums, Rescale::shift_multiply_shift, {.shift_multiply_shift = std::array{ShiftMultiplyShift{0, 1, 2}}},
             {-2, -1, -1, 0, 1, 1, 2, 3});
}

TEST(OutputStage, OverflowSaturatesTowardsItsOwnSign) {
  constexpr std::int32_t most = std::numeric_limits<std::int32_t>::max();
  const std::vector<std::int32_t> sums{-most - 1, -2, 0, 2, most};
  for (const std::int16_t zero_point : std::array<std::int16_t, 3>{-32768, 9, 32767}) {
    const std::vector<std::int16_t> wanted{-32768, -32768, zero_point, 32767, 32767};
    expect_s16(sums, Rescale::floating, {.dst_zero_point = zero_point, .multipliers = std::array{3e38F}}, wanted);
    expect_s16(sums, Rescale::double_rounding,
               {.dst_zero_point = zero_point, .double_rounding = std::array{DoubleRounding{most, 30}}}, wanted);
    expect_s16(sums, Rescale::shift_multiply_shift,
               {.dst_zero_point = zero_point, .shift_multiply_shift = std::array{ShiftMultiplyShift{0, most, 0}}},
               wanted);
  }
}

void expect_like_gemmlowp(int most_exponent, int most_sum_bits) {
  Random random(1);
  std::vector<std::int32_t> sums;
  std::vector<DoubleRounding> rescales;
  std::vector<std::int16_t> wanted;
  for (int exponent = -31; exponent <= most_exponent; ++exponent) {
    for (int i = 0; i < 1000; ++i) {
      // Small enough that s16 shows most results whole, and that the left shift, which wraps in TFLite, cannot.
      const std::int64_t reach = std::int64_t{1} << std::min(random.int32(0, 16 - exponent), most_sum_bits);
      const std::int32_t sum = random.int32(-reach, reach - 1);
      const std::int32_t multiplier = random.one_of({1 << 30, 3 << 29, INT32_MAX, random.int32(0, INT32_MAX)});
      const std::int32_t result = gemmlowp::RoundingDivideByPOT(
          gemmlowp::SaturatingRoundingDoublingHighMul(sum * (1 << std::max(exponent, 0)), multiplier),
          std::max(-exponent, 0));
      sums.push_back(sum);
      rescales.push_back({multiplier, exponent});
      wanted.push_back(static_cast<std::int16_t>(std::clamp(result, -32768, 32767)));
    }
  }
  expect_s16(sums, Rescale::double_rounding, {.double_rounding = rescales}, wanted);
}

TEST(OutputStage, DoubleRoundingEqualsGemmlowp) { expect_like_gemmlowp(14, 31); }

TEST(OutputStage, DoubleRoundingOfHighWordsEqualsGemmlowpAndSoDoesWhatLiesJustBeyond) {
  expect_like_gemmlowp(-1, 28);
  expect_like_gemmlowp(0, 28);
  expect_like_gemmlowp(-1, 30);
}

TEST(OutputStage, DoubleRoundingCountsTheProductsInTheRangeOfItsSums) {
  constexpr std::int32_t depth = 8;
  constexpr std::int32_t product = 255 * 255;
  constexpr std::int32_t limit = 1 << 29;
  EXPECT_TRUE(check_each_isa(tested_isas(), "sums around 2^29", [&](const Engine& engine) {
    std::vector<std::int16_t> results;
    std::vector<std::int16_t> wanted;
    for (const int sign : {1, -1}) {
      const PackedWeights weights({.type = DataType::u8,
                                   .out_channels = 1,
                                   .in_channels = depth,
                                   .kernel = {1},
                                   .zero_points = {sign > 0 ? 0 : 255}},
                                  Bytes(depth, sign > 0 ? 255 : 0), engine);
      const Convolution convolution(weights,
                                    {.input = {1}, .dst_type = DataType::s16, .rescale = Rescale::double_rounding});
      PlannedConvolution planned{convolution, Quantization(convolution)};
      for (const std::int32_t size : {limit - 1, limit, limit - 2, limit + 1}) {
        for (const int exponent : {-20, -29, -30, -31}) {
          planned.quantization.update({.bias = std::array{sign * (size - depth * product)},
                                       .double_rounding = std::array{DoubleRounding{INT32_MAX, exponent}}});
          results.push_back(static_cast<std::int16_t>(load(planned.run(Bytes(depth, 255)), DataType::s16, 0)));
          wanted.push_back(static_cast<std::int16_t>(gemmlowp::RoundingDivideByPOT(
              gemmlowp::SaturatingRoundingDoublingHighMul(sign * size, INT32_MAX), -exponent)));
        }
      }
    }
    return same_elements(results, wanted, DataType::s16);
  }));
}

/// All of a small range, and some far beyond it.
std::vector<std::int32_t> near_and_far_sums(std::int32_t farthest) {
  std::vector<std::int32_t> sums{-farthest - 1, farthest};
  for (int sum = -700; sum <= 300; ++sum) sums.insert(sums.end(), {sum, sum * 997, sum * 3'000'001});
  std::erase_if(sums, [&](std::int32_t sum) { return sum < -farthest - 1 || sum > farthest; });
  return sums;
}

void expect_like_portable(const Stage& stage, const QuantizationValues& values, std::int32_t farthest = INT32_MAX) {
  const std::vector<std::int32_t> sums = near_and_far_sums(farthest);
  const Bytes wanted = rescale(engine_for(Isa::portable), sums, stage, values);
  EXPECT_TRUE(check_each_isa(tested_isas(), to_string(stage), [&](const Engine& engine) {
    return same_elements(rescale(engine, sums, stage, values), wanted, stage.dst_type);
  }));
}

TEST(OutputStage, SlopesOnEitherSideOfWhatThirtyTwoBitsHold) {
  for (const DataType type : {DataType::u8, DataType::s8, DataType::s16}) {
    for (const int shift : {0, 14, 15, 22, 23}) {
      for (const int multiplier : {0, 1, (1 << shift) / 10, 1 << shift, (1 << shift) + 1}) {
        expect_like_portable({type, Rescale::floating, Activation::leaky_relu},
                             {.dst_zero_point = highest(type),
                              .multipliers = std::array{1.0F},
                              .leaky_rescale = {0, multiplier, shift}});
      }
    }
  }
}

TEST(OutputStage, SlopesOfThirtyOneBitsAreExactDownToSaturation) {
  std::vector<std::int32_t> sums(70'000);
  std::iota(sums.rbegin(), sums.rend(), -69'990);
  sums.push_back(INT32_MIN);
  for (const DataType type : {DataType::u8, DataType::s16}) {
    const Stage stage{type, Rescale::floating, Activation::leaky_relu};
    // The low bits are all set, none but one, and mixed. The longest shifts no longer fit.
    for (const std::int32_t multiplier : {INT32_MAX, (1 << 29) - 1, (1 << 29) + 1, 1'717'986'918}) {
      for (const int shift : {29, 31, 34, 37, 38}) {
        const std::array one{1.0F};
        const QuantizationValues values{
            .dst_zero_point = highest(type), .multipliers = one, .leaky_rescale = {0, multiplier, shift}};
        const Bytes wanted = rescale(engine_for(Isa::portable), sums, stage, values);
        EXPECT_TRUE(check_each_isa(tested_isas(), qkiln::join({multiplier, " >> ", shift}), [&](const Engine& engine) {
          return same_elements(rescale(engine, sums, stage, values), wanted, type);
        }));
      }
    }
  }
}

TEST(OutputStage, NegativeTiesCountWhereverTheyShow) {
  for (const Activation activation : {Activation::none, Activation::relu, Activation::clip, Activation::tanh}) {
    for (const int zero_point : {0, 1}) {
      for (const std::int32_t farthest : {1 << 28, INT32_MAX}) {
        expect_like_portable({DataType::u8, Rescale::double_rounding, activation},
                             {.dst_zero_point = zero_point, .double_rounding = std::array{DoubleRounding{1 << 30, -1}}},
                             farthest);
      }
    }
  }
}

TEST(OutputStage, CurvesAreAccurateEverywhereAndEqualOnAllBackends) {
  std::vector<std::int32_t> sums;
  std::vector<float> multipliers;
  for (int step = -10000; step <= 10000; ++step) {
    sums.push_back(step);
    multipliers.push_back(0.002F);
  }
  // From the smallest denormal until the product is infinite.
  for (int exponent = -149; exponent <= 127; ++exponent) {
    sums.insert(sums.end(), {-11, 11});
    multipliers.insert(multipliers.end(), 2, std::ldexp(1.0F, exponent));
  }
  for (const Activation activation : {Activation::tanh, Activation::sigmoid}) {
    const Stage stage{DataType::f32, Rescale::floating, activation};
    const Bytes portable = rescale(engine_for(Isa::portable), sums, stage, {.multipliers = multipliers});
    for (std::int64_t i = 0; i < std::ssize(sums); ++i) {
      const double v = static_cast<float>(sums[i]) * multipliers[i];
      const double exact = activation == Activation::tanh ? std::tanh(v) : 1 / (1 + std::exp(-v));
      ASSERT_NEAR(load(portable, DataType::f32, i), exact, 1e-6) << to_string(stage) << " of " << v;
    }
    EXPECT_TRUE(check_each_isa(tested_isas(), to_string(stage), [&](const Engine& engine) {
      return same_elements(rescale(engine, sums, stage, {.multipliers = multipliers}), portable, DataType::f32);
    }));
  }
}

TEST(OutputStage, EveryStageFollowsTheFormulasOnEveryBackend) {
  std::uint64_t seed = 0;
  for (Stage stage : all_stages()) {
    for (const Parameters parameters : all_parameters) {
      // A kernel may be specialised for values that are shared, so those get many draws.
      for (int draw = 0; draw < (parameters == Parameters::extreme ? 12 : 3); ++draw) {
        stage.per_channel = draw % 3 == 0;
        const ConvolutionCase problem(depthwise(stage.per_channel ? 403 : 35, {5}, {1}),
                                      data_for(stage, parameters, ++seed));
        ASSERT_TRUE(portable_follows_the_formulas(problem));
        ASSERT_TRUE(problem.matches_portable(std::span(all_placements).first(1)));
      }
    }
  }
}

TEST(OutputStage, EveryStageIsFusedIntoEveryFamily) {
  std::uint64_t seed = 0;
  for (const ConvolutionShape& shape : shape_of_each_family()) {
    for (const Stage& stage : all_stages()) {
      ConvolutionData data = data_for(stage, Parameters::typical, ++seed);
      ASSERT_TRUE(ConvolutionCase(shape, data).matches_portable(std::span(all_placements).first(1)));
      // Window sums take registers from the output stage.
      data = data_for(stage, Parameters::extreme, ++seed);
      data.weight_zero_points = ZeroPoints::per_channel;
      data.dst_gap = 2;
      ASSERT_TRUE(ConvolutionCase(shape, data).matches_portable(std::span(all_placements).last(1)));
    }
  }
}

TEST(OutputStage, TablesFindRegistersBesideEveryTile) {
  const Stage stage{.activation = Activation::table};
  for (int channels = 3; channels <= 83; channels += 4) {
    for (const ConvolutionShape& shape :
         {depthwise(channels, {3, 14}, {3, 3}), depthwise(channels, {2, 29}, {2, 7}), depthwise(channels, {40}, {12}),
          depthwise(channels, {9, 9}, {3, 3}, {}, {8, 8}), grouped(channels, 3, 1, {3, 13}, {3, 3}),
          grouped(channels, 4, 4, {3, 13}, {3, 7}), dense(9, channels, {channels}, {1}),
          dense(48, channels, {13, 13}, {3, 3})}) {
      ASSERT_TRUE(ConvolutionCase(shape, {.stage = stage, .with_hint = true}).matches_portable());
    }
  }
}

TEST(OutputStage, QuickStages) {
  std::uint64_t seed = 0;
  for (const Stage& stage : all_stages()) {
    for (const ConvolutionCase& problem :
         {ConvolutionCase(depthwise(83, {3}, {2}), data_for(stage, Parameters::extreme, ++seed)),
          ConvolutionCase(dense(2, 37, {5}, {1}), data_for(stage, all_parameters[seed / 2 % 2], seed + 1))}) {
      EXPECT_TRUE(problem.matches_portable(std::span(all_placements).first(1)));
    }
    ++seed;
  }
}

}  // namespace
}  // namespace qkiln::testing
