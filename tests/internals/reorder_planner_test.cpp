// Properties that plans of reorders must have however they are tuned.

#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "plans.h"
#include "reorder/loops.h"
#include "reorder/plan.h"
#include "support/elements.h"
#include "support/random.h"
#include "support/targets.h"

namespace qkiln::testing {
namespace {

using reorder::Stream;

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

TEST(ReorderPlan, PitchesBesideAPowerOfTwoCrowdTheCacheToo) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    // Three planes of 1,365 bytes end one byte short of a page.
    for (const auto& [pixels, buffers] :
         {std::pair(4095, true), {4097, true}, {1025, true}, {1365, true}, {4096 + 33, false}, {1300, false}}) {
      const Dims dims{1, 64, 1, pixels};
      const reorder::Plan plan =
          reorder::make_plan({{dims, DataType::u8, "nhwc"}, {dims, DataType::u8, "nchw"}, {}}, target);
      EXPECT_EQ(plan.nests.at(0).buffers_boxes, buffers) << name << ", " << pixels << " pixels";
    }
  }
}

TEST(ReorderPlan, QuantizingNeedsNoBufferWhereFewLinesDriftThroughASet) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    for (const auto& [pixels, buffers] : {std::pair(1023, false), {1024, true}, {1025, false}, {2049, true}}) {
      const Dims dims{1, 64, 1, pixels};
      const reorder::Plan plan =
          reorder::make_plan({{dims, DataType::f32, "nhwc"}, {dims, DataType::u8, "nchw"}, {}}, target);
      EXPECT_EQ(plan.nests.at(0).buffers_boxes, buffers) << name << ", " << pixels << " pixels";
    }
  }
}

TEST(ReorderPlan, ATileStoresNoMoreRowsThanTheirSetHolds) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    for (const auto& [pixels, rows] : {std::pair(1024, 8), {1025, 8}, {1023, 8}, {1056, 16}}) {
      const Dims dims{1, 32, 1, pixels};
      const reorder::Plan plan =
          reorder::make_plan({{dims, DataType::u8, "nhwc"}, {dims, DataType::f32, "nchw"}, {}}, target);
      EXPECT_EQ(plan.nests.at(0).spec.rows.size, rows) << name << ", " << pixels << " pixels";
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
                                        {{1, 256, 150, 150}, false},
                                        {{1, 1024, 150, 150}, false},
                                        {{1, 256, 128, 128}, true}}) {
      const reorder::Plan plan =
          reorder::make_plan({{dims, DataType::f32, "nhwc"}, {dims, DataType::f32, "nchw"}, {}}, target);
      EXPECT_EQ(plan.nests.at(0).buffers_boxes, buffers) << name << ", " << dims[1] << " channels of side " << dims[2];
    }
  }
}

TEST(ReorderPlan, PlanesOfFloatsWholePagesApartNeedNoBufferWhereL2IsFast) {
  const auto buffers = [](const Dims& dims, const char* layout, Index l1_bytes) {
    const isa::Target target = isa::backend_for(Isa::avx2).target_on({.l1_bytes = l1_bytes, .l2_bytes = 1 << 20});
    const reorder::Problem problem{{dims, DataType::f32, "nchw"}, {dims, DataType::f32, layout}, {}};
    return reorder::make_plan(problem, target).nests.at(0).buffers_boxes;
  };
  constexpr Index slow = 32 << 10;
  constexpr Index fast = 48 << 10;
  EXPECT_TRUE(buffers({1, 64, 64, 64}, "nChw16c", slow));
  EXPECT_FALSE(buffers({1, 64, 64, 64}, "nChw16c", fast));
  EXPECT_FALSE(buffers({1, 64, 64, 64}, "nhwc", fast));
  EXPECT_TRUE(buffers({1, 256, 32, 32}, "nhwc", fast)) << "the pixels crowd too";
  EXPECT_FALSE(buffers({1, 24, 64, 64}, "nhwc", fast));
  EXPECT_TRUE(buffers({1, 24, 128, 128}, "nhwc", fast)) << "boxes would share lines beyond L2";
}

TEST(ReorderPlan, FewChannelsZeroTheirBlockInTheSamePass) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    for (const Index channels : {1, 2, 3}) {
      const Dims dims{2, channels, 28, 28};
      const reorder::Plan plan =
          reorder::make_plan({{dims, DataType::f32, "nchw"}, {dims, DataType::f32, "nChw16c"}, {}}, target);
      EXPECT_EQ(plan.nests.size(), 1U) << name << ", " << channels;
    }
  }
}

TEST(ReorderPlan, RunsThatStartInOneSetReachEightOfThem) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    for (const Index channels : {96, 128}) {
      const auto [outer, images, pixels, planes] =
          first_box({1, channels, 64, 64}, DataType::f32, "nhwc", "nchw", target);
      EXPECT_EQ(pixels.size() * sizeof(float), 8 * cache_line) << name << ", " << channels << " channels";
    }
    EXPECT_EQ(first_box({1, 96, 64, 64}, DataType::u8, "nhwc", "nchw", target).back().size(), 8 * cache_line) << name;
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

TEST(ReorderPlan, BoxesOfPixelsFitTheCacheAndUseUpTheirLines) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    for (const Index channels : {72, 144, 240, 672}) {
      const auto [outer, blocks, columns, pixels] =
          first_box({1, channels, 56, 56}, DataType::u8, "nhwc", "nChw8c", target);
      EXPECT_LE(pixels.size() * cache_line, target.l1_bytes) << name << ", " << channels << " channels";
      EXPECT_GE(blocks.size() * 8, std::min<Index>(channels, 2 * cache_line)) << name << ", " << channels;
      EXPECT_LE(blocks.size() * 8 * pixels.size(), 2 * target.tuning.reorder.box_elements) << name << ", " << channels;
    }
  }
}

TEST(ReorderPlan, LargeDestinationsTakeFewCrowdedPixelsUnlessEachFillsALineWithFloats) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    const auto pixels = [&](const char* to, DataType type = DataType::f32) {
      return first_box({1, 1024, 80, 80}, type, "nhwc", to, target).back().size();
    };
    EXPECT_LE(pixels("nChw4c"), 16) << name;
    EXPECT_LE(pixels("nChw8c"), 16) << name;
    EXPECT_GE(pixels("nChw16c"), 256) << name;
    EXPECT_LE(pixels("nChw32c", DataType::bf16), 32) << name;
  }
}

TEST(ReorderPlan, TakesFewFiltersAtOnceOnlyIfTheirTapsCrowdTheCache) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    for (const Index inputs : {500, 512}) {
      const Index filters = first_box({64, inputs, 3, 3}, DataType::f32, "hwio", "oihw", target).back().size();
      EXPECT_EQ(filters <= 2 * target.tuning.l1_ways, inputs == 512) << name << " takes " << filters;
    }
  }
}

TEST(ReorderPlan, CrowdedBlocksFillEightWaysAndNoMoreThanTheCacheHas) {
  for (auto [name, isa, target] : all_instruction_sets()) {
    for (const Index ways : {8, 12}) {
      target.l1_bytes = ways * 4096;
      for (const char* from : {"nChw8c", "nChw16c"}) {
        const Index blocks = first_box({1, 1024, 32, 32}, DataType::f32, from, "nhwc", target).back().size();
        EXPECT_GE(blocks, 8) << name << " from " << from;
        EXPECT_LE(blocks, ways) << name << " from " << from;
      }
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

TEST(ReorderPlan, TilesOfFloatsAreTallestInL2AndNeverCrowdASet) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    const auto tile_rows = [&](Index pixels, DataType src_type = DataType::f32) {
      const Dims dims{1, 64, 1, pixels};
      const reorder::Problem problem{{dims, src_type, "nhwc"}, {dims, DataType::f32, "nchw"}, {}};
      return reorder::make_plan(problem, target).nests.at(0).spec.rows.size;
    };
    EXPECT_EQ(tile_rows(30), 16) << name << ", in L1";
    EXPECT_EQ(tile_rows(300), 64) << name << ", in L2";
    EXPECT_EQ(tile_rows(9'001), 16) << name << ", beyond it";
    EXPECT_EQ(tile_rows(90'001), 4) << name << ", from memory";
    EXPECT_EQ(tile_rows(256), 16) << name << ", in four sets";
    EXPECT_EQ(tile_rows(1024), 4) << name << ", in one set";
    EXPECT_EQ(tile_rows(300, DataType::f16), 8) << name << ", widened";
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

TEST(ReorderPlan, NarrowBlocksFillFourVectors) {
  const Dims dims{1, 64, 14, 14};
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    for (const DataType type : {DataType::u8, DataType::bf16, DataType::f32}) {
      for (const char* to : {"nChw8c", "nChw16c", "nhwc"}) {
        const reorder::Spec spec =
            reorder::make_plan({{dims, type, "nChw4c"}, {dims, DataType::s8, to}, {}}, target).nests.at(0).spec;
        EXPECT_EQ(spec.rows_per_vector * 4, target.lanes()) << name << " to " << to;
        EXPECT_EQ(spec.rows.size * spec.inner_rows.extent, 4 * spec.rows_per_vector) << name << " to " << to;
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
        EXPECT_EQ(plan.nests.at(0).spec.rows_ahead > 0, batch > 1 && layout == "nhwc") << name;
      }
    }
  }
}

TEST(ReorderPlan, LargeTransposesFetchAlongPlanesAndWholePixelsAhead) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    const auto spec_for = [&](const Dims& dims, DataType dst_type) {
      return reorder::make_plan({{dims, DataType::f32, "nchw"}, {dims, dst_type, "nhwc"}, {}}, target).nests.at(0).spec;
    };
    const reorder::Spec spec = spec_for({1, 24, 300, 300}, DataType::f32);
    EXPECT_EQ(spec.columns_ahead, target.tuning.reorder.run_ahead_bytes) << name;
    EXPECT_GE(spec.rows_ahead, target.tuning.reorder.stream_ahead_bytes) << name;
    EXPECT_EQ(spec.rows_ahead % (24 * sizeof(float)), 0) << name;
    EXPECT_EQ(spec_for({1, 24, 30, 30}, DataType::f32).columns_ahead, 0) << name << ", in the cache";
    EXPECT_EQ(spec_for({1, 24, 300, 300}, DataType::u8).columns_ahead, 0) << name << ", narrowed";
    EXPECT_EQ(spec_for({1, 96, 256, 256}, DataType::f32).columns_ahead, spec.columns_ahead) << name << ", narrow";
    EXPECT_EQ(spec_for({1, 1024, 64, 64}, DataType::f32).columns_ahead, 0) << name << ", buffered";
  }
}

TEST(ReorderPlan, OnlyLargeSourcesOfBlocksAreFetchedAlongTheirPlanes) {
  for (const auto& [name, isa, target] : all_instruction_sets()) {
    const auto ahead = [&](const Dims& dims, const char* from, const char* to) {
      const reorder::Plan plan =
          reorder::make_plan({{dims, DataType::u8, from}, {dims, DataType::f32, to}, {}}, target);
      return plan.nests.at(0).spec.rows_ahead;
    };
    EXPECT_EQ(ahead({1, 256, 150, 150}, "nChw16c", "nhwc"), target.tuning.reorder.run_ahead_bytes) << name;
    EXPECT_EQ(ahead({1, 256, 30, 30}, "nChw16c", "nhwc"), 0) << name << ", in the cache";
    EXPECT_EQ(ahead({1, 256, 150, 150}, "nChw4c", "nhwc"), 0) << name << ", short steps";
    EXPECT_EQ(ahead({1, 1024, 75, 75}, "nhwc", "nChw16c"), 0) << name << ", short runs";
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
