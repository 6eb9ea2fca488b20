// What matrix products and dynamic quantization refuse, and that they then write nothing.

#include <gtest/gtest.h>

#include "qkiln/qkiln.hpp"
#include "support/checks.h"

namespace qkiln::testing {
namespace {

using enum DataType;

class MatMulRefusal : public ::testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(dst_.contents(), Bytes(dst_.size(), GuardedBuffer::junk)); }

  const Bytes bytes_ = Bytes(64, 1);
  const GuardedBuffer dst_{256};
  const GuardedBuffer scratch_{1 << 16};
  const MatrixDesc matrix_{.depth = 4, .columns = 3};
  const PackedMatrix packed_{matrix_, bytes_};
  const MatMulDesc dynamic_{.rows = 2, .dst_type = f32, .rescale = Rescale::dynamic};
  const float one_ = 1;
  const Affine affine_{};
};

TEST_F(MatMulRefusal, OfWeights) {
  EXPECT_TRUE(is_refused([&] { PackedMatrix({.depth = -1, .columns = 3}, bytes_); }, "depth is -1"));
  EXPECT_TRUE(is_refused([&] { PackedMatrix({.depth = 4}, bytes_); }, "columns is 0"));
  EXPECT_TRUE(is_refused([&] { PackedMatrix({.depth = 40, .columns = 3}, bytes_); }, "needs 120"));
  EXPECT_TRUE(is_refused([&] { PackedMatrix({.depth = 4, .columns = 3, .stride = 2}, bytes_); }, "stride is 2"));
  EXPECT_TRUE(is_refused([&] { PackedMatrix({.type = f32, .depth = 4, .columns = 3}, bytes_); }, "u8 or s8"));
  EXPECT_TRUE(is_refused([&] { PackedMatrix({.depth = 4, .columns = 3, .zero_points = {1, 2}}, bytes_); }, "1 or 3"));
}

TEST_F(MatMulRefusal, OfPlans) {
  EXPECT_TRUE(is_refused([&] { MatMul(packed_, {.rows = -1}); }, "rows is -1"));
  EXPECT_TRUE(is_refused([&] { MatMul(packed_, {.src_row_stride = 3}); }, "src_row_stride is 3"));
  EXPECT_TRUE(is_refused([&] { MatMul(packed_, {.rescale = Rescale::dynamic}); }, "needs dst_type f32"));
  EXPECT_TRUE(is_refused([&] { MatMul(packed_, {.granularity = Granularity::per_row}); }, "needs rescale dynamic"));
  EXPECT_TRUE(is_refused([&] { MatMul(packed_, {.batch = 2, .weights_batch_stride = 12}); }, "packed weights"));
  EXPECT_TRUE(is_refused([&] { MatMul(packed_, {.batch = 2, .dst_batch_stride = 1}); }, "overlap"));
  EXPECT_TRUE(is_refused([&] { MatMul(packed_, {.batch = 1LL << 40, .rows = 1LL << 40}); }, "overflow"));
}

TEST_F(MatMulRefusal, OfRuns) {
  const MatMul product(packed_, dynamic_);
  const Quantization values(product, {.multipliers = {&one_, 1}});
  const Affine beyond{1, 256};
  EXPECT_TRUE(is_refused([&] { product.run({bytes_, {}, dst_, scratch_}, values); }, "src_affines has 0"));
  EXPECT_TRUE(is_refused([&] { product.run({bytes_, {}, dst_, scratch_, {&beyond, 1}}, values); }, "is 256"));
  EXPECT_TRUE(is_refused([&] { product.run({bytes_, bytes_, dst_, scratch_, {&affine_, 1}}, values); }, "packed"));
  EXPECT_TRUE(is_refused([&] { product.run({dst_, {}, dst_, scratch_, {&affine_, 1}}, values); }, "overlap"));
  const MatMul unpacked(matrix_, dynamic_);
  const Quantization own(unpacked, {.multipliers = {&one_, 1}});
  EXPECT_TRUE(is_refused([&] { unpacked.run({bytes_, {}, dst_, scratch_, {&affine_, 1}}, own); }, "weights has 0"));
  EXPECT_TRUE(
      is_refused([&] { unpacked.run({bytes_, bytes_, dst_, scratch_, {&affine_, 1}}, values); }, "quantization"));
}

TEST_F(MatMulRefusal, OfValuesThatAreStillEmpty) {
  const MatMul product(packed_, dynamic_);
  Quantization values;
  std::vector<float> dst(6);
  const auto run = [&] { product.run({bytes_, {}, dst, scratch_, {&affine_, 1}}, values); };
  EXPECT_TRUE(is_refused(run, "empty"));
  values = Quantization(product);
  EXPECT_TRUE(is_refused(run, "call update first"));
  values.update({.multipliers = {&one_, 1}});
  run();
  EXPECT_EQ(dst, std::vector<float>(6, 4));

  const Reorder reorder({{2}, u8}, {{2}, f32}, {.src_scales = Axes::per_tensor()});
  ReorderScales scales(reorder);
  EXPECT_TRUE(is_refused([&] { reorder.run({bytes_, dst}, scales); }, "call update first"));
  scales.update({.src_scales = {&one_, 1}});
  reorder.run({bytes_, dst}, scales);
  EXPECT_EQ(dst[1], 1);
}

TEST_F(MatMulRefusal, OfAConvolutionThatIsRunInTheWrongForm) {
  const PackedWeights weights({.out_channels = 3, .in_channels = 4, .kernel = {1}}, bytes_);
  const Convolution dynamic(weights, {.input = {2}, .dst_type = f32, .rescale = Rescale::dynamic});
  const Convolution fixed(weights, {.input = {2}, .dst_type = f32});
  const QuantizationValues values{.multipliers = {&one_, 1}};
  EXPECT_TRUE(is_refused([&] { dynamic.run({bytes_, dst_, scratch_}, {dynamic, values}); }, "dynamic"));
  EXPECT_TRUE(is_refused([&] { fixed.run_dynamic({bytes_, dst_, scratch_}, {}, {fixed, values}); }, "dynamic"));
}

TEST_F(MatMulRefusal, OfDynamicQuantization) {
  EXPECT_TRUE(is_refused([] { DynamicQuantizer({.rows = -1, .columns = 1}); }, "rows is -1"));
  EXPECT_TRUE(is_refused([] { DynamicQuantizer({.columns = 4, .dst_row_stride = 3}); }, "dst_row_stride is 3"));
  const DynamicQuantizer quantizer({.rows = 2, .columns = 4, .granularity = Granularity::per_row});
  std::array<Affine, 2> affines{};
  EXPECT_TRUE(is_refused([&] { quantizer.run({bytes_, dst_, std::span(affines).first(1)}); }, "needs 2"));
  EXPECT_TRUE(is_refused([&] { quantizer.run({{bytes_.data(), 8}, dst_, affines}); }, "needs 32"));
  EXPECT_TRUE(is_refused([&] { quantizer.run({dst_, dst_, affines}); }, "overlap"));
}

TEST(CheckedBuffer, RefusesElementsOfAnotherType) {
  std::vector<float> reals(3);
  EXPECT_TRUE(is_refused([&] { (void)checked_buffer(s8, reals); }, "32-bit floats, but must hold s8"));
  EXPECT_TRUE(is_refused([&] { (void)checked_buffer(s8, Bytes(1)); }, "8-bit unsigned integers"));
  const Buffer writable = checked_buffer(f32, reals);
  EXPECT_EQ(writable.bytes, 12);
  static_assert(std::same_as<decltype(checked_buffer(f32, std::as_const(reals))), ConstBuffer>);
}

}  // namespace
}  // namespace qkiln::testing
