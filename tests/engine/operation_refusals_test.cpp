// What the operations between convolutions refuse, and that they then write nothing.

#include <gtest/gtest.h>

#include <cmath>

#include "qkiln/qkiln.hpp"
#include "support/checks.h"

namespace qkiln::testing {
namespace {

using enum DataType;

class OperationRefusal : public ::testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(dst_.contents(), Bytes(dst_.size(), GuardedBuffer::junk)); }

  /// Each change to `legal` must be refused with these words.
  template <class Argument>
  static void expect_refusals(const Argument& legal, const auto& use,
                              std::initializer_list<std::pair<const char*, void (*)(Argument&)>> changes) {
    for (const auto& [words, spoil] : changes) {
      Argument argument = legal;
      spoil(argument);
      EXPECT_TRUE(is_refused([&] { use(argument); }, words));
    }
  }

  static constexpr std::array<float, 2> two_{1, 2};
  static constexpr std::array<float, 3> with_nan_{1, NAN, 2};
  const Bytes src_ = Bytes(6);
  const GuardedBuffer dst_{24};
};

TEST_F(OperationRefusal, Elementwise) {
  using D = ElementwiseDesc;
  using V = ElementwiseValues;
  const D desc{.kind = ElementwiseKind::scale_shift, .pixels = 2, .channels = 3};
  expect_refusals<D>(desc, [](const D& d) { const Elementwise plan(d); },
                     {{"kind 5", [](D& d) { d.kind = static_cast<ElementwiseKind>(5); }},
                      {"dst_type is f32", [](D& d) { d.dst_type = f32; }},
                      {"does not read b", [](D& d) { d.b_shape = OperandShape::scalar; }},
                      {"a_pixel_stride is 2", [](D& d) { d.a_pixel_stride = 2; }}});
  expect_refusals<V>({}, [&](const V& v) { Elementwise(desc).run({.a = src_, .dst = dst_}, v); },
                     {{"multipliers has 2 values", [](V& v) { v.multipliers = two_; }},
                      {"one of slopes is nan", [](V& v) { v.slopes = with_nan_; }},
                      {"table is given", [](V& v) { v.table = two_; }},
                      {"exceeds clip_max", [](V& v) { v.clip_min = {&two_[1], 1}, v.clip_max = {two_.data(), 1}; }},
                      {"dst.zero_point is -1", [](V& v) { v.dst.zero_point = -1; }}});
  EXPECT_TRUE(is_refused([&] { Elementwise({.channels = 6}).run({.a = src_, .dst = dst_}, {}); }, "table has 0 bytes"));
  const Elementwise scaled(
      {.kind = ElementwiseKind::multiply, .pixels = 2, .channels = 3, .b_shape = OperandShape::per_channel});
  EXPECT_TRUE(is_refused([&] { scaled.run({src_, Bytes(2), dst_}, {}); }, "b has 2 bytes"));
  EXPECT_TRUE(is_refused([&] { scaled.run({src_, dst_, dst_}, {}); }, "b and dst overlap"));
  Elementwise({.kind = ElementwiseKind::scale_shift, .batch = 0, .channels = 3}).run({.dst = dst_}, {});
}

TEST_F(OperationRefusal, Resize) {
  using D = ResizeDesc;
  const D desc{.channels = 2, .input = {3}, .output = {5}};
  expect_refusals<D>(desc, [](const D& d) { const Resize plan(d); },
                     {{"mode 5", [](D& d) { d.mode = static_cast<ResizeMode>(5); }},
                      {"coordinates 6", [](D& d) { d.coordinates = static_cast<Coordinates>(6); }},
                      {"type is f32", [](D& d) { d.type = f32; }},
                      {"input has 0 spatial axes", [](D& d) { d.input = {}; }},
                      {"output has 2 values", [](D& d) { d.output = {2, 2}; }},
                      {"output is 0", [](D& d) { d.output = {0}; }},
                      {"one of scales is nan", [](D& d) { d.scales = {NAN}; }},
                      {"overflows", [](D& d) { d.batch = 1LL << 62; }}});
  EXPECT_TRUE(
      is_refused([] { Resize({.channels = 1, .input = {1}, .output = {1LL << 40}}); }, "limit", Status::unsupported));
  EXPECT_TRUE(is_refused([&] { Resize(desc).run({src_, dst_}, {.dst = {2, 0}}); }, "only linear rescales"));
  EXPECT_TRUE(is_refused([&] { Resize(desc).run({src_, {dst_.data(), 9}}); }, "dst has 9 bytes"));
  EXPECT_TRUE(is_refused([&] { Resize(desc).run({dst_, dst_}); }, "overlap"));
  Resize({.batch = 0, .channels = 2, .input = {3}, .output = {5}}).run({.dst = dst_});
}

TEST_F(OperationRefusal, Normalization) {
  using D = NormalizationDesc;
  using V = NormalizationValues;
  const D desc{.kind = NormalizationKind::layer_norm, .dst_type = f32, .pixels = 2, .channels = 3};
  expect_refusals<D>(desc, [](const D& d) { const Normalization plan(d); },
                     {{"kind 2", [](D& d) { d.kind = static_cast<NormalizationKind>(2); }},
                      {"dst_type is s32", [](D& d) { d.dst_type = s32; }},
                      {"channels is 0", [](D& d) { d.channels = 0; }}});
  expect_refusals<V>({}, [&](const V& v) { Normalization(desc).run({src_, dst_}, v); },
                     {{"src.scale is -1", [](V& v) { v.src.scale = -1; }},
                      {"f32 takes none", [](V& v) { v.dst.scale = 2; }},
                      {"epsilon is -1", [](V& v) { v.epsilon = -1; }},
                      {"gains has 2 values", [](V& v) { v.gains = two_; }},
                      {"one of biases is nan", [](V& v) { v.biases = with_nan_; }}});
  EXPECT_TRUE(is_refused([&] { Normalization({.channels = 2}).run({src_, dst_}, {.gains = two_}); },
                         "softmax does not use it"));
  EXPECT_TRUE(is_refused([&] { Normalization(desc).run({dst_, dst_}, {}); }, "overlap"));
  EXPECT_TRUE(is_refused([] { Normalization({.channels = 1LL << 33}); }, "limit", Status::unsupported));
  Normalization({.pixels = 0, .channels = 2}).run({.dst = dst_}, {});
}

TEST_F(OperationRefusal, ResidualAndTransposed) {
  WeightsDesc desc{.out_channels = 2, .in_channels = 2, .kernel = {1}};
  const PackedWeights forward(desc, src_);
  const PackedWeights transposed = PackedWeights::transposed(desc, src_);
  const ConvolutionDesc image{.input = {3}};
  EXPECT_TRUE(is_refused([&] { const Convolution plan(transposed, image); }, "packed for a transposed"));
  EXPECT_TRUE(is_refused([&] { (void)Convolution::transposed(forward, image); }, "not packed for that"));
  EXPECT_TRUE(is_refused([&] { (void)Convolution::transposed(transposed, image, {-1}); }, "output_padding is -1"));
  EXPECT_TRUE(is_refused([&] { (void)Convolution::transposed(transposed, {.input = {3}, .padding = {{2}, {1}}}); },
                         "cuts 3 pixels"));
  EXPECT_TRUE(is_refused([&] { (void)Convolution::with_residual(forward, {.input = {3}, .dst_type = f32}); },
                         "with a residual"));
  desc.stride = {1 << 20};
  EXPECT_TRUE(is_refused([&] { (void)PackedWeights::transposed(desc, src_); }, "limit", Status::unsupported));

  const Convolution plain(forward, image);
  const Convolution fused = Convolution::with_residual(forward, image);
  const Quantization values(plain, {.multipliers = two_});
  Bytes scratch(fused.scratch_bytes());
  const ConvolutionBuffers buffers{src_, dst_, scratch};
  EXPECT_TRUE(is_refused([&] { fused.run(buffers, values); }, "none is given"));
  EXPECT_TRUE(is_refused([&] { plain.run_with_residual(buffers, {src_}, values); }, "planned without"));
  EXPECT_TRUE(is_refused([&] { fused.run_with_residual(buffers, {{dst_.data() + 1, 6}}, values); },
                         "residual and dst overlap"));
  expect_refusals<Residual>({src_}, [&](const Residual& r) { fused.run_with_residual(buffers, r, values); },
                            {{"residual has 5 bytes", [](Residual& r) { r.buffer.bytes = 5; }},
                             {"the residual's dst.scale", [](Residual& r) { r.values.dst.scale = 0; }},
                             {"exceeds clip_max", [](Residual& r) { r.clip_min = 2, r.clip_max = 1; }}});
}

}  // namespace
}  // namespace qkiln::testing
