#include <gtest/gtest.h>

#include <climits>

#include "base/pages.h"
#include "heap.h"
#include "jit_test.h"
#include "qkiln/qkiln.hpp"
#include "support/targets.h"
#include "threads/allocations.h"

namespace qkiln::testing {
namespace {

using enum DataType;

TEST(Allocation, IsCounted) {
  EXPECT_GT(count_allocations([] { MemoryDesc({2, 3}, f32); }), 0);
}

/// Packing runs no generated code, so this takes every backend on any processor.
void expect_packing_to_peak_within_a_tenth(const ConvolutionShape& shape, std::size_t allowance = 0) {
  ConvolutionCase problem(shape, {.weights = Fill::wide_bell, .with_hint = true});
  for (const WeightsOrder order : {WeightsOrder::oihw, WeightsOrder::ohwi, WeightsOrder::hwio}) {
    problem.weights_desc.order = order;
    for (const NamedTarget& target : all_instruction_sets()) {
      const Engine& engine = engine_for(target);
      std::size_t packed = 0;
      const auto peak = peak_heap_growth(
          [&] { packed = PackedWeights(problem.weights_desc, problem.weights, problem.hint, engine).size_bytes(); });
      SCOPED_TRACE(::testing::Message() << target.name << ", order " << static_cast<int>(order) << ": "
                                        << problem.description);
      EXPECT_GE(*peak, packed);
      EXPECT_LE(*peak, packed + packed / 10 + allowance);
    }
  }
}

TEST(Allocation, PackingPeaksWithinATenthOfItsResult) {
  if (!peak_heap_growth([] {})) GTEST_SKIP() << "a sanitizer has the heap";
  for (const ConvolutionShape& shape :
       {dense(1024, 256, {14, 14}, {1, 1}), dense(512, 800, {1, 1}, {1, 1}), dense(128, 256, {14, 14}, {3, 3}, {2, 2}),
        dense(96, 96, {28, 28}, {3, 3}), dense(128, 256, {9, 17}, {3, 3}, {}, {8, 16}),
        grouped(16, 32, 32, {7, 7}, {3, 3}), grouped(960, 1, 1, {7, 7}, {5, 5})}) {
    expect_packing_to_peak_within_a_tenth(shape);
  }
}

TEST(Allocation, PackingSmallLayersTakesTwoPagesMoreAtMost) {
  if (!peak_heap_growth([] {})) GTEST_SKIP() << "a sanitizer has the heap";
  for (const ConvolutionShape& shape :
       {dense(3, 32, {64, 64}, {3, 3}, {2, 2}), dense(3, 64, {64, 64}, {7, 7}, {2, 2}), dense(32, 16, {56, 56}, {1, 1}),
        dense(64, 64, {28, 28}, {3, 3}, {2, 2}), dense(128, 32, {28, 28}, {3, 3}), dense(16, 16, {28, 28}, {3, 3}),
        dense(256, 21, {14, 14}, {3, 3}, {2, 2}), dense(64, 64, {4, 4}, {13, 13}), dense(32, 1, {64, 64}, {3, 3}),
        dense(64, 3, {64, 64}, {9, 9}), grouped(32, 1, 1, {56, 56}, {3, 3}), grouped(96, 1, 1, {56, 56}, {7, 7}),
        grouped(32, 4, 4, {28, 28}, {3, 3}), grouped(10, 16, 16, {14, 14}, {3, 3}, {2, 2})}) {
    expect_packing_to_peak_within_a_tenth(shape, 2 * page_bytes);
  }
}

TEST(Allocation, NoneToUpdateOrRunAConvolution) {
  ThreadPool pool(2);
  await_start(pool);
  std::size_t turn = 0;
  for (ConvolutionShape shape : shape_of_each_family()) {
    for (const Dims& input : {Dims{3, 5}, Dims{4, 4}, Dims{5, 3}, Dims{40, 40}}) {
      shape.input = input;
      ConvolutionData data = usual_data()[++turn % 3];
      data.stage = all_stages()[turn * 7 % all_stages().size()];
      const ConvolutionCase problem(shape, data);
      for (const Isa isa : portable_and_tested_isas()) {
        PlannedConvolution planned = problem.plan(engine_for(isa));
        Bytes dst(planned.convolution.dst_bytes());
        Bytes scratch(planned.convolution.scratch_bytes(2));
        const auto use = [&] {
          planned.quantization.update(problem.values.view());
          planned.convolution.run({problem.source, dst, scratch}, planned.quantization, &pool);
          planned.convolution.run_part({problem.source, dst, scratch}, planned.quantization, {1, 3});
        };
        EXPECT_EQ(count_allocations(use), 0) << to_string(isa) << ": " << problem.description;
      }
    }
  }
}

TEST(Allocation, NoneToUpdateOrRunAReorder) {
  for (const char* layout : {"nchw", "nhwc", "nChw16c"}) {
    for (const Dims& dims : {Dims{2, 3, 9, 9}, Dims{2, 35, 9, 9}}) {
      ReorderOptions options = scaled(f32, s8, Axes::of({1}), Rounding::reciprocal_even);
      if (dims[1] > 3) options.compensation = Compensation{Axes::of({0})};
      const ReorderCase problem({{dims, f32}, {dims, s8, layout}, options});
      for (const Isa isa : portable_and_tested_isas()) {
        const Reorder reorder = problem.plan(engine_for(isa));
        ReorderScales scales(reorder, problem.values());
        Bytes dst(problem.problem().dst.size_bytes());
        Bytes compensation(reorder.compensation_bytes());
        const auto use = [&] {
          scales.update(problem.values());
          reorder.run({problem.source(), dst, compensation}, scales);
          reorder.run_part({problem.source(), dst, compensation}, scales, {1, 3});
        };
        EXPECT_EQ(count_allocations(use), 0) << to_string(isa) << ": " << to_string(problem.problem());
      }
    }
  }
}

TEST(Allocation, NoneToRunAPoolingOrAnAdd) {
  const Bytes src(9 * 70);
  Bytes dst(src.size());
  for (const Isa isa : portable_and_tested_isas()) {
    for (const PoolingKind kind : {PoolingKind::max, PoolingKind::average, PoolingKind::global_average}) {
      const Pooling pooling({kind, u8, 1, 70, {3, 3}, kind == PoolingKind::global_average ? Dims{} : Dims{2, 2}},
                            engine_for(isa));
      EXPECT_EQ(count_allocations([&] { pooling.run({src, dst}); }), 0) << pooling.kernel_name();
    }
    const Add add({.pixels = 9, .channels = 70}, engine_for(isa));
    EXPECT_EQ(count_allocations([&] { add.run({src, src, dst}, {}); }), 0) << add.kernel_name();
  }
}

TEST(Allocation, NoneToRunTheOtherOperations) {
  const Bytes src(256 * 3);
  Bytes dst(src.size());
  for (const Isa isa : portable_and_tested_isas()) {
    const Elementwise table({.pixels = 256, .channels = 3}, engine_for(isa));
    const Pooling average({PoolingKind::global_average, u8, 1, 3, {256}}, engine_for(isa));
    const Resize resize({.mode = ResizeMode::linear, .channels = 3, .input = {9}, .output = {20}}, engine_for(isa));
    const Normalization softmax({.pixels = 3, .channels = 256}, engine_for(isa));
    const auto run_all = [&] {
      table.run({.a = src, .dst = dst}, {.table = {src.data(), 256}});
      average.run({src, dst});
      resize.run({src, dst});
      softmax.run({src, dst}, {});
    };
    EXPECT_EQ(count_allocations(run_all), 0) << to_string(isa);
  }
}

TEST(Allocation, NoneToRunADynamicallyQuantizedLayer) {
  const std::vector<float> x(9 * 70, 1.5F);
  Bytes stored(x.size());
  std::vector<float> y(9 * 9);
  Affine affine;
  for (const Isa isa : portable_and_tested_isas()) {
    const DynamicQuantizer quantizer({.rows = 9, .columns = 70}, engine_for(isa));
    const MatMul product({.depth = 70, .columns = 9}, {.rows = 9, .dst_type = f32, .rescale = Rescale::dynamic},
                         engine_for(isa));
    const Quantization quantization(product, {.multipliers = {x.data(), 9}});
    Bytes scratch(product.scratch_bytes());
    const auto run = [&] {
      quantizer.run({x, stored, {&affine, 1}});
      product.run({stored, stored, y, scratch, {&affine, 1}}, quantization);
    };
    EXPECT_EQ(count_allocations(run), 0) << product.kernel_name();
  }
}

TEST(Allocation, OfAReorderBetweenCoprimeBlocksIsSmallBesideItsTensors) {
  const Dims dims{180, 180, 180};
  const std::size_t before = heap_bytes();
  const Reorder reorder({dims, u8, "ABC7a11b13c"}, {dims, u8, "ABC17a19b23c"});
  EXPECT_LT(heap_bytes(), before + 1'000'000);
}

using OutOfMemory = JitTest;

TEST_F(OutOfMemory, ThatLastsIsAnErrorFromEveryPartOfTheInterface) {
  if (!fail_allocation_after(-1)) GTEST_SKIP() << "allocations cannot be made to fail under a sanitizer";
  const Engine engine = jit_engine({.cache_bytes = 0});
  const Dims dims{1, 3, 4, 4};
  const Dims image{4, 4};
  const MemoryDesc layout(dims, u8);
  const Reorder copy(layout, layout);
  const PackedWeights weights(convolution.weights_desc, convolution.weights, engine);
  const PoolingDesc pooling{.channels = 3, .input = image, .window = {2, 2}};
  const ResizeDesc resize{.channels = 3, .input = image, .output = image};
  const MatrixDesc matrix{.depth = 2, .columns = 3, .zero_points = {1}};
  const std::vector<std::function<void()>> uses{[] { Engine(); },
                                                [] { ThreadPool(2); },
                                                [&] { MemoryDesc(Dims(), u8, "nChw8c"); },
                                                [&] { (void)same_padding(image, image); },
                                                [&] { (void)parse_isa("a name that is too long to be one"); },
                                                [&] { Convolution(weights, convolution.desc); },
                                                [&] { PackedMatrix(matrix, convolution.weights, engine); },
                                                [&] { MatMul(matrix, {}, engine); },
                                                [&] { DynamicQuantizer({.columns = 5}, engine); },
                                                [&] { Pooling(pooling, engine); },
                                                [&] { Resize(resize, engine); },
                                                [&] { Add({.channels = 5}, engine); },
                                                [&] { Elementwise({.channels = 5}, engine); },
                                                [&] { Normalization({.channels = 5}, engine); },
                                                [&] { copy.run({}); }};
  for (std::size_t use = 0; use < uses.size(); ++use) {
    int failures = 0;
    for (int successes = 0; successes < 300; successes += 1 + successes / 16) {
      fail_allocation_after(successes, INT_MAX);
      try {
        uses[use]();
      } catch (const Error& error) {
        failures += error.status() == Status::out_of_memory ? 1 : 0;
      } catch (const std::bad_alloc&) {
        failures = INT_MIN;
      }
      fail_allocation_after(-1);
    }
    EXPECT_GT(failures, 0) << "use " << use;
  }
}

TEST_F(OutOfMemory, AtAnyPointOfPlanningIsACleanErrorAndARetryWorks) {
  if (!fail_allocation_after(-1)) GTEST_SKIP() << "allocations cannot be made to fail under a sanitizer";
  const ReorderProblem& layouts = reorder.problem();
  const auto plan_both = [&](const Engine& engine) {
    const Convolution planned(PackedWeights(convolution.weights_desc, convolution.weights, engine), convolution.desc);
    const Quantization quantization(planned, convolution.values.view());
    const ReorderScales scales(Reorder(layouts.src, layouts.dst, layouts.options, engine), reorder.values());
  };
  const std::size_t executable_before = executable_bytes();
  const Engine first = jit_engine();
  const auto count = static_cast<int>(count_allocations([&] { plan_both(first); }));
  int failures = 0;
  for (int successes = 0; successes < count; successes += 1 + (count / 400)) {
    const Engine engine = jit_engine();
    fail_allocation_after(successes);
    try {
      plan_both(engine);
    } catch (const Error& error) {
      ++failures;
      ASSERT_EQ(error.status(), Status::out_of_memory) << error.what();
    }
    fail_allocation_after(-1);
    ASSERT_TRUE(runs_right(convolution.plan(engine))) << "after " << successes;
    ASSERT_TRUE(runs_right(reorder.plan(engine))) << "after " << successes;
  }
  EXPECT_GT(failures, 10);
  EXPECT_EQ(executable_bytes(), executable_before + first.cache_stats().bytes);
}

}  // namespace
}  // namespace qkiln::testing
