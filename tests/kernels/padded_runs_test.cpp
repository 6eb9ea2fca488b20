// How the dense family skips the rows of a filter that lie in the padding.

#include "kernels/dense/padded_runs.h"

#include <gtest/gtest.h>

#include "convolution_sweep.h"
#include "support/executors.h"
#include "support/targets.h"

namespace qkiln::testing {
namespace {

using kernels::dense::Box;
using kernels::dense::run_set;
using kernels::dense::RunSet;

/// The runs that lie in the padding for all these pixels of a box.
RunSet padded_for_all(const kernels::Window& window, const Box& box, Range pixels) {
  const kernels::WindowAxis& depth = window[0];
  const kernels::WindowAxis& height = window[1];
  RunSet runs = run_set({0, depth.kernel * height.kernel});
  for (Index pixel = pixels.begin; pixel < pixels.end; ++pixel) {
    const Index line = pixel / box.columns.size();
    const Index plane = (box.slices.begin + (line / box.rows.size())) % depth.output;
    const Index row = box.rows.begin + (line % box.rows.size());
    for (Index run = 0; run < depth.kernel * height.kernel; ++run) {
      if (depth.is_inside(depth.position(plane, run / height.kernel)) &&
          height.is_inside(height.position(row, run % height.kernel))) {
        runs &= ~run_set({run, run + 1});
      }
    }
  }
  return runs;
}

TEST(PaddedRuns, EachTileSkipsAllThatItsPixelsDo) {
  Random random(1);
  const auto any_axis = [&](Index most_taps) {
    return kernels::WindowAxis{.kernel = random.between(1, most_taps),
                               .stride = random.between(1, 2),
                               .dilation = random.between(1, 3),
                               .input = random.between(1, 9),
                               .output = random.between(1, 7),
                               .pad = random.between(-1, 5)};
  };
  const auto some_of = [&](Index count) {
    const Index begin = random.between(0, count - 1);
    return Range{begin, random.between(begin + 1, count)};
  };
  for (int round = 0; round < 3000; ++round) {
    const kernels::Window window{{any_axis(4), any_axis(8), {}}};
    const Box box{some_of(3 * window[0].output), some_of(window[1].output), some_of(20)};
    const Index tile = random.between(1, 8);
    const kernels::dense::PaddedRuns padded({.runs = window[0].kernel * window[1].kernel, .skips_runs = true}, window);
    Index next = 0;
    std::optional<RunSet> before;
    padded.for_each_stretch(box, tile, [&](Range pixels, RunSet runs) {
      ASSERT_EQ(pixels.begin, next) << "round " << round;
      ASSERT_NE(std::exchange(before, runs), runs) << "a needless call in round " << round;
      for (; next < pixels.end; next = std::min(next + tile, box.pixels()))
        ASSERT_EQ(runs, padded_for_all(window, box, {next, std::min(next + tile, box.pixels())})) << "round " << round;
    });
    ASSERT_EQ(next, box.pixels()) << "round " << round;
  }
}

/// On targets where runs of any length are skipped, and where the kernels that cannot skip them are dear.
void expect_skipping_match(const ConvolutionShape& shape, ConvolutionData data, bool prefers_signs = false) {
  if (::testing::Test::HasFailure()) return;
  data.seed = seed_for(shape, data);
  const ConvolutionCase problem(shape, data);
  const Bytes expected = problem.expected();
  BackwardExecutor executor(3);
  for (NamedTarget target : tested_instruction_sets()) {
    target.name += prefers_signs ? ", skipping signed runs" : ", skipping runs";
    isa::Tuning& tuning = target.target.tuning;
    tuning.dense.least_skipped_steps = 1;
    tuning.dense.least_skipped_share = 0;
    tuning.cropped.start_panel_cycles = tuning.winograd.transform_moves = tuning.depthwise.sweep_cycles = 1e6;
    if (target.target.dot == isa::Dot::paired) {
      tuning.cycles.byte_step = tuning.cycles.doubled_byte_step = 100;
      tuning.cycles.signed_byte_step = prefers_signs ? 0.01 : 100;
    }
    const Engine& engine = engine_for(target);
    const std::string name = problem.plan(engine).convolution.kernel_name();
    const bool is_signed = prefers_signs && target.target.dot == isa::Dot::paired;
    EXPECT_NE(name.find(is_signed ? "dense_signed" : "dense_"), std::string::npos)
        << name << ": " << problem.description;
    EXPECT_TRUE(problem.writes(expected, engine, all_placements, data.seed % 2 == 0 ? &executor : nullptr))
        << target.name << ": " << problem.description;
  }
}

void expect_skipping_match(const ConvolutionShape& shape) {
  for (const ConvolutionData& data : usual_data()) expect_skipping_match(shape, data);
  expect_skipping_match(shape, {.weights = Fill::narrow_bell}, true);
}

TEST(PaddedRuns, RowsOfEveryWidth) {
  for (int width = 1; width <= 19; ++width) {
    expect_skipping_match(batched(dense(34 + width, 7 * width, {1 + (width % 5), width}, {3, 3}), 1 + (width % 3)));
    expect_skipping_match(dense(37, 19, {6, width}, {5, 2}, {1 + (width % 2), 1}, {1 + (width % 3), 1}));
  }
}

TEST(PaddedRuns, StripsOfGroupsAndShortRuns) {
  expect_skipping_match(grouped(2, 37, 70, {6, 27}, {5, 5}));
  expect_skipping_match(dense(3, 67, {9, 90}, {7, 7}, {2, 2}));
}

TEST(PaddedRuns, PlanesAndRowsTogether) {
  expect_skipping_match(batched(dense(37, 19, {3, 4, 21}, {3, 3, 3}), 2));
  expect_skipping_match(batched(dense(37, 19, {4, 3, 5}, {3, 1, 1}), 3));
  // As many runs as can be skipped, and more.
  expect_skipping_match(dense(37, 19, {5, 9, 7}, {4, 8, 1}));
  expect_skipping_match(dense(37, 19, {5, 12, 7}, {3, 11, 1}));
}

TEST(PaddedRuns, OutputsThatSkipEveryRun) {
  expect_skipping_match(padded(dense(37, 19, {2, 17}, {3, 3}), {{5, 1}, {4, 1}}));
}

TEST(PaddedRuns, PassesThatFetchTheNext) { expect_skipping_match(dense(130, 200, {5, 14}, {3, 3}, {2, 1})); }

}  // namespace
}  // namespace qkiln::testing
