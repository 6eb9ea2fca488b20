// Which kernel each backend picks for a shape. Tuning may change a row, but then another must take its place: every
// family and arithmetic stays pinned, and so tested. Planning runs no generated code, so this holds on any processor.

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "convolution_sweep.h"
#include "kernels/product/multiply.h"
#include "support/backends.h"
#include "support/checks.h"
#include "support/convolution_case.h"
#include "support/targets.h"

namespace qkiln::testing {
namespace {

using Names = std::set<std::string>;

constexpr std::array column_isas{Isa::sse41, Isa::avx2, Isa::avx512, Isa::avx_vnni, Isa::avx512_vnni};

struct Row {
  ConvolutionShape shape;
  ConvolutionData data;
  std::array<const char*, column_isas.size()> kernels;
};

constexpr ConvolutionData usual{.weights = Fill::wide_bell, .with_hint = true};
constexpr ConvolutionData small{.weights = Fill::narrow_bell, .with_hint = true};
constexpr ConvolutionData one_sign{.weights = Fill::highest, .with_hint = true};
constexpr ConvolutionData extreme{.weights = Fill::ends, .with_hint = true};
constexpr ConvolutionData off_centre{
    .weights_type = DataType::u8, .weight_zero_points = ZeroPoints::per_channel, .with_hint = true};

const std::vector<Row>& rows() {
  static const ConvolutionShape atrous = dense(99, 83, {9, 17}, {3, 3}, {}, {8, 16});
  // clang-format off
  static const std::vector<Row> all{
      // shape, weights, and the kernels of sse41, avx2, avx512, avx_vnni and avx512_vnni
      {dense(67, 83, {5, 7}, {1, 1}), small,
       {"dense_listed", "dense_listed", "dense_listed", "dense_bytes", "dense_bytes"}},
      {dense(267, 15, {5, 7}, {1, 1}), usual,
       {"dense_listed", "dense_listed", "dense_listed", "dense_bytes", "dense_bytes"}},
      {dense(267, 1, {5, 7}, {1, 1}), usual,
       {"direct_long_words", "direct_long_words", "direct_long_words", "direct_long_bytes",
        "folded_direct_long_bytes"}},
      {dense(267, 4, {9, 9}, {3, 3}, {2, 2}), off_centre,
       {"direct_long_words", "direct_long_words", "direct_long_words", "direct_long_shifted", "direct_long_shifted"}},
      {dense(67, 83, {5, 7}, {1, 1}), one_sign,
       {"dense_mirrored", "dense_mirrored", "dense_mirrored", "dense_bytes", "dense_bytes"}},
      {dense(67, 83, {5, 7}, {1, 1}), extreme,
       {"dense_words", "dense_words", "dense_words", "dense_bytes", "dense_bytes"}},
      {dense(67, 83, {5, 7}, {1, 1}), off_centre,
       {"dense_words", "dense_words", "dense_words", "dense_shifted", "dense_shifted"}},
      {dense(267, 83, {1, 1}, {1, 1}), small,
       {"dense_listed", "dense_listed", "dense_signed", "dense_bytes", "dense_bytes"}},
      {dense(267, 83, {1, 1}, {1, 1}), one_sign,
       {"dense_signed", "dense_signed", "dense_signed", "dense_bytes", "dense_bytes"}},
      {dense(67, 83, {3, 3}, {5, 5}), one_sign,
       {"cropped_mirrored", "cropped_mirrored", "cropped_mirrored", "cropped_bytes", "cropped_bytes"}},
      {dense(99, 31, {2, 2}, {3, 3}, {2, 2}), one_sign,
       {"cropped_signed", "cropped_signed", "cropped_signed", "direct_bytes", "direct_bytes"}},
      {dense(99, 83, {3, 3}, {5, 5}), off_centre,
       {"cropped_mirrored", "cropped_words", "cropped_words", "cropped_shifted", "cropped_shifted"}},
      {batched(grouped(2, 13, 7, {6, 5}, {5, 5}, {2, 2}), 8), extreme,
       {"direct_words", "direct_long_words", "direct_long_words", "direct_bytes", "direct_bytes"}},
      {batched(grouped(2, 13, 15, {6, 5}, {5, 5}, {2, 2}), 8), extreme,
       {"cropped_words", "direct_words", "direct_long_words", "direct_bytes", "direct_bytes"}},
      {dense(64, 61, {16, 19}, {3, 3}), usual,
       {"winograd_4x4", "winograd_4x4", "winograd_4x4", "winograd_4x4", "winograd_4x4"}},
      // These weights would overflow the larger transform.
      {dense(48, 61, {12, 14}, {3, 3}), off_centre,
       {"winograd_2x2", "winograd_2x2", "winograd_2x2", "direct_shifted", "direct_shifted"}},
      {atrous, small,
       {"cropped_listed", "cropped_listed", "cropped_listed", "direct_bytes", "cropped_bytes"}},
      {dense(99, 7, {9, 17}, {3, 3}, {}, {8, 16}), usual,
       {"cropped_listed", "cropped_listed", "direct_long_words", "direct_bytes", "direct_long_bytes"}},
      {atrous, one_sign,
       {"cropped_mirrored", "cropped_mirrored", "cropped_mirrored", "direct_bytes", "cropped_bytes"}},
      {atrous, off_centre,
       {"cropped_words", "cropped_words", "cropped_words", "direct_shifted", "cropped_shifted"}},
      {dense(99, 1, {8, 37}, {3, 3}), extreme,
       {"direct_long_words", "folded_direct_long_words", "folded_direct_long_words", "folded_direct_long_bytes",
        "folded_direct_long_bytes"}},
      {dense(7, 1, {8, 37}, {3, 3}), extreme,
       {"folded_dense_words", "folded_dense_words", "folded_dense_words", "folded_dense_bytes",
        "folded_dense_bytes"}},
      {depthwise(24, {9, 35}, {5, 1}), off_centre,
       {"folded_depthwise_words", "folded_depthwise_words", "folded_depthwise_words", "folded_depthwise_words",
        "folded_depthwise_words"}},
      {depthwise(4, {3, 99}, {3, 3}), usual,
       {"depthwise_words", "folded_depthwise_words", "folded_depthwise_words", "folded_depthwise_bytes",
        "folded_depthwise_bytes"}},
      {depthwise(67, {33, 45}, {3, 3}, {}, {31, 40}), usual,
       {"cropped_depthwise_words", "cropped_depthwise_words", "cropped_depthwise_words", "cropped_depthwise_words",
        "cropped_depthwise_bytes"}},
      {depthwise(67, {33, 45}, {3, 3}, {}, {21, 29}), usual,
       {"cropped_depthwise_words", "cropped_depthwise_words", "cropped_depthwise_words", "cropped_depthwise_bytes",
        "cropped_depthwise_bytes"}},
      {depthwise(67, {6, 9}, {3, 3}), usual,
       {"depthwise_words", "depthwise_words", "depthwise_words", "depthwise_bytes", "depthwise_bytes"}},
      {depthwise(67, {6, 9}, {3, 3}), off_centre,
       {"depthwise_words", "depthwise_words", "depthwise_words", "depthwise_words", "depthwise_words"}},
      {grouped(16, 4, 4, {6, 9}, {3, 3}), usual,
       {"grouped_evenly_words", "grouped_evenly_words", "grouped_evenly_words", "grouped_evenly_bytes",
        "grouped_evenly_bytes"}},
      {grouped(16, 4, 4, {6, 9}, {3, 3}), off_centre,
       {"grouped_evenly_words", "grouped_evenly_words", "grouped_evenly_words", "grouped_evenly_words",
        "grouped_evenly_words"}},
      {grouped(3, 32, 32, {5, 7}, {3, 3}), extreme,
       {"winograd_4x4", "winograd_2x2", "direct_words", "grouped_broadcast_bytes", "grouped_broadcast_bytes"}},
      {grouped(5, 20, 24, {5, 7}, {3, 3}, {2, 1}), off_centre,
       {"grouped_broadcast_words", "grouped_broadcast_words", "grouped_broadcast_words", "dense_shifted",
        "dense_shifted"}},
      {grouped(19, 4, 4, {6, 9}, {3, 3}), usual,
       {"grouped_evenly_words", "grouped_evenly_words", "grouped_evenly_words", "grouped_evenly_bytes",
        "grouped_evenly_bytes"}},
      {grouped(19, 3, 4, {6, 9}, {3, 3}), usual,
       {"grouped_words", "grouped_words", "grouped_words", "grouped_bytes", "grouped_bytes"}},
      {grouped(19, 1, 2, {6, 9}, {3, 3}), off_centre,
       {"grouped_words", "grouped_words", "grouped_words", "grouped_words", "grouped_words"}},
      {grouped(37, 4, 1, {6, 9}, {3, 3}), usual,
       {"grouped_words", "grouped_by_segment_words", "grouped_by_segment_words", "grouped_by_segment_bytes",
        "grouped_by_segment_bytes"}},
      {grouped(37, 4, 1, {6, 9}, {3, 3}), off_centre,
       {"grouped_words", "grouped_by_segment_words", "grouped_by_segment_words", "grouped_by_segment_words",
        "grouped_by_segment_words"}},
  };
  // clang-format on
  return all;
}

std::string kernel_of(const ConvolutionCase& problem, const NamedTarget& target) {
  const std::string name = problem.plan(engine_for(target)).convolution.kernel_name();
  return name.substr(name.find(':') + 1);
}

TEST(KernelChoice, IsPinnedForEveryBackend) {
  ASSERT_TRUE(std::ranges::equal(column_isas, jit_isas()));
  for (const Row& row : rows()) {
    const ConvolutionCase problem(row.shape, row.data);
    for (std::size_t column = 0; column < column_isas.size(); ++column) {
      const NamedTarget& target = target_of(column_isas[column]);
      EXPECT_EQ(kernel_of(problem, target), row.kernels[column]) << target.name << ": " << problem.description;
    }
  }
}

TEST(KernelChoice, TheRowsReachEveryKernelOfEveryBackend) {
  for (std::size_t column = 0; column < column_isas.size(); ++column) {
    const isa::Target& target = target_of(column_isas[column]).target;
    const bool is_fused = target.dot == isa::Dot::fused;
    Names all =
        is_fused
            ? Names{"dense_bytes",     "dense_shifted", "cropped_bytes",        "cropped_depthwise_bytes",
                    "depthwise_bytes", "grouped_bytes", "grouped_evenly_bytes", "folded_dense_bytes"}
            : Names{
                  "dense_words",      "dense_listed", "dense_mirrored",    "cropped_listed", "cropped_depthwise_words",
                  "cropped_mirrored", "winograd_2x2", "folded_dense_words"};
    all.insert({"folded_depthwise_words", "depthwise_words", "grouped_words", "grouped_evenly_words", "winograd_4x4"});
    if (!is_fused)
      all.insert({"cropped_words", "direct_words", "dense_signed", "cropped_signed", "grouped_broadcast_words"});
    if (!is_fused) all.insert("direct_long_words");
    if (column_isas[column] == Isa::avx_vnni) all.insert("cropped_depthwise_words");
    if (target.vector_bytes > 16)
      all.insert({"grouped_by_segment_words", is_fused ? "folded_direct_long_bytes" : "folded_direct_long_words"});
    if (is_fused)
      all.insert({"cropped_shifted", "direct_bytes", "direct_shifted", "direct_long_bytes", "direct_long_shifted",
                  "grouped_by_segment_bytes", "grouped_broadcast_bytes", "folded_depthwise_bytes"});

    Names reached;
    for (const Row& row : rows()) reached.insert(row.kernels[column]);
    EXPECT_EQ(reached, all) << target.name;
  }
}

TEST(KernelChoice, QuickRowsMatchPortableOnEveryTarget) {
  for (const Row& row : rows()) {
    const ConvolutionCase problem(row.shape, row.data);
    const Bytes wanted = problem.expected();
    const EngineCheck check = [&](const Engine& engine) {
      return problem.writes(wanted, engine, std::span(all_placements).first(1));
    };
    EXPECT_TRUE(check_each_isa(tested_isas(), problem.description, check));
    EXPECT_TRUE(check_each_target(problem.description, check));
  }
}

TEST(KernelChoice, LargeWinogradIsExactUpToTheLimitOfItsSumsAndStopsThere) {
  // 64 times the sum must fit in s32, with the source and all weights at -128.
  constexpr int most_channels = INT32_MAX / 64 / 128 / 128 / 9;
  for (const int channels : {most_channels, most_channels + 1}) {
    for (const Fill source : {Fill::lowest, Fill::highest, Fill::ends}) {
      const ConvolutionCase problem(dense(channels, 32, {24, 24}, {3, 3}),
                                    {.source = source, .weights = Fill::lowest, .stage = raw_sums, .with_hint = true});
      EXPECT_EQ(kernel_of(problem, all_instruction_sets().front()),
                channels == most_channels ? "winograd_4x4" : "winograd_2x2");
      EXPECT_TRUE(problem.matches_portable(std::span(all_placements).first(1)));
    }
  }
}

TEST(KernelChoice, TapsThatNeverMeetTheImageAreTrimmedOrCropped) {
  const std::array<std::array<std::int64_t, 3>, 8> channels{
      {{1, 3, 16}, {1, 8, 2}, {1, 16, 16}, {1, 64, 64}, {4, 1, 1}, {96, 1, 1}, {16, 4, 4}, {4, 32, 32}}};
  for (const auto& [groups, inputs, outputs] : channels) {
    for (const ConvolutionShape& shape :
         {grouped(groups, inputs, outputs, {1, 1}, {3, 3}), grouped(groups, inputs, outputs, {1, 90}, {3, 3}),
          grouped(groups, inputs, outputs, {90, 1}, {3, 3}), grouped(groups, inputs, outputs, {2, 2}, {5, 5}),
          grouped(groups, inputs, outputs, {3, 3}, {7, 7}), grouped(groups, inputs, outputs, {3, 90}, {7, 7}),
          grouped(groups, inputs, outputs, {12, 12}, {3, 3}, {}, {12, 12}),
          grouped(groups, inputs, outputs, {1, 9, 9}, {3, 3, 3})}) {
      const ConvolutionCase problem(shape, small);
      for (const NamedTarget& target : all_instruction_sets()) {
        const std::string kernel = kernel_of(problem, target);
        EXPECT_TRUE(kernel.starts_with("trimmed_") || kernel.starts_with("cropped_") || kernel.starts_with("direct_"))
            << target.name << " takes " << kernel << ": " << problem.description;
      }
      EXPECT_TRUE(problem.matches_portable());
    }
  }
}

TEST(KernelChoice, SmallGroupsTakeWinogradOnlyOnManyPatches) {
  const NamedTarget& avx2 = target_of(Isa::avx2);
  for (const int side : {8, 12, 24}) {
    const ConvolutionCase problem(grouped(24, 8, 8, {side, side}, {3, 3}), usual);
    EXPECT_EQ(kernel_of(problem, avx2), side < 24 ? "grouped_evenly_words" : "winograd_4x4") << problem.description;
  }
}

TEST(KernelChoice, OneOutputFoldsOnNarrowImagesAtEveryVectorWidth) {
  for (const int side : {7, 14, 30}) {
    const ConvolutionCase problem(dense(128, 1, {side, side}, {7, 7}), usual);
    for (const NamedTarget& target : all_instruction_sets()) {
      // In long steps, one output already fills a vector of one segment.
      const std::string kernel = kernel_of(problem, target.isa == Isa::sse41 ? avoiding_long_steps(target) : target);
      EXPECT_TRUE(kernel.starts_with("folded_")) << target.name << " takes " << kernel << ": " << problem.description;
    }
  }
}

TEST(KernelChoice, WindowsThatDoNotOverlapFoldUnlessTheySkipPixels) {
  for (const auto& [shape, folds] : {std::pair(dense(3, 1, {40, 40}, {1, 1}), true),
                                     {dense(3, 1, {8, 640}, {2, 2}, {2, 2}), true},
                                     {dense(3, 1, {8, 640}, {1, 1}, {2, 2}), false},
                                     {dense(3, 1, {2, 2}, {1, 1}), false}}) {
    const ConvolutionCase problem(shape, usual);
    for (const NamedTarget& target : all_instruction_sets()) {
      const std::string kernel = kernel_of(problem, target);
      EXPECT_EQ(kernel.starts_with("folded_"), folds)
          << target.name << " takes " << kernel << ": " << problem.description;
    }
  }
}

TEST(KernelChoice, DepthwiseChannelsLieAbreastOnlyInRowsThatRepayTheirEdges) {
  const ConvolutionCase wide(depthwise(8, {4, 640}, {3, 3}), usual);
  const ConvolutionCase narrow(depthwise(16, {40, 40}, {7, 7}, {8, 1}, {4, 4}), usual);
  const ConvolutionCase in_pieces(depthwise(28, {256, 256}, {3, 3}), usual);
  for (const NamedTarget& target : all_instruction_sets()) {
    EXPECT_TRUE(kernel_of(wide, target).starts_with("folded_depthwise")) << target.name;
    EXPECT_TRUE(kernel_of(narrow, target).starts_with("depthwise")) << target.name;
    if (target.target.vector_bytes != 32) continue;
    EXPECT_TRUE(kernel_of(in_pieces, target).starts_with("folded_depthwise")) << target.name;
  }
}

TEST(KernelChoice, FewDepthwiseChannelsLieAbreastInShortRowsIfTheyCanStandUpright) {
  const ConvolutionCase square(depthwise(8, {56, 56}, {3, 3}), usual);
  const ConvolutionCase flat(depthwise(8, {2, 56}, {3, 3}), usual);
  for (const NamedTarget& target : all_instruction_sets()) {
    EXPECT_TRUE(kernel_of(square, target).starts_with("folded_depthwise")) << target.name;
    EXPECT_FALSE(kernel_of(flat, target).starts_with("folded_depthwise")) << target.name;
  }
}

TEST(KernelChoice, WideEdgesAreRepaidByUprightLinesOfFourPixels) {
  const ConvolutionCase dilated(depthwise(16, {40, 40}, {7, 7}, {}, {4, 4}), usual);
  EXPECT_EQ(kernel_of(dilated, target_of(Isa::avx512_vnni)), "folded_depthwise_bytes");
  EXPECT_EQ(kernel_of(dilated, target_of(Isa::sse41)), "depthwise_words");
}

TEST(KernelChoice, FusedProductsSkipTheBordersOfSmallImagesAndCopyNoGroups) {
  for (NamedTarget target : all_instruction_sets()) {
    if (target.target.dot != isa::Dot::fused || target.isa == Isa::sse41) continue;
    target.name += " with 1 MiB of L2";
    target.target.l2_bytes = 1 << 20;
    EXPECT_EQ(kernel_of(ConvolutionCase(dense(384, 384, {7, 7}, {3, 3}), usual), target), "cropped_bytes")
        << target.name;
    for (const ConvolutionShape& shape : {dense(384, 192, {14, 14}, {3, 3}), dense(96, 128, {30, 30}, {3, 3}, {2, 2}),
                                          dense(160, 160, {17, 17}, {1, 7})}) {
      const ConvolutionCase problem(shape, usual);
      EXPECT_EQ(kernel_of(problem, target), "direct_bytes") << target.name << ": " << problem.description;
    }
    for (const int size : {8, 16, 24, 32}) {
      for (const int stride : {1, 2}) {
        const ConvolutionCase problem(grouped(16, size, size, {14, 14}, {3, 3}, {stride, stride}), usual);
        const std::string kernel = kernel_of(problem, target);
        EXPECT_TRUE(kernel.starts_with("grouped_") || kernel == "direct_bytes")
            << target.name << ": " << problem.description;
      }
    }
  }
}

TEST(KernelChoice, FusedProductsBroadcastToGroupsOfOneVector) {
  for (const Isa isa : {Isa::avx_vnni, Isa::avx512_vnni}) {
    const NamedTarget& target = target_of(isa);
    const int size = target.target.lanes();
    for (const int stride : {1, 2}) {
      const ConvolutionCase problem(grouped(3, size, size, {56, 56}, {3, 3}, {stride, stride}), usual);
      EXPECT_EQ(kernel_of(problem, target), "grouped_broadcast_bytes") << target.name << ": " << problem.description;
    }
  }
}

TEST(KernelChoice, WholeBandsOfEvenGroupsRepeatTheirLanes) {
  for (const int stride : {1, 2}) {
    const ConvolutionCase problem(grouped(32, 8, 8, {28, 28}, {3, 3}, {stride, stride}), usual);
    for (const Isa isa : {Isa::avx_vnni, Isa::avx512_vnni}) {
      EXPECT_EQ(kernel_of(problem, target_of(isa)), "grouped_evenly_bytes") << problem.description;
    }
  }
}

TEST(KernelChoice, GroupsOfNarrowPixelsTakeAStripAlongAStride) {
  for (const auto& [groups, size] : {std::pair(2, 16), {4, 16}, {3, 8}}) {
    const ConvolutionCase problem(grouped(groups, size, size, {112, 112}, {3, 3}, {2, 2}), usual);
    EXPECT_EQ(kernel_of(problem, target_of(Isa::avx2)), "dense_mirrored") << problem.description;
  }
}

TEST(KernelChoice, GroupsOnATinyImageDoNotRepayAStrip) {
  const ConvolutionCase problem(batched(grouped(3, 16, 16, {7, 7}, {3, 3}, {2, 2}), 2), usual);
  EXPECT_EQ(kernel_of(problem, target_of(Isa::avx2)), "grouped_broadcast_words") << problem.description;
}

TEST(KernelChoice, FewLargePatchesPayForNoEdges) {
  const ConvolutionCase problem(padded(dense(3, 40, {32, 32}, {16, 16}, {16, 16}), {{0, 0}, {0, 0}}), usual);
  for (const NamedTarget& target : all_instruction_sets()) {
    const std::string kernel = kernel_of(problem, target);
    EXPECT_TRUE(kernel.starts_with("dense_")) << target.name << " takes " << kernel;
  }
}

TEST(KernelChoice, PointwiseGroupsThatFillNoStepAreNotCopied) {
  const ConvolutionCase problem(grouped(256, 1, 16, {19, 19}, {1, 1}), usual);
  for (const Isa isa : {Isa::avx2, Isa::avx512, Isa::avx_vnni, Isa::avx512_vnni}) {
    EXPECT_EQ(kernel_of(problem, target_of(isa)), "grouped_words") << target_of(isa).name;
  }
}

TEST(KernelChoice, OneDeepWindowOfFewOutputsSplitsItsFusedSums) {
  const ConvolutionCase problem(padded(dense(512, 16, {5, 5}, {5, 5}), {{0, 0}, {0, 0}}), usual);
  for (const Isa isa : {Isa::avx_vnni, Isa::avx512_vnni}) {
    const std::string kernel = kernel_of(problem, target_of(isa));
    EXPECT_TRUE(kernel.starts_with("direct_")) << target_of(isa).name << " takes " << kernel;
  }
}

TEST(KernelChoice, SmallPointwiseGroupsOfCrowdedPixelsReadWholeVectors) {
  const ConvolutionCase problem(grouped(128, 8, 8, {32, 32}, {1, 1}), usual);
  for (const Isa isa : {Isa::avx2, Isa::avx512, Isa::avx_vnni, Isa::avx512_vnni}) {
    const std::string kernel = kernel_of(problem, target_of(isa));
    EXPECT_TRUE(kernel.starts_with("grouped_evenly")) << target_of(isa).name << " takes " << kernel;
  }
}

TEST(KernelChoice, FusedProductsCopyNoWindowsThatCrampABox) {
  for (const Isa isa : {Isa::avx_vnni, Isa::avx512_vnni}) {
    NamedTarget target = target_of(isa);
    target.name += " with 1 MiB of L2";
    target.target.l2_bytes = 1 << 20;
    for (const ConvolutionShape& shape : {dense(1536, 1, {30, 30}, {3, 3}), dense(640, 12, {36, 36}, {7, 7}, {2, 2})}) {
      const ConvolutionCase problem(shape, usual);
      const std::string kernel = kernel_of(problem, target);
      EXPECT_EQ(kernel.find("dense"), std::string::npos)
          << target.name << " takes " << kernel << ": " << problem.description;
    }
  }
}

TEST(KernelChoice, FusedProductsPayForLargeWinogradWeightsFromSome25Patches) {
  for (const Isa isa : {Isa::avx_vnni, Isa::avx512_vnni}) {
    NamedTarget target = target_of(isa);
    target.name += " with 1 MiB of L2";
    target.target.l2_bytes = 1 << 20;
    for (const auto& [batch, side, kernel] :
         {std::tuple(1, 14, "direct_bytes"), {1, 20, "winograd_4x4"}, {8, 14, "winograd_4x4"}}) {
      const ConvolutionCase problem(batched(dense(256, 256, {side, side}, {3, 3}), batch), usual);
      EXPECT_EQ(kernel_of(problem, target), kernel) << target.name << ": " << problem.description;
    }
  }
}

TEST(KernelChoice, FusedProductsTakeWinogradFromSome32Channels) {
  for (const Isa isa : {Isa::avx_vnni, Isa::avx512_vnni}) {
    for (const auto& [channels, kernel] : {std::pair(16, "dense_bytes"), {32, "winograd_4x4"}}) {
      const ConvolutionCase problem(dense(channels, channels, {80, 80}, {3, 3}), usual);
      const NamedTarget& target = target_of(isa);
      EXPECT_EQ(kernel_of(problem, target), kernel) << target.name << ": " << problem.description;
    }
  }
}

TEST(KernelChoice, FusedProductsReadCrowdedPixelsInPlace) {
  for (const int outputs : {3, 21, 45, 83}) {
    const ConvolutionCase problem(dense(1024, outputs, {5, 7}, {1, 1}), usual);
    for (const Isa isa : {Isa::avx_vnni, Isa::avx512_vnni}) {
      // Long steps read in place too, but list their pixels in the scratch.
      const Engine& engine = engine_for(avoiding_long_steps(target_of(isa)));
      EXPECT_EQ(problem.plan(engine).convolution.scratch_bytes(), 0U) << problem.description;
    }
    EXPECT_TRUE(problem.matches_portable());
  }
}

TEST(KernelChoice, FewPixelsWithoutPaddingStayDense) {
  const ConvolutionCase problem(padded(dense(320, 512, {4, 4}, {3, 3}), {{0, 0}, {0, 0}}), usual);
  for (const Isa isa : {Isa::avx_vnni, Isa::avx512_vnni}) EXPECT_EQ(kernel_of(problem, target_of(isa)), "dense_bytes");
}

TEST(KernelChoice, FewPixelsWithFewOutputsTakeLongSteps) {
  for (const int side : {3, 4, 6}) {
    const ConvolutionCase problem(padded(dense(323, 3, {side, side}, {3, 3}), {{0, 0}, {0, 0}}), usual);
    for (const Isa isa : {Isa::avx_vnni, Isa::avx512_vnni})
      EXPECT_EQ(kernel_of(problem, target_of(isa)), "direct_long_bytes") << side;
    EXPECT_TRUE(problem.matches_portable());
  }
}

TEST(KernelChoice, SignsMoveOnlyToWeightsWithin127OfTheirZeroPoint) {
  for (const int last : {-128, -127, 127}) {
    for (const int zero_point : {0, -1}) {
      // Each product is as large as it can be, and the last weight alone decides.
      ConvolutionCase problem(dense(259, 37, {1, 1}, {1, 1}),
                              {.source = Fill::lowest, .stage = raw_sums, .with_hint = true});
      std::ranges::fill(problem.weights, static_cast<std::uint8_t>(zero_point == 0 ? -127 : 126));
      problem.weights.back() = static_cast<std::uint8_t>(last);
      problem.weights_desc.zero_points = {zero_point};
      for (const NamedTarget& target : all_instruction_sets()) {
        const bool may = target.target.dot == isa::Dot::paired && std::abs(last - zero_point) <= 127;
        EXPECT_EQ(kernel_of(problem, target) == "dense_signed", may)
            << target.name << ", " << last << ", " << zero_point;
      }
      EXPECT_TRUE(problem.matches_portable());
    }
  }
}

TEST(KernelChoice, OneTileHoldsUpToSevenPixels) {
  using namespace kernels::product;
  for (const NamedTarget& named : all_instruction_sets()) {
    const isa::Target& target = named.target;
    const int spare = kernels::OutputStage::spare_registers(target, {});
    for (const isa::Operands operands : {isa::Operands::bytes, isa::Operands::words}) {
      EXPECT_EQ(best_panel_vectors(target, operands, 1024, 1), target.tuning.product.most_panel_vectors) << named.name;
      for (int pixels = 1; pixels <= 7; ++pixels) {
        const int vectors = best_panel_vectors(target, operands, 1024, pixels);
        EXPECT_GE(tile_pixels(target, operands, vectors, spare), pixels) << named.name;
      }
    }
  }
}

TEST(KernelChoice, AKernelOfAnotherBackendIsNoticed) {
  const ConvolutionCase problem(rows()[0].shape);
  const std::string portable = problem.plan(engine_for(Isa::portable)).convolution.kernel_name();
  const auto passes = [](Placement) { return ::testing::AssertionSuccess(); };
  EXPECT_TRUE(check_kernel(engine_for(Isa::portable), portable, all_placements, passes));

  // This engine calls itself portable, and its kernels are not.
  NamedTarget mislabelled = all_instruction_sets().front();
  mislabelled.name = "mislabelled";
  mislabelled.isa = Isa::portable;
  const ::testing::AssertionResult result = problem.writes({}, engine_for(mislabelled), all_placements);
  EXPECT_FALSE(result);
  EXPECT_STREQ(result.message(), ("fell back to sse41:" + kernel_of(problem, mislabelled)).c_str());
}

}  // namespace
}  // namespace qkiln::testing
