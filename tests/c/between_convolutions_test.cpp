// Worked examples through the C interface, in which every field shows in the result.

#include <algorithm>
#include <array>
#include <vector>

#include "handles.h"

namespace qkiln::testing {
namespace {

using Bytes = std::vector<std::uint8_t>;

constexpr qkiln_part whole{0, 1};

/// `run` and `run_part` must each turn zeros into `wanted`.
void expect_written(Bytes& dst, const Bytes& wanted, const auto& run, const auto& run_part) {
  ASSERT_TRUE(ok(run()));
  EXPECT_EQ(dst, wanted);
  std::ranges::fill(dst, 0);
  ASSERT_TRUE(ok(run_part()));
  EXPECT_EQ(dst, wanted);
}

TEST(CElementwise, MultipliesByAValueForEachImageAndChannel) {
  auto desc = initialized(qkiln_elementwise_desc_init);
  desc.kind = QKILN_ELEMENTWISE_MULTIPLY;
  desc.b_shape = QKILN_OPERAND_PER_IMAGE_AND_CHANNEL;
  desc.batch = desc.pixels = desc.dst_pixel_stride = 2;
  desc.channels = 1;
  Owned plan(qkiln_elementwise_destroy);
  ASSERT_TRUE(ok(qkiln_elementwise_create(nullptr, &desc, plan.out())));
  auto values = initialized(qkiln_elementwise_values_init);
  const float most = 30;
  values.a = {2, 1};
  values.dst.zero_point = 5;
  values.clip_max = {&most, 1};
  const Bytes a{2, 3, 4, 5};
  const Bytes b{3, 4};
  Bytes dst(7);
  const qkiln_elementwise_buffers buffers{a.data(), a.size(), b.data(), b.size(), dst.data(), dst.size()};
  expect_written(
      dst, {11, 0, 17, 0, 29, 0, 30}, [&] { return qkiln_elementwise_run(plan, &buffers, &values, nullptr); },
      [&] { return qkiln_elementwise_run_part(plan, &buffers, &values, whole); });
  values.slopes = {&most, 1};
  EXPECT_TRUE(fails(qkiln_elementwise_run(plan, &buffers, &values, nullptr), "slopes is given"));
  EXPECT_NE(qkiln_elementwise_kernel_name(plan), nullptr);
}

TEST(CResize, InterpolatesAndRescales) {
  auto desc = initialized(qkiln_resize_desc_init);
  desc.mode = QKILN_RESIZE_LINEAR;
  desc.coordinates = QKILN_ASYMMETRIC;
  desc.spatial_rank = 1;
  desc.channels = 1;
  desc.input[0] = 2;
  desc.output[0] = 3;
  const float scale = 4;
  desc.scales = {&scale, 1};
  Owned plan(qkiln_resize_destroy);
  ASSERT_TRUE(ok(qkiln_resize_create(nullptr, &desc, plan.out())));
  auto values = initialized(qkiln_resize_values_init);
  values.dst = {2, 1};
  const Bytes src{0, 80};
  Bytes dst(qkiln_resize_dst_bytes(plan));
  const qkiln_resize_buffers buffers{src.data(), qkiln_resize_src_bytes(plan), dst.data(), dst.size()};
  expect_written(
      dst, {1, 11, 21}, [&] { return qkiln_resize_run(plan, &buffers, &values, nullptr); },
      [&] { return qkiln_resize_run_part(plan, &buffers, &values, whole); });
}

TEST(CNormalization, LayerNorm) {
  auto desc = initialized(qkiln_normalization_desc_init);
  desc.kind = QKILN_LAYER_NORM;
  desc.channels = 2;
  Owned plan(qkiln_normalization_destroy);
  ASSERT_TRUE(ok(qkiln_normalization_create(nullptr, &desc, plan.out())));
  auto values = initialized(qkiln_normalization_values_init);
  const std::array gains{10.0F, 20.0F};
  const std::array biases{1.0F, 2.0F};
  values.dst.zero_point = 100;
  values.epsilon = 3;  // The variance is 1, so the divisor is 2.
  values.gains = {gains.data(), 2};
  values.biases = {biases.data(), 2};
  const Bytes src{4, 6};
  Bytes dst(2);
  const qkiln_normalization_buffers buffers{src.data(), src.size(), dst.data(), dst.size()};
  expect_written(
      dst, {96, 112}, [&] { return qkiln_normalization_run(plan, &buffers, &values, nullptr); },
      [&] { return qkiln_normalization_run_part(plan, &buffers, &values, whole); });
}

/// A filter of two taps, 2 and 3, with a stride of 2, over the pixels 1 and 10.
class CConvolutionForms : public ::testing::Test {
 protected:
  void plan(bool transposed, std::size_t weights_desc_size = sizeof(qkiln_weights_desc)) {
    auto filter = initialized(qkiln_weights_desc_init);
    filter.struct_size = weights_desc_size;
    filter.out_channels = filter.in_channels = filter.spatial_rank = 1;
    filter.kernel[0] = filter.stride[0] = filter.input_hint[0] = desc_.input[0] = 2;
    filter.transposed = transposed ? 1 : 0;
    const Bytes taps{2, 3};
    ASSERT_TRUE(ok(qkiln_packed_weights_create(nullptr, &filter, taps.data(), taps.size(), weights_.out())));
    ASSERT_TRUE(ok(qkiln_convolution_create(weights_, &desc_, convolution_.out())));
    auto values = initialized(qkiln_quantization_values_init);
    const float one = 1;
    values.multipliers = {&one, 1};
    ASSERT_TRUE(ok(qkiln_quantization_create(convolution_, &values, quantization_.out())));
    std::size_t scratch_bytes = 0;
    ASSERT_TRUE(ok(qkiln_convolution_scratch_bytes(convolution_, 1, &scratch_bytes)));
    scratch_.resize(scratch_bytes);
    dst_.resize(qkiln_convolution_dst_bytes(convolution_));
    buffers_ = {src_.data(), src_.size(), dst_.data(), dst_.size(), scratch_.data(), scratch_.size()};
  }

  void expect_result(const Bytes& wanted) {
    expect_written(
        dst_, wanted, [&] { return qkiln_convolution_run(convolution_, &buffers_, quantization_, nullptr); },
        [&] { return qkiln_convolution_run_part(convolution_, &buffers_, quantization_, whole); });
  }

  qkiln_convolution_desc desc_ = initialized(qkiln_convolution_desc_init);
  Owned<qkiln_packed_weights> weights_{qkiln_packed_weights_destroy};
  Owned<qkiln_convolution> convolution_{qkiln_convolution_destroy};
  Owned<qkiln_quantization> quantization_{qkiln_quantization_destroy};
  const Bytes src_{1, 10};
  Bytes dst_;
  Bytes scratch_;
  qkiln_convolution_buffers buffers_{};
};

TEST_F(CConvolutionForms, Transposed) {
  desc_.output_padding[0] = 1;
  ASSERT_NO_FATAL_FAILURE(plan(true));
  expect_result({2, 3, 20, 30, 0});
}

TEST_F(CConvolutionForms, FieldsBeyondTheSizeOfTheFirstReleaseAreNotRead) {
  desc_.struct_size = 120;
  desc_.residual = -1;
  ASSERT_NO_FATAL_FAILURE(plan(true, 144));
  expect_result({32});
}

TEST_F(CConvolutionForms, Residual) {
  desc_.residual = QKILN_RESIDUAL_FIRST;
  ASSERT_NO_FATAL_FAILURE(plan(false));
  auto values = initialized(qkiln_add_values_init);
  values.a.scale = 2;
  auto residual = initialized(qkiln_residual_init);
  const std::uint8_t addend = 50;
  residual.buffer = &addend;
  residual.bytes = 1;
  EXPECT_TRUE(fails(qkiln_convolution_run_with_residual(convolution_, &buffers_, &residual, quantization_, nullptr),
                    "values is NULL"));
  residual.values = &values;
  expect_written(
      dst_, {132},
      [&] { return qkiln_convolution_run_with_residual(convolution_, &buffers_, &residual, quantization_, nullptr); },
      [&] {
        return qkiln_convolution_run_part_with_residual(convolution_, &buffers_, &residual, quantization_, whole);
      });
}

}  // namespace
}  // namespace qkiln::testing
