// The caller's MXCSR changes no result, and is left as it was found.

#include <gtest/gtest.h>
#include <xmmintrin.h>

#include <array>
#include <bit>

#include "qkiln/qkiln.hpp"
#include "support/backends.h"
#include "support/checks.h"
#include "support/convolution_case.h"
#include "support/elements.h"
#include "support/reorder_case.h"

namespace qkiln::testing {
namespace {

using enum DataType;

constexpr unsigned standard_mode = _MM_MASK_MASK;
constexpr unsigned denormals_are_zero = 0x40;
constexpr std::array<unsigned, 6> modes{
    standard_mode,  // No status flag is set, and none may be afterwards.
    standard_mode | _MM_ROUND_DOWN,
    standard_mode | _MM_ROUND_UP | _MM_EXCEPT_MASK,
    standard_mode | _MM_ROUND_TOWARD_ZERO,
    standard_mode | _MM_FLUSH_ZERO_ON | denormals_are_zero,
    0,  // Every exception traps.
};

/// `compute` must leave all arithmetic to the library.
void expect_same_in_every_mode(const std::string& problem, DataType type,
                               const std::function<Bytes(const Engine&)>& compute) {
  EXPECT_TRUE(check_each_isa(portable_and_tested_isas(), problem, [&](const Engine& shared) {
    Bytes wanted = compute(shared);
    unify_nans(wanted, type);
    for (const unsigned mode : modes) {
      _mm_setcsr(mode);
      // Without a cache, the code too is generated in this mode.
      Bytes output = compute(Engine({.max_isa = shared.isa(), .cache_bytes = 0}));
      const unsigned mode_after = _mm_getcsr();
      _mm_setcsr(standard_mode);
      if (mode_after != mode) return ::testing::AssertionFailure() << "MXCSR " << mode << " became " << mode_after;
      unify_nans(output, type);
      if (auto result = same_elements(output, wanted, type); !result) return result << " with MXCSR " << mode;
    }
    return ::testing::AssertionSuccess();
  }));
}

TEST(FloatMode, Convolution) {
  for (Stage stage : all_stages()) {
    if (stage.rescale != Rescale::floating || stage.dst_type == s8) continue;
    for (const Parameters parameters : {Parameters::typical, Parameters::extreme}) {
      stage.parameters = parameters;
      const ConvolutionCase problem(depthwise(203, {5}, {3}), {.stage = stage});
      expect_same_in_every_mode(problem.description, stage.dst_type,
                                [&](const Engine& engine) { return problem.plan(engine).run(problem.source); });
    }
  }
}

TEST(FloatMode, OfTheExecutorsThreads) {
  const ConvolutionCase problem(depthwise(64, {40, 40}, {3, 3}), {.stage = {f32}});
  expect_same_in_every_mode(problem.description, f32, [&](const Engine& engine) {
    // Threads inherit their creator's mode.
    ThreadPool pool(3);
    return problem.plan(engine).run(problem.source, Placement::at_end, &pool);
  });
}

TEST(FloatMode, Reorder) {
  for (const DataType type : {u8, s32, f32, f16, bf16}) {
    for (const Rounding rounding : all_roundings) {
      const ReorderCase problem({.src = {{5, 67}, type == f32 ? f16 : f32},
                                 .dst = {{5, 67}, type},
                                 .options = scaled(f32, type, Axes::of({1}), rounding),
                                 .parameters = Parameters::extreme});
      expect_same_in_every_mode(to_string(problem.problem()), type, [&](const Engine& engine) {
        const qkiln::Reorder reorder = problem.plan(engine);
        return problem.run(reorder, ReorderScales(reorder, problem.values())).dst;
      });
    }
  }
}

TEST(FloatMode, PoolingAndAdd) {
  Bytes source(6000);
  Random(1).fill(source);
  for (const PoolingKind kind : {PoolingKind::average, PoolingKind::global_average}) {
    expect_same_in_every_mode("pooling", u8, [&](const Engine& engine) {
      const Dims window = kind == PoolingKind::average ? Dims{6} : Dims{};
      Bytes output(1000);
      Pooling({kind, u8, 1, 1000, {6}, window}, engine).run({source, output}, {{1e-39F, 9}, {1e-39F, 9}});
      return output;
    });
  }
  expect_same_in_every_mode("add", u8, [&](const Engine& engine) {
    Bytes output(5999);
    Add({.channels = 5999}, engine).run({source, {&source[1], 5999}, output}, {{1e-39F, 9}, {2e-39F, 7}, {3e-39F, 1}});
    return output;
  });
}

TEST(FloatMode, OtherOperations) {
  Bytes source(6000);
  Random(1).fill(source);
  expect_same_in_every_mode("other operations", u8, [&](const Engine& engine) {
    Bytes output(4 * source.size());
    const auto quarter = [&](int number) { return Buffer(&output[number * source.size()], source.size()); };
    const PoolingValues tiny{{1e-39F, 9}, {3e-39F, 9}};
    Pooling({PoolingKind::global_average, u8, 1, 20, {300}}, engine).run({source, quarter(0)}, tiny);
    Resize({.mode = ResizeMode::linear, .channels = 60, .input = {7}, .output = {100}}, engine)
        .run({source, quarter(1)}, tiny);
    Normalization({.pixels = 1000, .channels = 6}, engine).run({source, quarter(2)}, {.src = {0.03F}, .dst = {0.004F}});
    Normalization({.kind = NormalizationKind::layer_norm, .pixels = 100, .channels = 60}, engine)
        .run({source, quarter(3)}, {.dst = {0.02F, 128}});
    return output;
  });
}

TEST(FloatMode, Helpers) {
  Random random(1);
  std::vector<std::array<float, 3>> scales{{1e-20F, 1e-20F, 1e-39F}};
  for (int i = 0; i < 50; ++i) scales.push_back({random.real(0.01, 1), random.real(0.01, 1), random.real(0.01, 1)});
  expect_same_in_every_mode("helpers", s32, [&](const Engine&) {
    Bytes results;
    const auto keep = [&](auto value) {
      for (const std::uint8_t byte : std::bit_cast<std::array<std::uint8_t, sizeof value>>(value))
        results.push_back(byte);
    };
    for (const auto& [a, b, c] : scales) {
      keep(onnx_multiplier(a, b, c));
      keep(fbgemm_float_bias(c, a, b));
      keep(tflite_rescale(a, b, c, u8));
      keep(tflite_rescale(a, b, c, s8));
      keep(tflite_bound(a, {c, 3}));
    }
    for (const float ratio : {0.3F, 1e-5F, 77.7F}) keep(glow_rescale(ratio));
    EXPECT_TRUE(is_refused([] { (void)onnx_multiplier(1e30F, 1e30F, 1); }, "finite"));
    return results;
  });
}

}  // namespace
}  // namespace qkiln::testing
