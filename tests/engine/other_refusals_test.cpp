// Bad calls to the operations that lie between convolutions: reorder, pooling and add.

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "qkiln/qkiln.hpp"
#include "support/backends.h"
#include "support/checks.h"
#include "support/reorder_case.h"

namespace qkiln::testing {
namespace {

using enum DataType;

constexpr std::array one{1.0F};
constexpr std::array zero{0};

::testing::AssertionResult plan_is_refused(const MemoryDesc& src, const MemoryDesc& dst, const ReorderOptions& options,
                                           const char* words) {
  return is_refused([&] { Reorder(src, dst, options); }, words);
}

TEST(ReorderRefusal, DescriptorsAndOptions) {
  const MemoryDesc real({2, 3}, f32);
  const MemoryDesc whole({2, 3}, u8);
  EXPECT_TRUE(plan_is_refused(real, {{3, 2}, u8}, {}, "dims"));
  EXPECT_TRUE(plan_is_refused(real, {{2, 3, 1}, u8}, {}, "dims"));
  EXPECT_TRUE(plan_is_refused(real, whole, {.src_scales = Axes::of({2})}, "src_scales names axis 2"));
  EXPECT_TRUE(plan_is_refused(real, whole, {.dst_scales = Axes::from_mask(1U << 31)}, "dst_scales names axis 31"));
  EXPECT_TRUE(plan_is_refused(real, whole, {.dst_zero_points = Axes::of({0, 7})}, "dst_zero_points"));
  EXPECT_TRUE(plan_is_refused(real, whole, {.src_zero_points = Axes::per_tensor()}, "src_zero_points"));
  EXPECT_TRUE(plan_is_refused(whole, real, {.dst_zero_points = Axes::per_tensor()}, "dst_zero_points"));
  EXPECT_TRUE(plan_is_refused(real, whole, {.rounding = static_cast<Rounding>(5)}, "rounding"));
  EXPECT_TRUE(plan_is_refused(whole, real, {.compensation = Compensation{}}, "compensation"));
  EXPECT_TRUE(plan_is_refused(real, whole, {.compensation = Compensation{Axes::of({2})}}, "compensation"));
  for (const std::vector<int>& axes : {std::vector{-1}, {8}, {1, 0}, {1, 1}}) {
    EXPECT_TRUE(is_refused([&] { (void)Axes::of(axes); }, "axis"));
  }
}

TEST(ReorderRefusal, ADestinationThatOverlapsItselfAndNoOther) {
  const Dims dims{3, 4};
  for (std::int64_t outer = -9; outer <= 9; ++outer) {
    for (std::int64_t inner = -7; inner <= 7; ++inner) {
      std::vector<int> uses(100);
      for (int i = 0; i < 12; ++i) ++uses[50 + (i / 4 * outer) + (i % 4 * inner)];
      const MemoryDesc dst = MemoryDesc::strided(dims, u8, {outer, inner}, 50);
      if (std::ranges::max(uses) > 1) {
        EXPECT_TRUE(plan_is_refused({dims, u8}, dst, {}, "dst overlaps itself")) << dst;
      } else {
        EXPECT_TRUE(ReorderCase({{dims, u8}, dst}).follows_the_formulas(std::span(all_placements).first(1)));
      }
    }
  }
}

TEST(ReorderRefusal, ValuesAndTheEarlierOnesStay) {
  ReorderOptions options = scaled(s8, u8);
  options.dst_scales = Axes::of({0});
  const ReorderCase problem({{{2, 30}, s8}, {{2, 30}, u8}, options});
  const Reorder reorder = problem.plan(engine_for(portable_and_tested_isas().back()));
  ReorderScales scales(reorder, problem.values());
  const auto expect_refused = [&](const ReorderValues& values, const char* words) {
    EXPECT_TRUE(is_refused([&] { ReorderScales(reorder, values); }, words));
    EXPECT_TRUE(is_refused([&] { scales.update(values); }, words));
    EXPECT_TRUE(problem.is_right(problem.run(reorder, scales))) << words;
  };
  constexpr std::array two{1.0F, 1.0F};
  expect_refused({one, zero, one, zero}, "dst_scales has 1 values");
  expect_refused({two, zero, two, zero}, "src_scales has 2 values");
  expect_refused({one, {}, two, zero}, "src_zero_points has 0 values");
  for (const float scale : {0.0F, -0.0F, INFINITY, NAN})
    expect_refused({one, zero, std::array{1.0F, scale}, zero}, "dst_scales");
  expect_refused({std::array{NAN}, zero, two, zero}, "src_scales");
  expect_refused({one, std::array{128}, two, zero}, "src_zero_points is 128");
  expect_refused({one, zero, two, std::array{-1}}, "dst_zero_points is -1");
  expect_refused({one, zero, two, zero, {2, 0}}, "sum");
  expect_refused({one, zero, two, zero, {NAN, 0}}, "sum.scale");
}

TEST(ReorderRefusal, BuffersAndScalesAndNothingIsWritten) {
  const MemoryDesc rows({4, 4}, s8);
  const GuardedBuffer memory(200);
  const auto at = [&](int offset, std::size_t size = 64) { return Buffer(memory.data() + offset, size); };
  const auto run_is_refused = [](const Reorder& reorder, const ReorderBuffers& buffers, const char* words,
                                 const ReorderScales& scales = {}) {
    return is_refused([&] { reorder.run(buffers, scales); }, words);
  };
  const Reorder convert(rows, {{4, 4}, u8});
  EXPECT_TRUE(run_is_refused(convert, {at(0, 15), at(64)}, "src has 15 bytes"));
  EXPECT_TRUE(run_is_refused(convert, {at(0), at(64, 15)}, "dst has 15 bytes"));
  EXPECT_TRUE(run_is_refused(convert, {at(0), {nullptr, 16}}, "dst is null"));
  EXPECT_TRUE(run_is_refused(convert, {at(0), at(15)}, "overlap"));
  EXPECT_TRUE(run_is_refused(convert, {at(1), at(0)}, "overlap"));
  EXPECT_TRUE(run_is_refused(Reorder(rows, {{4, 4}, u8, "ba"}), {at(0), at(0)}, "overlap"));
  EXPECT_TRUE(run_is_refused(Reorder(rows, {{4, 4}, s16}), {at(0), at(0)}, "overlap"));
  EXPECT_TRUE(is_refused([&] { convert.run_part({at(0), at(64)}, {}, {3, 3}); }, "part"));

  const Reorder summing(rows, {{4, 4}, u8}, {.compensation = Compensation{Axes::of({0})}});
  EXPECT_TRUE(run_is_refused(summing, {at(0), at(64), at(128, 15)}, "compensation has 15 bytes"));
  EXPECT_TRUE(run_is_refused(summing, {at(0), at(64), at(79)}, "overlap"));

  const Reorder scaling(rows, {{4, 4}, u8}, {.dst_scales = Axes::of({0})});
  const Reorder smaller({{1, 4}, s8}, {{1, 4}, u8}, {.dst_scales = Axes::of({0})});
  EXPECT_TRUE(run_is_refused(scaling, {at(0), at(64)}, "scales"));
  EXPECT_TRUE(run_is_refused(scaling, {at(0), at(64)}, "scales", ReorderScales(smaller, {.dst_scales = one})));
  EXPECT_EQ(memory.contents(), Bytes(200, GuardedBuffer::junk));
}

TEST(ReorderRefusal, OtherChannelsOfOneTensorAreNoOverlap) {
  const MemoryDesc both({2, 4}, u8);
  for (const Isa isa : portable_and_tested_isas()) {
    Bytes memory{1, 2, 3, 4, 5, 6, 7, 8};
    Reorder(both.view({0, 0}, {2, 2}), both.view({0, 2}, {2, 2}), {}, engine_for(isa)).run({memory, memory});
    EXPECT_EQ(memory, (Bytes{1, 2, 1, 2, 5, 6, 5, 6}));
  }
}

TEST(ReorderRefusal, AnAxisOfSizeZeroSucceeds) {
  for (const Dims& dims : {Dims{0, 5}, Dims{5, 0}}) {
    for (const char* layout : {"ab", "ba", "aB4b"}) {
      ReorderOptions options = scaled(f32, u8, Axes::of({1}));
      EXPECT_TRUE(ReorderCase({{dims, f32}, {dims, u8, layout}, options}).follows_the_formulas());
      // A sum of nothing is 0.
      options.compensation = Compensation{Axes::of({0})};
      EXPECT_TRUE(ReorderCase({{dims, f32}, {dims, u8, layout}, options}).follows_the_formulas());
    }
  }
}

TEST(PoolingRefusal, Descriptor) {
  using D = PoolingDesc;
  for (const auto& [words, spoil] : std::initializer_list<std::pair<const char*, void (*)(D&)>>{
           {"kind", [](D& d) { d.kind = static_cast<PoolingKind>(5); }},
           {"type", [](D& d) { d.type = f32; }},
           {"batch", [](D& d) { d.batch = -1; }},
           {"channels", [](D& d) { d.channels = 0; }},
           {"window", [](D& d) { d.window = {}; }},
           {"window", [](D& d) { d.window = {4}; }},
           {"stride", [](D& d) { d.stride = {0}; }},
           {"global_average", [](D& d) { d.kind = PoolingKind::global_average; }},
           {"no tap", [](D& d) { d.padding.begin = {2}; }},
           {"no tap", [](D& d) { d.padding.end = {2}; }},
           // The first and last windows touch the image, and one between them steps over it.
           {"no tap", [](D& d) { d.dilation = {4}, d.padding = {{4}, {4}}; }},
           {"dst_pixel_stride", [](D& d) { d.dst_pixel_stride = 1; }},
           {"overflows", [](D& d) { d.batch = 1LL << 62; }}}) {
    PoolingDesc desc{.channels = 2, .input = {3}, .window = {2}};
    spoil(desc);
    EXPECT_TRUE(is_refused([&] { const Pooling pooling(desc); }, words));
  }
  const PoolingDesc huge{.kind = PoolingKind::average, .channels = 1, .input = {4096, 4096}, .window = {4096, 4096}};
  EXPECT_TRUE(is_refused([&] { const Pooling pooling(huge); }, "limit", Status::unsupported));
}

TEST(PoolingRefusal, RunsAndNothingIsWritten) {
  const Pooling max({.channels = 2, .input = {3}, .window = {2}});
  const Pooling global({.kind = PoolingKind::global_average, .channels = 2, .input = {3}});
  const Bytes src(6);
  const GuardedBuffer dst(6);
  EXPECT_TRUE(is_refused([&] { max.run({Bytes(5), dst}); }, "src has 5 bytes"));
  EXPECT_TRUE(is_refused([&] { max.run({src, {dst.data(), 3}}); }, "dst has 3 bytes"));
  EXPECT_TRUE(is_refused([&] { max.run({dst, dst}); }, "overlap"));
  EXPECT_TRUE(is_refused([&] { max.run({src, dst}, {.dst = {2, 0}}); }, "max does not rescale"));
  EXPECT_TRUE(is_refused([&] { global.run({src, dst}, {.dst = {0, 0}}); }, "dst.scale"));
  EXPECT_TRUE(is_refused([&] { global.run({src, dst}, {.src = {1, 256}}); }, "src.zero_point"));
  Pooling({.batch = 0, .channels = 2, .input = {3}, .window = {2}}).run({.dst = dst});
  EXPECT_EQ(dst.contents(), Bytes(6, GuardedBuffer::junk));
}

TEST(AddRefusal, PlansAndRunsAndNothingIsWritten) {
  EXPECT_TRUE(is_refused([] { Add({.type = s16, .channels = 1}); }, "type"));
  EXPECT_TRUE(is_refused([] { Add({.channels = 0}); }, "channels"));
  EXPECT_TRUE(is_refused([] { Add({.pixels = -1, .channels = 1}); }, "pixels"));
  EXPECT_TRUE(is_refused([] { Add({.channels = 4, .b_pixel_stride = 3}); }, "b_pixel_stride"));
  EXPECT_TRUE(is_refused([] { Add({.pixels = 1LL << 32, .channels = 1LL << 32}); }, "overflows"));

  const Add add({.pixels = 2, .channels = 3});
  const Bytes src(6);
  const GuardedBuffer dst(7);
  EXPECT_TRUE(is_refused([&] { add.run({src, Bytes(5), dst}, {}); }, "b has 5 bytes"));
  EXPECT_TRUE(is_refused([&] { add.run({{dst.data() + 1, 6}, src, dst}, {}); }, "a and dst overlap"));
  EXPECT_TRUE(is_refused([&] { add.run({src, src, dst}, {.a = {NAN, 0}}); }, "a.scale"));
  EXPECT_TRUE(is_refused([&] { add.run({src, src, dst}, {.b = {1, -1}}); }, "b.zero_point"));
  EXPECT_TRUE(is_refused([&] { add.run({src, src, dst}, {.dst = {0, 0}}); }, "dst.scale"));
  EXPECT_TRUE(is_refused([&] { add.run({src, src, dst}, {.a = {1e30F, 0}, .dst = {1e-30F, 0}}); }, "a.scale"));
  Add({.pixels = 0, .channels = 3}).run({.dst = dst}, {});
  EXPECT_EQ(dst.contents(), Bytes(7, GuardedBuffer::junk));
}

}  // namespace
}  // namespace qkiln::testing
