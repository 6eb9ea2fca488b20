// What a reorder makes of each value, whatever the layout.

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "support/backends.h"
#include "support/checks.h"
#include "support/elements.h"
#include "support/reorder_case.h"

namespace qkiln::testing {
namespace {

using enum DataType;

constexpr std::int32_t int32_max = std::numeric_limits<std::int32_t>::max();
constexpr std::int32_t int32_min = std::numeric_limits<std::int32_t>::min();

struct Typed {
  DataType type;
  ConstBuffer elements;
};

/// NaNs in `wanted` must be those of `unify_nans`.
void expect_conversion(Typed source, Typed wanted, const ReorderOptions& options = {},
                       const ReorderValues& values = {}) {
  const Dims dims{static_cast<std::int64_t>(source.elements.bytes) / size_of(source.type)};
  const MemoryDesc src(dims, source.type);
  const MemoryDesc dst(dims, wanted.type);
  EXPECT_TRUE(check_each_isa(portable_and_tested_isas(), to_string({src, dst, options}), [&](const Engine& engine) {
    const Reorder reorder(src, dst, options, engine);
    const GuardedBuffer output(dst.size_bytes());
    reorder.run({GuardedBuffer(source.elements, Placement::at_end), output}, ReorderScales(reorder, values));
    unify_nans(output, wanted.type);
    return same_elements(output, wanted.elements, wanted.type);
  }));
}

/// To an integer, with one destination scale and zero point.
template <class T>
void expect_quantized(const std::vector<float>& source, Rounding rounding, Affine dst, DataType type,
                      const std::vector<T>& wanted) {
  expect_conversion({f32, source}, {type, wanted},
                    {.dst_scales = Axes::per_tensor(), .dst_zero_points = Axes::per_tensor(), .rounding = rounding},
                    {.dst_scales = {&dst.scale, 1}, .dst_zero_points = {&dst.zero_point, 1}});
}

TEST(ReorderValues, EachRoundingBreaksTiesItsOwnWay) {
  const std::vector<float> halves{-5, -3, -1, 1, 3, 5};
  expect_quantized<std::uint8_t>(halves, Rounding::divide_even, {2, 11}, u8, {9, 9, 11, 11, 13, 13});
  expect_quantized<std::uint8_t>(halves, Rounding::reciprocal_even, {2, 11}, u8, {9, 9, 11, 11, 13, 13});
  expect_quantized<std::uint8_t>(halves, Rounding::reciprocal_zero_point_first, {2, 11}, u8, {8, 10, 10, 12, 12, 14});
  expect_quantized<std::uint8_t>(halves, Rounding::divide_away, {2, 11}, u8, {8, 9, 10, 12, 13, 14});
  // 45.5 / 7 is exactly 6.5, but 1 / 7 rounds up.
  expect_quantized<std::int8_t>({45.5F}, Rounding::divide_even, {7, 0}, s8, {6});
  expect_quantized<std::int8_t>({45.5F}, Rounding::reciprocal_even, {7, 0}, s8, {7});
  expect_quantized<std::uint8_t>({0.5F, 1.5F, 2.5F, 3.5F}, Rounding::reciprocal_fused, {1, 1}, u8, {2, 2, 4, 4});
  // The product with 1 / 3 lies just above 2.5, which only a fused sum sees.
  expect_quantized<std::int8_t>({7.5F}, Rounding::reciprocal_zero_point_first, {3, -2}, s8, {0});
  expect_quantized<std::int8_t>({7.5F}, Rounding::reciprocal_fused, {3, -2}, s8, {1});
  // Adding a half and truncating would give 1.
  expect_quantized<std::int8_t>({0.49999997F, -0.49999997F}, Rounding::divide_away, {1, 0}, s8, {0, 0});
}

TEST(ReorderValues, NanGivesTheZeroPointAndLargeValuesSaturate) {
  const std::vector<float> source{NAN, -NAN, INFINITY, -INFINITY, 0x1p31F, -0x1p32F, 1e-45F};
  for (const Rounding rounding : all_roundings) {
    expect_quantized<std::uint8_t>(source, rounding, {1, 9}, u8, {9, 9, 255, 0, 255, 0, 9});
    expect_quantized<std::int16_t>(source, rounding, {1, -9}, s16, {-9, -9, 32767, -32768, 32767, -32768, -9});
    expect_quantized<std::int32_t>(source, rounding, {1, 9}, s32,
                                   {9, 9, int32_max, int32_min, int32_max, int32_min, 9});
  }
}

TEST(ReorderValues, ALoneNanOrLargeValueIsNoticedInEveryLane) {
  const auto lone_values =
      std::to_array<std::pair<float, std::int8_t>>({{NAN, 9}, {0x1.FFFFFEp30F, 127}, {0x1p70F, 127}, {-0x1p31F, -128}});
  // With more ordinary values between them than a tile has, and at every place in one.
  constexpr std::size_t period = 65;
  for (const auto& [value, stored] : lone_values) {
    std::vector<float> source(period * period, 1);
    std::vector<std::int8_t> wanted(source.size(), 10);
    for (std::size_t place = 0; place < source.size(); place += period) {
      source[place] = value;
      wanted[place] = stored;
    }
    for (const Rounding rounding : all_roundings) expect_quantized(source, rounding, {1, 9}, s8, wanted);
  }
}

TEST(ReorderValues, AWideZeroPointIsAddedBeforeSaturating) {
  for (const Rounding rounding : {Rounding::divide_even, Rounding::reciprocal_even, Rounding::divide_away}) {
    expect_quantized<std::int32_t>({3e9F, 0x1p32F, 1, -1, NAN}, rounding, {1, int32_min}, s32,
                                   {852'516'352, int32_max, int32_min + 1, int32_min, int32_min});
    expect_quantized<std::int32_t>({-3e9F, -0x1p32F, 1, -1, NAN}, rounding, {1, int32_max}, s32,
                                   {-852'516'353, int32_min, int32_max, int32_max - 1, int32_max});
  }
  expect_quantized<std::int32_t>({NAN, 0}, Rounding::reciprocal_zero_point_first, {1, 16'777'217}, s32,
                                 {16'777'217, 16'777'216});
}

TEST(ReorderValues, IntegersWithoutScalesNeverPassThroughFloats) {
  const std::vector<std::int32_t> wide{int32_min, -16'777'217, -129, 256, 16'777'217, int32_max - 1};
  expect_conversion({s32, wide}, {s32, wide});
  expect_conversion({s32, wide}, {s16, std::vector<std::int16_t>{-32768, -32768, -129, 256, 32767, 32767}});
  expect_conversion({s32, wide}, {u8, Bytes{0, 0, 0, 255, 255, 255}});
}

TEST(ReorderValues, ShortFloatsKnownByHeart) {
  const std::vector<float> values{1, -2, 65504, 0x1p-24F, -0.0F, INFINITY};
  expect_conversion({f32, values}, {f16, std::vector<std::uint16_t>{0x3C00, 0xC000, 0x7BFF, 0x0001, 0x8000, 0x7C00}});
  expect_conversion({f32, values}, {bf16, std::vector<std::uint16_t>{0x3F80, 0xC000, 0x4780, 0x3380, 0x8000, 0x7F80}});
}

/// Converts by the formats' definitions.
Bytes converted(ConstBuffer source, DataType from, DataType to) {
  const auto count = static_cast<std::int64_t>(source.bytes) / size_of(from);
  Bytes result(count * size_of(to));
  for (std::int64_t i = 0; i < count; ++i) store(result, to, i, load(source, from, i));
  unify_nans(result, to);
  return result;
}

TEST(ReorderValues, EveryShortFloatWidensExactlyAndNarrowsToNearestEven) {
  std::vector<std::uint16_t> all(65536);
  std::iota(all.begin(), all.end(), 0);
  for (const DataType type : {f16, bf16}) {
    const DataType other = type == f16 ? bf16 : f16;
    expect_conversion({type, all}, {f32, converted(all, type, f32)});
    expect_conversion({type, all}, {other, converted(all, type, other)});

    // Each value, the point midway to the next, and the floats on either side of that.
    std::vector<std::uint32_t> floats{0x7F800001, 0xFF800001, 0x7FFFFFFF, 0xFFFFFFFF, 0x7F7FFFFF};
    for (std::int64_t i = 1; i < std::ssize(all); ++i) {
      const double value = load(all, type, i);
      const double step = value - load(all, type, i - 1);
      floats.push_back(std::bit_cast<std::uint32_t>(static_cast<float>(value)));
      for (const double midway : {value - (step / 2), value + (step / 2)}) {
        const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(midway));
        floats.insert(floats.end(), {bits - 1, bits, bits + 1});
      }
    }
    expect_conversion({f32, floats}, {type, converted(floats, f32, type)});
  }
}

TEST(ReorderValues, EveryPairOfTypesInEveryRounding) {
  std::uint64_t seed = 0;
  for (const DataType from : all_types) {
    for (const DataType to : all_types) {
      ReorderProblem problem{.src = {{5, 83}, from}, .dst = {{5, 83}, to}};
      for (const Rounding rounding : all_roundings) {
        problem.options = {.rounding = rounding};
        ASSERT_TRUE(ReorderCase(problem).follows_the_formulas());
        for (const Parameters parameters : all_parameters) {
          problem.options = scaled(from, to, Axes::from_mask(++seed / 3 % 3), rounding);
          problem.options.sum = seed % 5 == 0;
          problem.parameters = parameters;
          problem.seed = seed;
          ASSERT_TRUE(ReorderCase(problem).follows_the_formulas(std::span(all_placements).first(1)));
        }
      }
    }
  }
}

TEST(ReorderValues, RareNearTiesAreDividedNotMultiplied) {
  for (std::uint64_t seed = 0; seed < 48; ++seed) {
    const DataType type = std::array{u8, s8, s16, s32}[seed % 4];
    ReorderOptions options =
        scaled(f32, type, Axes::from_mask(seed / 4 % 3), seed % 5 == 0 ? Rounding::divide_away : Rounding::divide_even);
    options.src_scales.reset();
    const ReorderProblem problem{.src = {{100, 200}, f32},
                                 .dst = {{100, 200}, type, seed < 24 ? "ab" : "ba"},
                                 .options = options,
                                 .awkward_one_in = 60,
                                 .seed = seed};
    ASSERT_TRUE(ReorderCase(problem).follows_the_formulas(std::span(all_placements).first(1)));
  }
}

TEST(ReorderValues, ListsRunOverTheirAxesInRowMajorOrder) {
  EXPECT_EQ(Axes::of({0, 2}), Axes::from_mask(5));
  EXPECT_EQ(Axes::of({}), Axes::per_tensor());
  EXPECT_TRUE(check_each_isa(portable_and_tested_isas(), "axes 0 and 2", [](const Engine& engine) {
    const Reorder reorder({{2, 2, 3}, u8, "cba"}, {{2, 2, 3}, u8}, {.src_scales = Axes::of({0, 2})}, engine);
    Bytes output(12);
    reorder.run({Bytes(12, 1), output}, ReorderScales(reorder, {.src_scales = std::vector<float>{1, 2, 3, 4, 5, 6}}));
    return same_elements(output, Bytes{1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6}, u8);
  }));
}

TEST(ReorderValues, UpdatedScalesServeOtherSizesAndLayouts) {
  for (const Rounding rounding : all_roundings) {
    ReorderOptions options = scaled(s8, u8, Axes::of({1}), rounding);
    options.sum = true;
    const ReorderCase first({{{1, 3, 4, 4}, s8}, {{1, 3, 4, 4}, u8}, options});
    for (const char* layout : {"nchw", "nhwc", "nChw8c"}) {
      const ReorderCase second(
          {.src = {{2, 3, 5, 19}, s8, "nhwc"}, .dst = {{2, 3, 5, 19}, u8, layout}, .options = options, .seed = 2});
      EXPECT_TRUE(check_each_isa(portable_and_tested_isas(), to_string(second.problem()), [&](const Engine& engine) {
        ReorderScales scales(first.plan(engine), first.values());
        scales.update(second.values());
        return second.is_right(second.run(second.plan(engine), scales));
      }));
    }
  }
}

TEST(Reorder, QuickTypesAndRoundings) {
  std::uint64_t seed = 0;
  const auto check = [&](DataType from, DataType to, const ReorderOptions& options) {
    const ReorderCase problem({.src = {{83}, from},
                               .dst = {{83}, to},
                               .options = options,
                               .parameters = all_parameters[++seed % 3],
                               .seed = seed});
    EXPECT_TRUE(problem.follows_the_formulas(std::span(all_placements).first(1)));
  };
  for (const DataType type : all_types) {
    for (const DataType to : all_types) check(type, to, {});
    for (const Rounding rounding : all_roundings)
      check(f32, type, scaled(f32, type, Axes::from_mask(seed % 2), rounding));
    ReorderOptions summing = scaled(type, type);
    summing.sum = true;
    check(type, type, summing);
  }
}

}  // namespace
}  // namespace qkiln::testing
