#pragma once

// For tests that compare many convolutions with portable.

#include <gtest/gtest.h>

#include <functional>

#include "support/convolution_case.h"
#include "support/targets.h"

namespace qkiln::testing {

/// Differs from one problem to the next, but not with the tests that ran before.
inline std::uint64_t seed_for(const ConvolutionShape& shape, const ConvolutionData& data) {
  return std::hash<std::string>()(to_string(shape, data));
}

inline void expect_match(const ConvolutionShape& shape, ConvolutionData data) {
  // One fault fails hundreds of shapes, and the first is the smallest.
  if (::testing::Test::HasFailure()) return;
  data.seed = seed_for(shape, data);
  EXPECT_TRUE(ConvolutionCase(shape, data).matches_portable());
}

inline void expect_match(const ConvolutionShape& shape) {
  for (const ConvolutionData& data : usual_data()) expect_match(shape, data);
}

/// For shapes that cost much, or whose neighbours in a sweep take the other kinds of data.
inline const ConvolutionData& usual_data_for(const ConvolutionShape& shape) {
  return usual_data()[seed_for(shape, {}) % usual_data().size()];
}

inline void expect_match_once(const ConvolutionShape& shape) { expect_match(shape, usual_data_for(shape)); }

/// With a hint, on each instruction set after `retune` has changed its costs and its name.
inline void expect_retuned_match(const ConvolutionShape& shape, ConvolutionData data, Executor* executor,
                                 const std::function<void(NamedTarget&)>& retune) {
  if (::testing::Test::HasFailure()) return;
  data.seed = seed_for(shape, data);
  data.with_hint = true;
  const ConvolutionCase problem(shape, data);
  const Bytes expected = problem.expected();
  for (NamedTarget target : tested_instruction_sets()) {
    retune(target);
    EXPECT_TRUE(problem.writes(expected, engine_for(target), all_placements, executor))
        << target.name << ": " << problem.description;
  }
}

inline void expect_match_with_hint(const ConvolutionShape& shape) {
  for (ConvolutionData data : usual_data()) {
    data.with_hint = true;
    expect_match(shape, data);
  }
}

inline ConvolutionShape padded(ConvolutionShape shape, const Padding& padding) {
  shape.padding = padding;
  return shape;
}

inline ConvolutionShape batched(ConvolutionShape shape, std::int64_t batch) {
  shape.batch = batch;
  return shape;
}

}  // namespace qkiln::testing
