// The values of the weights choose the arithmetic, and each must be exact for all that it is given.

#include <gtest/gtest.h>

#include "convolution_sweep.h"

namespace qkiln::testing {
namespace {

TEST(Weights, EveryDistributionTypeAndZeroPoint) {
  for (const ConvolutionShape& shape : shape_of_each_family()) {
    for (const Fill fill : {Fill::uniform, Fill::wide_bell, Fill::narrow_bell, Fill::sparse, Fill::outliers,
                            Fill::borderline, Fill::ends, Fill::middle}) {
      for (const ZeroPoints zero_points : {ZeroPoints::none, ZeroPoints::per_tensor, ZeroPoints::per_channel}) {
        expect_match(shape, {DataType::u8, Fill::ends, DataType::s8, fill, zero_points, raw_sums});
        expect_match(shape, {DataType::s8, Fill::uniform, DataType::u8, fill, zero_points, raw_sums});
      }
    }
  }
}

TEST(Weights, EveryDistributionInWideLayers) {
  for (const Fill fill : {Fill::wide_bell, Fill::narrow_bell, Fill::sparse, Fill::outliers, Fill::borderline}) {
    for (const ConvolutionShape& shape : {dense(259, 70, {5, 5}, {1, 1}), dense(64, 40, {7, 7}, {3, 3}, {2, 2})}) {
      expect_match(shape, {.source = Fill::highest, .weights = fill, .stage = raw_sums});
      expect_match(shape, {.src_type = DataType::s8, .source = Fill::ends, .weights = fill, .stage = raw_sums});
    }
  }
}

TEST(Weights, WorstCasesStayExact) {
  std::vector<ConvolutionShape> shapes = shape_of_each_family();
  shapes.push_back(dense(2048, 17, {7}, {1}));
  shapes.push_back(dense(2048, 16, {4, 4}, {3, 3}));
  // With weights of -128, these lie on either side of where four times a sum leaves s32, which Winograd must not reach.
  for (const int channels : {1827, 1828}) shapes.push_back(dense(channels, 16, {3, 3}, {3, 3}));
  for (const ConvolutionShape& shape : shapes) {
    for (const Fill weights : {Fill::highest, Fill::lowest, Fill::alternating}) {
      expect_match(shape, {.source = Fill::highest, .weights = weights, .stage = raw_sums});
      expect_match(shape, {.source = Fill::alternating, .weights = weights, .stage = raw_sums});
      expect_match(shape, {.src_type = DataType::s8, .source = Fill::lowest, .weights = weights, .stage = raw_sums});
      expect_match(shape, {DataType::u8, Fill::highest, DataType::u8, weights, ZeroPoints::per_channel, raw_sums});
    }
  }
}

}  // namespace
}  // namespace qkiln::testing
