// Each kind of reorder kernel, over the sizes at which its tails change.

#include <gtest/gtest.h>

#include <algorithm>

#include "qkiln/thread_pool.h"
#include "support/backends.h"
#include "support/checks.h"
#include "support/elements.h"
#include "support/executors.h"
#include "support/reorder_case.h"

namespace qkiln::testing {
namespace {

using enum DataType;

struct Types {
  DataType src;
  DataType dst;
};

/// Each pair of element sizes.
constexpr std::array<Types, 9> size_pairs{
    {{f32, u8}, {s8, f32}, {u8, s8}, {f32, s32}, {f32, bf16}, {f16, f32}, {s16, f16}, {bf16, s8}, {u8, s16}}};

const Axes per_channel = Axes::from_mask(2);

void expect_right(const ReorderProblem& problem, std::span<const Placement> placements = all_placements) {
  // One fault fails hundreds of sizes, and the first is the smallest.
  if (::testing::Test::HasFailure()) return;
  EXPECT_TRUE(ReorderCase(problem).follows_the_formulas(placements));
}

ReorderProblem between(const Dims& dims, Types types, const char* from, const char* to,
                       Axes axes = Axes::per_tensor()) {
  return {.src = {dims, types.src, from},
          .dst = {dims, types.dst, to},
          .options = scaled(types.src, types.dst, axes),
          .seed = static_cast<std::uint64_t>(product(dims))};
}

ReorderProblem copying(const Dims& dims, DataType type, const char* from, const char* to) {
  return {.src = {dims, type, from}, .dst = {dims, type, to}};
}

TEST(ReorderStream, EveryTail) {
  for (int size = 1; size <= 260; ++size) {
    expect_right(between({size}, {f32, u8}, "a", "a"));
    expect_right(between({size}, size_pairs[size % 9], "a", "a"));
    expect_right(between({3, size}, size_pairs[(size + 4) % 9], "ab", "ab", per_channel));
    expect_right(copying({size}, all_types[size % 7], "a", "a"));
  }
}

TEST(ReorderTranspose, EveryTail) {
  for (int size = 1; size <= 70; ++size) {
    for (const Dims& dims : {Dims{size, 67}, Dims{67, size}, Dims{size, size}}) {
      expect_right(between(dims, size_pairs[size % 2], "ab", "ba", Axes::from_mask(size % 3)));
      expect_right(between(dims, size_pairs[size % 9], "ab", "ba", Axes::from_mask(size % 4)));
      expect_right(copying(dims, std::array{u8, f16, f32}[size % 3], "ab", "ba"));
    }
  }
}

/// These sizes lie between L1 and L2, where tiles are tallest.
TEST(ReorderTranspose, EveryTailOfTallTiles) {
  constexpr std::array<Types, 3> word_pairs{{{f32, f32}, {s32, f32}, {f32, s32}}};
  const auto placements = std::span(all_placements).first(2);
  for (int rows = 60; rows <= 130; ++rows) {
    const Dims dims{rows, 140 + rows % 17};
    ReorderProblem problem = between(dims, word_pairs[rows % 3], "ba", "ab", Axes::from_mask(rows % 4));
    problem.options.sum = rows % 5 == 0;
    expect_right(problem, placements);
    expect_right(copying(dims, f32, "ba", "ab"), placements);
  }
}

TEST(ReorderTranspose, LongRunsOfFewChannels) {
  for (const char* to : {"nhwc", "nChw8c"}) {
    for (const DataType from : {u8, f32}) expect_right(between({2, 19, 37, 67}, {from, f32}, "nchw", to, per_channel));
  }
}

/// Such pitches halve the tiles, or send one side through a buffer of either shape. These sizes end in a part of it.
TEST(ReorderTranspose, PitchesThatArePowersOfTwoOrBesideOne) {
  const auto placements = std::span(all_placements).first(2);
  for (const auto& [dims, beside] : {std::pair(Dims{2, 19, 300}, 0),
                                     {{2, 131, 7}, 0},
                                     {{1, 261, 270}, 0},
                                     {{1, 69, 530}, 0},
                                     {{1, 69, 530}, 1},
                                     {{1, 128, 140}, -1}}) {
    const auto by_rows = [&, size = dims, offset = beside](DataType type, int sign) {
      const std::int64_t pitch = 4096 / size_of(type) + offset;
      return MemoryDesc::strided(size, type, {size[1] * pitch, sign * pitch, 1}, size[1] * pitch);
    };
    for (const auto [from, to] : size_pairs) {
      for (const int sign : {1, -1}) {
        ReorderOptions options = scaled(from, to, per_channel);
        expect_right({{dims, from, "acb"}, by_rows(to, sign), options}, placements);
        options.sum = sign < 0;
        expect_right({by_rows(from, sign), {dims, to, "acb"}, options}, placements);
      }
    }
    expect_right({{dims, u8, "acb"}, by_rows(u8, 1)}, placements);
  }
  expect_right(copying({70, 3, 16, 16}, u8, "chwn", "nChw16c"));
}

TEST(ReorderImage, OneToFourChannelsInBothDirections) {
  for (int channels = 1; channels <= 4; ++channels) {
    for (int width = 1; width <= 70; ++width) {
      const Dims dims{1 + (width % 2), channels, 1, width};
      for (const Types types : {size_pairs[width % 2], size_pairs[width % 9]}) {
        const Axes axes = width % 3 == 0 ? Axes::per_tensor() : per_channel;
        expect_right(between(dims, types, "nchw", "nhwc", axes));
        expect_right(between(dims, types, "nhwc", "nchw", axes));
      }
    }
    for (const DataType type : {u8, bf16, f32}) {
      expect_right(copying({2, channels, 9, 15}, type, "nchw", "nhwc"));
      expect_right(copying({2, channels, 9, 15}, type, "nhwc", "nchw"));
      expect_right(between({2, channels, 9, 15}, {type, s8}, "nhwc", "nhwc", per_channel));
    }
  }
}

TEST(ReorderBlocks, PaddingIsZeroedAndBlocksNeedNotDivideEachOther) {
  const std::array layouts{"nchw", "nhwc", "nChw4c", "nChw8c", "nChw16c", "nChw3c", "NChw2n6c"};
  int turn = 0;
  for (const char* from : layouts) {
    for (const char* to : layouts) {
      for (const int channels : {1, 16, 19, 50}) {
        expect_right(between({3, channels, 3, 7}, size_pairs[++turn % 9], from, to, per_channel));
      }
    }
  }
}

/// Several blocks share a vector, and a tile takes several pixels if each has few. Values may change along either.
TEST(ReorderBlocks, NarrowBlocksWithValuesAlongAnyAxes) {
  const auto placements = std::span(all_placements).first(2);
  int turn = 0;
  for (const int block : {2, 4, 8}) {
    const std::string narrow = "aBc" + std::to_string(block) + "b";
    for (const int blocks : {2, 3, 4, 5, 7, 19}) {
      for (const int axes : {0, 1, 2, 4, 6}) {
        const Dims dims{2, block * blocks, 1 + ++turn % 23};
        const Types types = size_pairs[turn % 9];
        ReorderProblem problem = between(dims, types, narrow.c_str(), "acb", Axes::from_mask(axes));
        expect_right(problem, placements);
        problem.options.sum = true;
        expect_right(problem, placements);
        expect_right(between(dims, types, "acb", narrow.c_str(), Axes::from_mask(axes)), placements);
        expect_right(copying(dims, types.src, narrow.c_str(), "acb"), placements);
      }
    }
  }
}

TEST(ReorderBlocks, PacksWeightsWithCompensation) {
  for (const Dims& dims : {Dims{32, 32, 3, 3}, Dims{19, 7, 3, 3}, Dims{33, 70, 1, 1}}) {
    for (const char* layout : {"OIhw4i16o4i", "OIhw2i8o4i", "hwio", "oihw"}) {
      for (const int factor : {-1, -128}) {
        expect_right({.src = {dims, f32, "oihw"},
                      .dst = {dims, s8, layout},
                      .options = {.dst_scales = Axes::of({0}), .compensation = Compensation{Axes::of({0}), factor}}});
      }
    }
  }
  expect_right({.src = {{3, 5, 6, 2, 2}, f32, "goihw"},
                .dst = {{3, 5, 6, 2, 2}, s8, "gOIhw4o4i"},
                .options = {.dst_scales = Axes::of({0, 1}), .compensation = Compensation{Axes::of({0, 1})}}});
}

/// These have up to six loops, most of them short, and padding in runs of any length.
TEST(ReorderBlocks, WeightsBetweenAnyTwoLayouts) {
  const auto placements = std::span(all_placements).first(2);
  const std::array layouts{"oihw", "ohwi", "hwio", "OIhw4i16o4i", "OIhw2i8o4i", "OIhw8i16o2i", "OIhw16o16i", "Ohwi8o"};
  int turn = 0;
  for (const char* from : layouts) {
    for (const char* to : layouts) {
      for (const Dims& dims : {Dims{48, 32, 3, 3}, Dims{37, 20, 1, 2}, Dims{18, 3, 2, 3}}) {
        ++turn;
        expect_right(between(dims, size_pairs[turn % 9], from, to, Axes::from_mask(turn % 4)), placements);
        expect_right(between(dims, {f32, s8}, from, to, Axes::of({0})), placements);
        for (const DataType type : {s8, bf16}) expect_right(copying(dims, type, from, to), placements);
      }
    }
  }
}

/// Such pitches send the taps through a buffer, whose runs take several blocks. These sizes end in a part of a run.
TEST(ReorderBlocks, TapsAtPitchesThatArePowersOfTwo) {
  const auto placements = std::span(all_placements).first(2);
  for (const auto& [dims, blocks] :
       {std::pair(Dims{70, 8, 7, 7}, "OIhw4i64o4i"), std::pair(Dims{17, 2560, 3, 3}, "Ohwi8o"),
        std::pair(Dims{27, 256, 3, 3}, "OhwI16o4i"), std::pair(Dims{37, 512, 3, 3}, "hwio")}) {
    expect_right(copying(dims, s8, "oihw", blocks), placements);
    expect_right(copying(dims, f32, blocks, "oihw"), placements);
    expect_right(between(dims, {f32, s8}, "oihw", blocks, Axes::of({0})), placements);
    expect_right(between(dims, {s8, f32}, blocks, "oihw", Axes::of({0})), placements);
  }
}

TEST(ReorderBlocks, CopiesOfFewChannelsFillWholeBlocks) {
  for (const DataType type : {u8, f16, f32}) {
    for (int channels = 1; channels <= 19; ++channels) {
      for (const char* from : {"nchw", "nhwc"}) {
        expect_right(copying({2, channels, 3, 20 + channels}, type, from, channels % 2 == 0 ? "nChw8c" : "nChw16c"));
      }
    }
  }
}

TEST(ReorderBlocks, ASingleChannelInTheLastBlock) {
  int turn = 0;
  for (const char* to : {"nChw4c", "nChw16c"}) {
    for (const Dims& dims : {Dims{1, 1, 1, 1}, {3, 1, 1, 2}, {2, 1, 9, 31}, {5, 17, 1, 3}, {2, 33, 7, 11}}) {
      for (const char* from : {"nchw", "nhwc"})
        expect_right(between(dims, size_pairs[++turn % 9], from, to, per_channel));
    }
  }
  // Pixels that overlap make the whole blocks a nest of as many elements as the last channel's.
  const Dims dims{1, 5, 6, 7};
  expect_right({.src = MemoryDesc::strided(dims, u8, {0, 1, 4, 32}), .dst = {dims, u8, "nChw4c"}});
}

/// Such pitches make boxes of a few blocks or pixels, and these sizes end in a part of one.
TEST(ReorderBlocks, ToAndFromPixelsAtPitchesThatArePowersOfTwo) {
  const auto placements = std::span(all_placements).first(2);
  for (const char* blocks : {"nChw4c", "nChw16c"}) {
    for (const Types types : std::span(size_pairs).first(4)) {
      expect_right(between({1, 211, 16, 32}, types, blocks, "nhwc", per_channel), placements);
      expect_right(between({1, 1024, 7, 11}, types, "nhwc", blocks, per_channel), placements);
    }
    expect_right(copying({1, 211, 32, 32}, u8, blocks, "nhwc"), placements);
  }
}

/// Such pixels make narrow boxes, and these sizes end in a part of one along both axes.
TEST(ReorderBlocks, FloatsFromCrowdedPixels) {
  const auto placements = std::span(all_placements).first(2);
  for (const Dims& dims : {Dims{2, 256, 7, 11}, Dims{1, 1280, 5, 13}}) {
    expect_right(copying(dims, f32, "nhwc", "nchw"), placements);
    expect_right(between(dims, {DataType::s32, f32}, "nhwc", "nchw", per_channel), placements);
  }
}

/// Both fetch ahead, up to and beyond the end of the tensors.
TEST(ReorderBlocks, CrowdedPlanesAndBlocksFromMemory) {
  const auto placements = std::span(all_placements).first(2);
  expect_right(copying({1, 35, 128, 256}, f32, "nchw", "nhwc"), placements);
  expect_right(between({1, 112, 99, 101}, {DataType::s32, f32}, "nChw16c", "nhwc", per_channel), placements);
}

TEST(ReorderBlocks, ShortBlocksShareAVector) {
  for (const char* from : {"nChw4c", "nChw8c"}) {
    for (int channels = 8; channels <= 140; channels += 4) {
      const Types types{channels % 3 == 0 ? s32 : f32, all_types[channels / 4 % 7]};
      expect_right(between({1, channels, 2, 3}, types, from, "nhwc", Axes::from_mask(channels / 4 % 3 * 2)));
    }
  }
}

TEST(ReorderStream, ShortPixelsWithScalesPerChannel) {
  for (int channels = 1; channels <= 70; ++channels) {
    expect_right(between({1, channels, 5, 41}, size_pairs[channels % 9], "nhwc", "nhwc", per_channel));
  }
}

TEST(ReorderViews, LeaveTheRestOfTheTensorAlone) {
  for (const char* from : {"nchw", "nhwc", "nChw8c"}) {
    for (const char* to : {"nchw", "nhwc", "nChw8c"}) {
      for (const std::int64_t channels : {16, 21}) {
        const Dims dims{2, channels, 3, 19};
        expect_right({MemoryDesc({3, 29, 4, 19}, f32, from).view({1, 8, 1, 0}, dims),
                      MemoryDesc({2, 29, 3, 25}, u8, to).view({0, 8, 0, 2}, dims), scaled(f32, u8, per_channel)});
      }
    }
  }
}

TEST(ReorderViews, BroadcastAndNegativeStrides) {
  const Dims dims{5, 37};
  for (const Types types : size_pairs) {
    for (const Dims& strides :
         {Dims{0, 0}, Dims{0, 1}, Dims{1, 0}, Dims{-37, 1}, Dims{37, -1}, Dims{-1, -5}, Dims{1, 1}}) {
      expect_right(
          {MemoryDesc::strided(dims, types.src, strides, 184), {dims, types.dst}, scaled(types.src, types.dst)});
    }
  }
}

TEST(ReorderInPlace, EveryTail) {
  for (const Types types : {Types{u8, s8}, Types{f32, s32}, Types{s32, f32}, Types{f16, bf16}}) {
    for (int size = 1; size <= 70; ++size) {
      const char* layout = size % 3 == 0 ? "aB8b" : "ab";
      ReorderProblem problem = between({3, size}, types, layout, layout, Axes::from_mask(size % 4));
      problem.in_place = true;
      expect_right(problem);
    }
  }
}

TEST(ReorderThreads, DoNotChangeTheBitsOfLargeTensors) {
  ThreadPool pool(3);
  BackwardExecutor many(37);
  for (const ReorderProblem& problem :
       {between({1, 3, 223, 225}, {f32, u8}, "nchw", "nhwc"), between({2, 67, 57, 55}, {s8, f32}, "nhwc", "nchw"),
        between({1'200'001}, {u8, f32}, "a", "a"), between({2, 100, 28, 28}, {f32, s8}, "nchw", "nChw16c", per_channel),
        copying({1031, 517}, u8, "ab", "ba"), copying({1031, 517}, f32, "ab", "ba"),
        copying({1024, 1024}, u8, "ab", "ba")}) {
    const ReorderCase large(problem);
    EXPECT_TRUE(large.follows_the_formulas(std::span(all_placements).first(2), {.executor = &pool}));
    EXPECT_TRUE(large.follows_the_formulas(std::span(all_placements).last(1), {.executor = &many}));
  }
  EXPECT_GT(many.tasks_run(), 0);
}

TEST(ReorderThreads, ShareCompensation) {
  ThreadPool pool(3);
  const Dims dims{200, 131, 3, 3};
  for (const char* layout : {"OIhw4i16o4i", "hwio", "oihw"}) {
    const ReorderCase large({.src = {dims, f32, "oihw"},
                             .dst = {dims, s8, layout},
                             .options = {.dst_scales = Axes::of({0}), .compensation = Compensation{Axes::of({0})}}});
    EXPECT_TRUE(large.follows_the_formulas(std::span(all_placements).first(1), {.executor = &pool}));
    EXPECT_TRUE(large.follows_the_formulas(std::span(all_placements).last(1), {.parts = 5}));
  }
}

/// Small enough for an emulator, where the backends that the processor lacks are tested.
TEST(Reorder, QuickLayouts) {
  const auto placements = std::span(all_placements).first(2);
  for (const Types types : size_pairs) {
    expect_right(between({19, 35}, types, "ab", "ba", per_channel), placements);
    expect_right(between({1, 3, 1, 69}, types, "nchw", "nhwc", per_channel), placements);
    expect_right(between({1, 3, 1, 69}, types, "nhwc", "nchw"), placements);
    expect_right(between({1, 19, 1, 5}, types, "nChw3c", "nChw16c", per_channel), placements);
  }
  expect_right(copying({1, 3, 1, 69}, u8, "nhwc", "nChw16c"), placements);
  expect_right(between({1, 44, 1, 3}, {f32, u8}, "nChw4c", "nhwc", per_channel), placements);
  expect_right(between({35, 20, 1, 3}, {f32, s8}, "ohwi", "OIhw2i8o4i", Axes::of({0})), placements);
  expect_right(copying({35, 20, 1, 3}, s8, "ohwi", "OIhw4i16o4i"), placements);
  expect_right(copying({67, 65}, u8, "ab", "ba"), placements);
  expect_right(copying({1, 2, 1, 69}, u8, "nchw", "nhwc"), placements);
  expect_right(copying({1, 4, 1, 69}, u8, "nhwc", "nchw"), placements);
  expect_right({MemoryDesc::strided({5, 37}, f32, {0, -2}, 72),
                MemoryDesc::strided({5, 37}, s8, {120, 3}),
                {.sum = true, .compensation = Compensation{Axes::of({0})}}},
               placements);
}

TEST(ReorderSize, StridesAboveFourGibibytes) {
  constexpr std::int64_t stride = (std::int64_t{1} << 32) + 4099;
  const Dims dims{3, 70};
  const MemoryDesc far_apart = MemoryDesc::strided(dims, u8, {stride, 1});
  const auto memory = lazy_zeros(far_apart.size_bytes());
  const Buffer wide(memory.get(), far_apart.size_bytes());
  Random random(1);
  for (const char* layout : {"ab", "ba"}) {
    EXPECT_TRUE(check_each_isa(portable_and_tested_isas(), layout, [&](const Engine& engine) {
      const MemoryDesc compact(dims, u8, layout);
      Bytes original(compact.size_bytes());
      random.fill(original);
      Reorder(compact, far_apart, {}, engine).run({original, wide});
      EXPECT_EQ(memory[(2 * stride) + 68], original[compact.offset_of({2, 68})]);
      Bytes returned(original.size());
      Reorder(far_apart, compact, {}, engine).run({wide, returned});
      return same_elements(returned, original, u8);
    }));
  }
}

/// Needs over 2 GiB of memory. Run it with --gtest_also_run_disabled_tests.
TEST(ReorderSize, DISABLED_MoreThanTwoToTheThirtyOneElements) {
  constexpr std::int64_t count = (std::int64_t{1} << 31) + 77;
  const auto memory = lazy_zeros(count);
  const Buffer buffer(memory.get(), count);
  const auto pattern = [](std::int64_t i) { return static_cast<std::uint8_t>(i + (i >> 11) + (i >> 29)); };
  EXPECT_TRUE(check_each_isa(portable_and_tested_isas(), "u8 to s8 in place", [&](const Engine& engine) {
    for (std::int64_t i = 0; i < count; ++i) memory[i] = pattern(i);
    const Reorder reorder({{count}, u8}, {{count}, s8}, {.src_zero_points = Axes::per_tensor()}, engine);
    reorder.run({buffer, buffer}, ReorderScales(reorder, {.src_zero_points = std::array{128}}));
    for (std::int64_t i = 0; i < count; ++i) {
      if (memory[i] != (pattern(i) ^ 0x80)) return ::testing::AssertionFailure() << "element " << i;
    }
    return ::testing::AssertionSuccess();
  }));
}

}  // namespace
}  // namespace qkiln::testing
