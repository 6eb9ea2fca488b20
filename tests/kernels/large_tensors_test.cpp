// What kernels do differently when their tensors outgrow the caches, against portable. Here the caches are tiny.

#include <gtest/gtest.h>

#include "convolution_sweep.h"
#include "support/executors.h"

namespace qkiln::testing {
namespace {

/// Alone, and in shares that start anywhere.
void expect_match_beyond_caches(const ConvolutionShape& shape, bool prefers_direct = false) {
  const auto retune = [&](NamedTarget& named) {
    if (prefers_direct) named = preferring_direct(named);
    named.name += " with tensors beyond its caches";
    isa::Target& target = named.target;
    target.l2_bytes = 16 << 10;
    target.tuning.near_bytes = target.tuning.depthwise.near_bytes = target.tuning.depthwise.far_bytes = 32 << 10;
    target.tuning.lookahead.turn_over_weights = 0;
  };
  BackwardExecutor executor(3);
  expect_retuned_match(shape, {}, nullptr, retune);
  expect_retuned_match(shape, usual_data_for(shape), &executor, retune);
}

TEST(LargeTensors, EachFamilyRunsInTurns) {
  for (const ConvolutionShape& shape : shape_of_each_family()) expect_match_beyond_caches(batched(shape, 97));
}

TEST(LargeTensors, DepthwiseLinesOfEveryOrder) {
  expect_match_beyond_caches(depthwise(101, {23, 29}, {3, 3}, {2, 2}));
  expect_match_beyond_caches(depthwise(70, {19, 21}, {5, 5}));
  expect_match_beyond_caches(depthwise(9, {3, 900}, {3, 3}));
  expect_match_beyond_caches(batched(depthwise(70, {7, 13}, {3, 3}, {}, {2, 2}), 7));
  expect_match_beyond_caches(batched(depthwise(70, {3, 4, 9}, {3, 3, 3}), 7));
  expect_match_beyond_caches(batched(depthwise(70, {17, 5}, {7, 1}), 7));
}

TEST(LargeTensors, UprightLinesPassThroughStripes) {
  for (const int kernel : {2, 3, 5, 7}) {
    for (const int height : {44, 47}) {
      expect_match_beyond_caches(depthwise(4, {height, 192}, {kernel, kernel}));
      expect_match_beyond_caches(depthwise(64, {height, 12}, {kernel, 1}));
      expect_match_beyond_caches(depthwise(64, {height, 2, 6}, {kernel, 1, 1}));
      const Dims stride{1 + (height % 2), 1};
      expect_match_beyond_caches(batched(depthwise(4, {height, 192}, {kernel, 3}, stride, {2 - (height % 2), 1}), 2));
    }
  }
}

TEST(LargeTensors, DilatedFiltersFetchTheirNextRows) {
  for (const int kernel : {2, 3, 7}) {
    for (const int stride : {1, 2}) {
      for (const int dilation : {2, 3}) {
        expect_match_beyond_caches(depthwise(70, {23, 31}, {kernel, kernel}, {stride, stride}, {dilation, dilation}));
      }
    }
  }
  expect_match_beyond_caches(depthwise(70, {5, 9, 19}, {3, 3, 3}, {}, {2, 2, 2}));
}

TEST(LargeTensors, TheLastBunchMayBeSmaller) {
  for (const int batch : {23, 47, 101, 257}) {
    expect_match_beyond_caches(batched(grouped(2, 32, 19, {4, 5}, {3, 3}), batch), true);
    expect_match_beyond_caches(batched(dense(37, 19, {2, 2}, {3, 3}), batch), true);
    expect_match_beyond_caches(batched(depthwise(70, {2, 2}, {3, 3}), batch));
    expect_match_beyond_caches(batched(depthwise(37, {7, 7}, {3, 3}, {}, {5, 5}), batch));
  }
}

}  // namespace
}  // namespace qkiln::testing
