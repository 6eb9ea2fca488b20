#include <gtest/gtest.h>

#include <cmath>

#include "qkiln/output_stage.h"
#include "qkiln/padding.h"
#include "reference.h"
#include "support/checks.h"
#include "support/random.h"

namespace qkiln::testing {
namespace {

TEST(Helpers, OnnxMultiplierRoundsTheProductToF32) {
  // The product is 1 + 2^-11 + 2^-24, a tie that f32 rounds down; in f64 the quotient would be the next float up.
  constexpr float scale = 1 + 0x1p-12F;
  EXPECT_EQ(onnx_multiplier(scale, scale, 0x1.002p0F * 0.75F), 1 / 0.75F);
  Random random(1);
  for (int i = 0; i < 1000; ++i) {
    const float src = random.real(1e-4, 1);
    const float weight = random.real(1e-4, 1);
    const float other = random.real(1e-4, 1);
    const float product = src * weight;
    ASSERT_EQ(onnx_multiplier(src, weight, other), product / other);
    ASSERT_EQ(fbgemm_float_bias(-other, src, weight), -other / product);
  }
}

TEST(Helpers, TfliteRescaleSplitsTheRatio) {
  EXPECT_EQ(tflite_rescale(0.5F, 0.5F, 0.25F), (DoubleRounding{1 << 30, 1}));
  EXPECT_EQ(tflite_rescale(0.75F, 0.125F, 4), (DoubleRounding{3 << 29, -5}));
  // 2/3 of 2^31 is 1431655765.33.
  EXPECT_EQ(tflite_rescale(1, 1, 3), (DoubleRounding{1431655765, -1}));
  EXPECT_EQ(tflite_rescale(0x1p-16F, 0x1p-16F, 1), (DoubleRounding{1 << 30, -31}));
  EXPECT_EQ(tflite_rescale(0x1p-16F, 0x1p-17F, 1), (DoubleRounding{0, 0}));
}

TEST(Helpers, TfliteRescaleCarriesAFractionThatRoundsToOne) {
  EXPECT_EQ(tflite_rescale(1 + 0x1p-20F, 1 - 0x1p-20F, 1), (DoubleRounding{1 << 30, 1}));
}

TEST(Helpers, TfliteRoundsTheProductFirstOnlyForUnsignedModels) {
  constexpr float scale = 1 + 0x1p-12F;
  EXPECT_EQ(tflite_rescale(scale, scale, 1, DataType::s8), (DoubleRounding{(1 << 30) + (1 << 19) + (1 << 6), 1}));
  EXPECT_EQ(tflite_rescale(scale, scale, 1, DataType::u8), (DoubleRounding{(1 << 30) + (1 << 19), 1}));
}

TEST(Helpers, TfliteBoundRoundsAwayFromZero) {
  EXPECT_EQ(tflite_bound(6, {0.125F, -100}), -52);
  EXPECT_EQ(tflite_bound(5, {2, 10}), 13);
  EXPECT_EQ(tflite_bound(-5, {2, 10}), 7);
}

TEST(Helpers, GlowRescale) {
  EXPECT_EQ(glow_rescale(8), (ShiftMultiplyShift{0, 8, 0}));
  EXPECT_EQ(glow_rescale(1), (ShiftMultiplyShift{0, 1, 0}));
  // 0.3 doubles ten times to pass 256.
  EXPECT_EQ(glow_rescale(0.3F), (ShiftMultiplyShift{0, 307, 10}));
  // 0.001 is 32.768 after fifteen doublings, and passes 255 after three more.
  EXPECT_EQ(glow_rescale(0.001F), (ShiftMultiplyShift{3, 262, 15}));
  const ShiftMultiplyShift eighth = glow_rescale(0.125F);
  EXPECT_EQ(eighth.multiplier, 1);
  EXPECT_EQ(eighth.pre_shift + eighth.post_shift, 3);
}

TEST(Helpers, RefuseWhatHasNoRescale) {
  EXPECT_TRUE(is_refused([] { (void)onnx_multiplier(1, 1, 0); }, "scale"));
  EXPECT_TRUE(is_refused([] { (void)onnx_multiplier(NAN, 1, 1); }, "scale"));
  EXPECT_TRUE(is_refused([] { (void)fbgemm_float_bias(1, 0, 1); }, "scale"));
  EXPECT_TRUE(is_refused([] { (void)tflite_rescale(1, -1, 1); }, "scale"));
  EXPECT_TRUE(is_refused([] { (void)tflite_rescale(1e9F, 1e9F, 1); }, "scale"));
  EXPECT_TRUE(is_refused([] { (void)tflite_bound(6, {0, 0}); }, "scale"));
  for (const float ratio : {-1.0F, INFINITY, NAN, 1e30F}) {
    EXPECT_TRUE(is_refused([&] { (void)glow_rescale(ratio); }, "ratio")) << ratio;
  }
}

TEST(SamePadding, PutsTheOddPixelOnTheChosenSide) {
  EXPECT_EQ(same_padding({224, 7}, {3, 3}, {2, 2}), (Padding{{0, 1}, {1, 1}}));
  EXPECT_EQ(same_padding({224, 7}, {3, 3}, {2, 2}, {}, OddPixel::begin), (Padding{{1, 1}, {0, 1}}));
  EXPECT_EQ(same_padding({10}, {4}, {}, {3}), (Padding{{4}, {5}}));
  EXPECT_EQ(same_padding({8}, {1}, {4}), (Padding{{0}, {0}}));
  EXPECT_EQ(valid_padding(), Padding{});
}

TEST(SamePadding, IsTheLeastThatGivesTheCeiling) {
  Random random(1);
  for (int i = 0; i < 2000; ++i) {
    Windows windows{{random.between(1, 30)}, {random.between(1, 9)}, {random.between(1, 5)}, {random.between(1, 4)}};
    windows.padding = same_padding(windows.input, windows.kernel, windows.stride, windows.dilation);
    const std::int64_t outputs = (windows.input[0] + windows.stride[0] - 1) / windows.stride[0];
    ASSERT_EQ(windows.output(), Dims{outputs});
    const std::int64_t padding = windows.padding.begin[0] + windows.padding.end[0];
    const std::int64_t covered =
        ((outputs - 1) * windows.stride[0]) + ((windows.kernel[0] - 1) * windows.dilation[0]) + 1;
    ASSERT_TRUE(padding == 0 || windows.input[0] + padding == covered) << "draw " << i;
  }
}

TEST(SamePadding, RefusesImpossibleAxes) {
  EXPECT_TRUE(is_refused([] { (void)same_padding({8}, {3}, {0}); }, "stride"));
  EXPECT_TRUE(is_refused([] { (void)same_padding({8}, {3}, {}, {0}); }, "dilation"));
  EXPECT_TRUE(is_refused([] { (void)same_padding({8}, {0}); }, "kernel"));
  EXPECT_TRUE(is_refused([] { (void)same_padding({8, 8}, {3}); }, "kernel"));
}

}  // namespace
}  // namespace qkiln::testing
