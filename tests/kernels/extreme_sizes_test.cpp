// Sizes at which a careless product overflows, or a careless loop takes minutes.

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "qkiln/qkiln.hpp"
#include "support/backends.h"
#include "support/checks.h"
#include "support/convolution_case.h"

namespace qkiln::testing {
namespace {

using enum DataType;

/// Only the first tap meets the image, which is one pixel.
TEST(ExtremeSizes, StridesAndDilationsBeyond32Bits) {
  constexpr std::int64_t far = std::int64_t{1} << 32;
  for (const std::size_t rank : {1, 2, 3}) {
    for (const ConvolutionShape& channels : shape_of_each_family()) {
      for (const auto& [stride, dilation] : {std::pair(far + 1, far), {far + 1, 1}, {1, far}, {far << 8, far << 6}}) {
        ConvolutionShape shape = channels;
        shape.input = Dims(rank, 1);
        shape.kernel = Dims(rank, 3);
        shape.stride = Dims(rank, stride);
        shape.dilation = Dims(rank, dilation);
        shape.padding = {.end = Dims(rank, 2 * dilation)};
        for (const bool with_hint : {false, true})
          ASSERT_TRUE(ConvolutionCase(shape, {.with_hint = with_hint}).matches_portable(std::array{Placement::at_end}));
      }
    }
  }
}

TEST(ExtremeSizes, PoolingWithAHugeDilationIsJudgedAtOnce) {
  constexpr std::int64_t far = 1 << 30;
  const auto plan = [](std::int64_t input) {
    return Pooling(
        {.channels = 1, .input = {input}, .window = {2}, .stride = {1}, .dilation = {far}, .padding = {{far}, {far}}},
        engine_for(Isa::portable));
  };
  EXPECT_EQ(plan(far).output_shape(), (Dims{1, 2 * far, 1}));
  EXPECT_TRUE(is_refused([&] { plan(far - 1); }, "no tap inside"));
}

TEST(ExtremeSizes, ScratchDoesNotGrowWithTheBatch) {
  for (const ConvolutionShape& shape : shape_of_each_family()) {
    const ConvolutionCase problem(shape);
    for (const Isa isa : tested_isas()) {
      const PackedWeights weights(problem.weights_desc, problem.weights, engine_for(isa));
      ConvolutionDesc desc = problem.desc;
      const auto scratch_for = [&](std::int64_t batch, int concurrency) {
        desc.batch = batch;
        return Convolution(weights, desc).scratch_bytes(concurrency);
      };
      EXPECT_LE(scratch_for(1 << 22, 8), scratch_for(1 << 12, 8)) << to_string(isa) << ": " << problem.description;
      EXPECT_GE(scratch_for(1, 8) + 8 * 64, 8 * scratch_for(1, 1)) << to_string(isa) << ": " << problem.description;
    }
  }
}

TEST(ExtremeSizes, ResizeBeyondThePositionsThatF32Holds) {
  constexpr std::int64_t length = (1 << 24) + 3;
  Bytes src(length);
  std::iota(src.begin(), src.end(), 0);
  Bytes dst(length);
  Resize({.channels = 1, .input = {length}, .output = {length}}).run({src, dst});
  EXPECT_TRUE(dst == src);
}

TEST(ExtremeSizes, LayerNormWhoseVarianceNeedsMoreThan64Bits) {
  constexpr std::int64_t length = 1 << 25;
  Bytes values(length, 255);
  std::fill_n(values.begin(), length / 2, 0);
  Normalization({.kind = NormalizationKind::layer_norm, .channels = length})
      .run({values, values}, {.dst = {0.01F, 128}});
  EXPECT_EQ(values.front(), 28);
  EXPECT_EQ(values.back(), 228);
}

}  // namespace
}  // namespace qkiln::testing
