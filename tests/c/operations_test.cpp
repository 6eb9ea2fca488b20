// Each operation is described twice, in C and in C++, with every field away from its default in some case.

#include <algorithm>
#include <array>
#include <functional>
#include <random>
#include <vector>

#include "c/handles.h"
#include "qkiln/qkiln.hpp"
#include "threads/allocations.h"

namespace qkiln::testing {
namespace {

using Bytes = std::vector<std::uint8_t>;

Bytes random_bytes(std::size_t count, unsigned seed) {
  std::minstd_rand random(seed);
  Bytes bytes(count);
  std::ranges::generate(bytes, [&] { return random() >> 8; });
  return bytes;
}

Dims dims_of(const std::int64_t* values, std::size_t count) { return {values, values + count}; }

/// Run whole or in parts, `dst` must become `expected`, with no allocation.
void expect_output(Bytes& dst, const Bytes& expected, const std::function<qkiln_status(const qkiln_executor*)>& run,
                   const std::function<qkiln_status(qkiln_part)>& run_part) {
  const Bytes before = dst;
  int tasks = 0;
  const qkiln_executor executor = counting_executor(3, tasks);
  const std::array<std::function<qkiln_status()>, 3> ways{[&] { return run(nullptr); }, [&] { return run(&executor); },
                                                          [&] { return run_part({0, 2}) | run_part({1, 2}); }};
  for (const auto& way : ways) {
    std::ranges::copy(before, dst.begin());
    qkiln_status status = QKILN_INTERNAL;
    EXPECT_EQ(count_allocations([&] { status = way(); }), 0);
    EXPECT_TRUE(ok(status));
    EXPECT_EQ(dst, expected);
  }
}

class CConvolution : public ::testing::Test {
 protected:
  void SetUp() override {
    auto weights_desc = initialized(qkiln_weights_desc_init);
    weights_desc.type = QKILN_U8;
    weights_desc.order = QKILN_HWIO;
    weights_desc.out_channels = 6;
    weights_desc.in_channels = 4;
    weights_desc.groups = 2;
    weights_desc.spatial_rank = 2;
    weights_desc.kernel[0] = 3;
    weights_desc.kernel[1] = weights_desc.stride[0] = weights_desc.dilation[1] = 2;
    weights_desc.zero_points = {.data = &weights_zero_point, .count = 1};
    ASSERT_TRUE(ok(qkiln_packed_weights_create(nullptr, &weights_desc, weights.data(), weights.size(), packed.out())));
    EXPECT_EQ(qkiln_packed_weights_size_bytes(packed), packed_in_cpp.size_bytes());
    values.src_zero_point = 120;
    values.bias = {.data = bias.data(), .count = bias.size()};
  }

  /// Runs `values` through C, and `values_in_cpp` through C++.
  void expect_same(DataType dst_type, Rescale rescale, Activation activation, QuantizationValues values_in_cpp) {
    const Convolution in_cpp(packed_in_cpp, {.batch = 2,
                                             .input = {9, 7},
                                             .padding = {.begin = {1, 0}, .end = {2, 3}},
                                             .dst_type = dst_type,
                                             .rescale = rescale,
                                             .activation = activation,
                                             .src_pixel_stride = 5,
                                             .dst_pixel_stride = 8});
    const qkiln_convolution_desc desc{.struct_size = sizeof(desc),
                                      .batch = 2,
                                      .input = {9, 7},
                                      .padding = {.begin = {1, 0}, .end = {2, 3}},
                                      .src_type = QKILN_U8,
                                      .dst_type = static_cast<qkiln_data_type>(dst_type),
                                      .rescale = static_cast<qkiln_rescale>(rescale),
                                      .activation = static_cast<qkiln_activation>(activation),
                                      .src_pixel_stride = 5,
                                      .dst_pixel_stride = 8,
                                      .output_padding = {},
                                      .residual = QKILN_RESIDUAL_NONE,
                                      .residual_pixel_stride = 0};
    Owned convolution(qkiln_convolution_destroy);
    Owned quantization(qkiln_quantization_destroy);
    ASSERT_TRUE(ok(qkiln_convolution_create(packed, &desc, convolution.out())));
    auto stale = values;
    stale.src_zero_point = 3;
    ASSERT_TRUE(ok(qkiln_quantization_create(convolution, &stale, quantization.out())));
    EXPECT_EQ(count_allocations([&] { qkiln_quantization_update(quantization, &values); }), 0);
    EXPECT_EQ(dims_of(qkiln_convolution_output_shape(convolution), 4), in_cpp.output_shape());
    EXPECT_EQ(qkiln_convolution_kernel_name(convolution), in_cpp.kernel_name());

    std::size_t scratch_bytes = 0;
    ASSERT_TRUE(ok(qkiln_convolution_scratch_bytes(convolution, 3, &scratch_bytes)));
    const Bytes src = random_bytes(qkiln_convolution_src_bytes(convolution), 2);
    Bytes dst(qkiln_convolution_dst_bytes(convolution));
    Bytes scratch(scratch_bytes);
    Bytes expected = dst;
    values_in_cpp.src_zero_point = 120;
    values_in_cpp.bias = bias;
    in_cpp.run({.src = src, .dst = expected, .scratch = scratch}, Quantization(in_cpp, values_in_cpp));
    const qkiln_convolution_buffers buffers{src.data(), src.size(),     dst.data(),
                                            dst.size(), scratch.data(), scratch.size()};
    expect_output(dst, expected,
                  std::bind_front(qkiln_convolution_run, *convolution.out(), &buffers, *quantization.out()),
                  std::bind_front(qkiln_convolution_run_part, *convolution.out(), &buffers, *quantization.out()));
  }

  const Bytes weights = random_bytes(72, 1);
  const std::int32_t weights_zero_point = 131;
  const std::vector<std::int32_t> bias{100, -200, 300, -400, 500, -600};
  const std::vector<float> multiplier{0.004F};
  const PackedWeights packed_in_cpp{{.type = DataType::u8,
                                     .out_channels = 6,
                                     .in_channels = 4,
                                     .groups = 2,
                                     .kernel = {3, 2},
                                     .stride = {2, 1},
                                     .dilation = {1, 2},
                                     .order = WeightsOrder::hwio,
                                     .zero_points = {weights_zero_point}},
                                    weights};
  Owned<qkiln_packed_weights> packed{qkiln_packed_weights_destroy};
  qkiln_quantization_values values = initialized(qkiln_quantization_values_init);
};

qkiln_floats list_of(const std::vector<float>& values) { return {.data = values.data(), .count = values.size()}; }

TEST_F(CConvolution, FloatingWithClip) {
  const std::vector<float> float_bias{750.5F};
  const std::vector<float> least{-40};
  const std::vector<float> most{50};
  values.dst_zero_point = -3;
  values.multipliers = list_of(multiplier);
  values.float_bias = list_of(float_bias);
  values.clip_min = list_of(least);
  values.clip_max = list_of(most);
  expect_same(
      DataType::s8, Rescale::floating, Activation::clip,
      {.dst_zero_point = -3, .multipliers = multiplier, .float_bias = float_bias, .clip_min = least, .clip_max = most});
}

TEST_F(CConvolution, LeakyFloats) {
  values.multipliers = list_of(multiplier);
  values.leaky_slope = 0.1F;
  expect_same(DataType::f32, Rescale::floating, Activation::leaky_relu,
              {.multipliers = multiplier, .leaky_slope = 0.1F});
}

TEST_F(CConvolution, Tanh) {
  values.multipliers = list_of(multiplier);
  values.scale_before_activation = 0.02F;
  values.after_activation = {.scale = 0.01F, .zero_point = 5};
  expect_same(DataType::s8, Rescale::floating, Activation::tanh,
              {.multipliers = multiplier,
               .scale_before_activation = 0.02F,
               .after_activation = {.scale = 0.01F, .zero_point = 5}});
}

TEST_F(CConvolution, DoubleRoundingWithTable) {
  const Bytes table = random_bytes(256, 3);
  const std::array in_cpp{tflite_rescale(0.1F, 0.02F, 0.5F, DataType::u8)};
  qkiln_double_rounding rescale{};
  ASSERT_TRUE(ok(qkiln_tflite_rescale(0.1F, 0.02F, 0.5F, QKILN_U8, &rescale)));
  values.double_rounding = &rescale;
  values.double_rounding_count = 1;
  values.table = table.data();
  values.table_bytes = table.size();
  expect_same(DataType::u8, Rescale::double_rounding, Activation::table, {.double_rounding = in_cpp, .table = table});
}

TEST_F(CConvolution, LeakyShiftMultiplyShift) {
  const std::array in_cpp{glow_rescale(0.3F)};
  qkiln_shift_multiply_shift rescale{};
  ASSERT_TRUE(ok(qkiln_glow_rescale(0.3F, &rescale)));
  ASSERT_TRUE(ok(qkiln_glow_rescale(0.1F, &values.leaky_rescale)));
  values.shift_multiply_shift = &rescale;
  values.shift_multiply_shift_count = 1;
  expect_same(DataType::s16, Rescale::shift_multiply_shift, Activation::leaky_relu,
              {.shift_multiply_shift = in_cpp, .leaky_rescale = glow_rescale(0.1F)});
}

TEST(CWeights, AreCheckedLikeAnyOthers) {
  const Bytes weights(6);
  auto desc = initialized(qkiln_weights_desc_init);
  Owned packed(qkiln_packed_weights_destroy);
  const auto pack = [&] {
    return qkiln_packed_weights_create(nullptr, &desc, weights.data(), weights.size(), packed.out());
  };
  EXPECT_TRUE(fails(pack(), "spatial_rank is 0"));
  desc.spatial_rank = 1;
  desc.out_channels = 2;
  desc.in_channels = 3;
  desc.kernel[0] = 1;
  desc.zero_points.count = 1;
  EXPECT_TRUE(fails(pack(), "desc.zero_points is NULL"));
  desc.zero_points.count = 0;
  const std::array<std::int64_t, 3> beyond_the_buffer{4, 1, 1};
  desc.memory_strides = beyond_the_buffer.data();
  EXPECT_TRUE(fails(pack(), "weights"));
  desc.memory_strides = nullptr;
  EXPECT_TRUE(ok(pack()));
}

TEST(CHelpers, MatchCpp) {
  float value = 0;
  EXPECT_TRUE(ok(qkiln_onnx_multiplier(0.1F, 0.2F, 0.3F, &value)) && value == onnx_multiplier(0.1F, 0.2F, 0.3F));
  EXPECT_TRUE(ok(qkiln_fbgemm_float_bias(5, 0.2F, 0.3F, &value)) && value == fbgemm_float_bias(5, 0.2F, 0.3F));
  EXPECT_TRUE(ok(qkiln_tflite_bound(6, {0.5F, 3}, &value)) && value == 15);
  const Dims input{8, 8};
  const Dims kernel{3, 4};
  const Dims stride{2, 1};
  const Dims dilation{1, 3};
  qkiln_padding padding{};
  ASSERT_TRUE(ok(qkiln_same_padding(2, input.data(), kernel.data(), stride.data(), dilation.data(),
                                    QKILN_ODD_PIXEL_BEGIN, &padding)));
  EXPECT_EQ(dims_of(padding.begin, 2), (Dims{1, 5}));
  EXPECT_EQ(dims_of(padding.end, 2), (Dims{0, 4}));
}

TEST(CMemoryDesc, DescribesLayoutsAndViews) {
  const Dims dims{2, 20, 3, 5};
  Owned blocked(qkiln_memory_desc_destroy);
  ASSERT_TRUE(ok(qkiln_memory_desc_create(4, dims.data(), QKILN_S16, "nChw16c", blocked.out())));
  const qkiln_memory_info& info = *qkiln_memory_desc_info(blocked);
  EXPECT_EQ(dims_of(info.dims, info.rank), dims);
  EXPECT_EQ(dims_of(info.padded_dims, 4), (Dims{2, 32, 3, 5}));
  EXPECT_EQ(dims_of(info.strides, 4), (Dims{480, 240, 80, 16}));
  EXPECT_TRUE(info.type == QKILN_S16 && info.block_count == 1 && info.blocks[0].axis == 1 && info.blocks[0].size == 16);
  EXPECT_EQ(info.size_bytes, 1920);
  EXPECT_EQ(info.text, to_string(MemoryDesc(dims, DataType::s16, "nChw16c")));
  std::int64_t offset = 0;
  EXPECT_TRUE(ok(qkiln_memory_desc_offset_of(blocked, Dims{1, 17, 0, 1}.data(), &offset)) && offset == 737);

  Owned parent(qkiln_memory_desc_destroy);
  Owned view(qkiln_memory_desc_destroy);
  Owned strided(qkiln_memory_desc_destroy);
  ASSERT_TRUE(ok(qkiln_memory_desc_create(2, Dims{4, 6}.data(), QKILN_U8, nullptr, parent.out())));
  ASSERT_TRUE(ok(qkiln_memory_desc_create_view(parent, Dims{1, 2}.data(), Dims{2, 3}.data(), view.out())));
  ASSERT_TRUE(
      ok(qkiln_memory_desc_create_strided(2, Dims{2, 3}.data(), QKILN_U8, Dims{6, 1}.data(), 8, strided.out())));
  EXPECT_EQ(qkiln_memory_desc_info(view)->offset, 8);
  EXPECT_TRUE(qkiln_memory_desc_equal(view, strided));
  EXPECT_FALSE(qkiln_memory_desc_equal(view, parent));
  EXPECT_TRUE(fails(qkiln_memory_desc_create(9, dims.data(), QKILN_U8, nullptr, parent.out()), "rank is 9"));
}

class CReorder : public ::testing::Test {
 protected:
  void plan(const qkiln_reorder_options* options) {
    Owned from(qkiln_memory_desc_destroy);
    Owned to(qkiln_memory_desc_destroy);
    ASSERT_TRUE(ok(qkiln_memory_desc_create(2, dims.data(), QKILN_S8, "ab", from.out())));
    ASSERT_TRUE(ok(qkiln_memory_desc_create(2, dims.data(), QKILN_S8, "ba", to.out())));
    ASSERT_TRUE(ok(qkiln_reorder_create(nullptr, from, to, options, reorder.out())));
    compensation.resize(qkiln_reorder_compensation_bytes(reorder));
  }

  void expect_same(const ReorderOptions& options, const ReorderValues& values, const qkiln_reorder_scales* scales) {
    const Reorder in_cpp({dims, DataType::s8, "ab"}, {dims, DataType::s8, "ba"}, options);
    EXPECT_EQ(qkiln_reorder_kernel_name(reorder), in_cpp.kernel_name());
    const Bytes src = random_bytes(200, 1);
    Bytes dst = random_bytes(200, 2);
    Bytes expected = dst;
    Bytes expected_compensation(in_cpp.compensation_bytes());
    in_cpp.run({.src = src, .dst = expected, .compensation = expected_compensation}, ReorderScales(in_cpp, values));
    const qkiln_reorder_buffers buffers{src.data(), src.size(),          dst.data(),
                                        dst.size(), compensation.data(), compensation.size()};
    expect_output(dst, expected, std::bind_front(qkiln_reorder_run, *reorder.out(), &buffers, scales),
                  std::bind_front(qkiln_reorder_run_part, *reorder.out(), &buffers, scales));
    EXPECT_EQ(compensation, expected_compensation);
  }

  const Dims dims{2, 100};
  Owned<qkiln_reorder> reorder{qkiln_reorder_destroy};
  Bytes compensation;
};

TEST_F(CReorder, NeedsNoOptionsOrScales) {
  plan(nullptr);
  expect_same({}, {}, nullptr);
}

TEST_F(CReorder, Compensates) {
  auto options = initialized(qkiln_reorder_options_init);
  options.compensation_axes = 1 << 0;
  options.compensation_factor = -128;
  plan(&options);
  expect_same({.compensation = Compensation{.axes = Axes::of({0}), .factor = -128}}, {}, nullptr);
}

TEST_F(CReorder, ScalesAndSums) {
  auto options = initialized(qkiln_reorder_options_init);
  options.src_scales = options.dst_zero_points = 1 << 0;
  options.dst_scales = options.src_zero_points = QKILN_PER_TENSOR;
  options.rounding = QKILN_ROUNDING_DIVIDE_AWAY;
  options.sum = 1;
  plan(&options);

  const std::vector<float> src_scales{0.5F, 1};
  const std::vector<float> dst_scales{2};
  const std::vector<std::int32_t> src_zero_points{3};
  const std::vector<std::int32_t> dst_zero_points{-4, 5};
  auto values = initialized(qkiln_reorder_values_init);
  values.src_scales = list_of(src_scales);
  values.dst_scales = list_of(dst_scales);
  values.src_zero_points = {.data = src_zero_points.data(), .count = 1};
  values.dst_zero_points = {.data = dst_zero_points.data(), .count = 2};
  Owned scales(qkiln_reorder_scales_destroy);
  ASSERT_TRUE(ok(qkiln_reorder_scales_create(reorder, &values, scales.out())));
  values.sum = {.scale = 0.5F, .zero_point = 7};
  EXPECT_EQ(count_allocations([&] { qkiln_reorder_scales_update(scales, &values); }), 0);
  expect_same({.src_scales = Axes::of({0}),
               .src_zero_points = Axes::per_tensor(),
               .dst_scales = Axes::per_tensor(),
               .dst_zero_points = Axes::of({0}),
               .rounding = Rounding::divide_away,
               .sum = true},
              {.src_scales = src_scales,
               .src_zero_points = src_zero_points,
               .dst_scales = dst_scales,
               .dst_zero_points = dst_zero_points,
               .sum = {.scale = 0.5F, .zero_point = 7}},
              scales);
}

void expect_same_pooling(const qkiln_pooling_desc& desc, const qkiln_pooling_values* values, const Pooling& in_cpp,
                         const PoolingValues& values_in_cpp = {}) {
  Owned pooling(qkiln_pooling_destroy);
  ASSERT_TRUE(ok(qkiln_pooling_create(nullptr, &desc, pooling.out())));
  EXPECT_EQ(dims_of(qkiln_pooling_output_shape(pooling), 2 + desc.spatial_rank), in_cpp.output_shape());
  EXPECT_EQ(qkiln_pooling_kernel_name(pooling), in_cpp.kernel_name());
  const Bytes src = random_bytes(qkiln_pooling_src_bytes(pooling), 1);
  Bytes dst(qkiln_pooling_dst_bytes(pooling));
  Bytes expected = dst;
  in_cpp.run({.src = src, .dst = expected}, values_in_cpp);
  const qkiln_pooling_buffers buffers{src.data(), src.size(), dst.data(), dst.size()};
  expect_output(dst, expected, std::bind_front(qkiln_pooling_run, *pooling.out(), &buffers, values),
                std::bind_front(qkiln_pooling_run_part, *pooling.out(), &buffers, values));
}

TEST(CPooling, Windows) {
  const qkiln_pooling_desc desc{.struct_size = sizeof(desc),
                                .kind = QKILN_POOLING_AVERAGE,
                                .type = QKILN_S8,
                                .batch = 2,
                                .channels = 5,
                                .spatial_rank = 2,
                                .input = {9, 7},
                                .window = {3, 2},
                                .stride = {2, 1},
                                .dilation = {1, 2},
                                .padding = {.begin = {1, 0}, .end = {0, 1}},
                                .src_pixel_stride = 6,
                                .dst_pixel_stride = 7};
  expect_same_pooling(desc, nullptr,
                      Pooling({.kind = PoolingKind::average,
                               .type = DataType::s8,
                               .batch = 2,
                               .channels = 5,
                               .input = {9, 7},
                               .window = {3, 2},
                               .stride = {2, 1},
                               .dilation = {1, 2},
                               .padding = {.begin = {1, 0}, .end = {0, 1}},
                               .src_pixel_stride = 6,
                               .dst_pixel_stride = 7}));
}

TEST(CPooling, GlobalAverage) {
  auto desc = initialized(qkiln_pooling_desc_init);
  desc.kind = QKILN_POOLING_GLOBAL_AVERAGE;
  desc.channels = 5;
  desc.spatial_rank = 1;
  desc.input[0] = 9;
  auto values = initialized(qkiln_pooling_values_init);
  values.src = {0.5F, 100};
  values.dst.zero_point = 60;
  expect_same_pooling(desc, &values, Pooling({.kind = PoolingKind::global_average, .channels = 5, .input = {9}}),
                      {.src = {0.5F, 100}, .dst = {1, 60}});
}

TEST(CAdd, MatchesCpp) {
  const qkiln_add_desc desc{.struct_size = sizeof(desc),
                            .type = QKILN_S8,
                            .pixels = 10,
                            .channels = 5,
                            .a_pixel_stride = 6,
                            .b_pixel_stride = 7,
                            .dst_pixel_stride = 8};
  const Add in_cpp({.type = DataType::s8,
                    .pixels = 10,
                    .channels = 5,
                    .a_pixel_stride = 6,
                    .b_pixel_stride = 7,
                    .dst_pixel_stride = 8});
  Owned add(qkiln_add_destroy);
  ASSERT_TRUE(ok(qkiln_add_create(nullptr, &desc, add.out())));
  EXPECT_EQ(qkiln_add_kernel_name(add), in_cpp.kernel_name());
  const Bytes a = random_bytes(60, 1);
  const Bytes b = random_bytes(70, 2);
  Bytes dst(80);
  Bytes expected = dst;
  auto values = initialized(qkiln_add_values_init);
  values.a = {0.5F, 1};
  values.b = {0.25F, -2};
  values.dst.zero_point = 3;
  values.fused_constant = 1;
  in_cpp.run({.a = a, .b = b, .dst = expected},
             {.a = {0.5F, 1}, .b = {0.25F, -2}, .dst = {1, 3}, .fused_constant = true});
  const qkiln_add_buffers buffers{a.data(), a.size(), b.data(), b.size(), dst.data(), dst.size()};
  expect_output(dst, expected, std::bind_front(qkiln_add_run, *add.out(), &buffers, &values),
                std::bind_front(qkiln_add_run_part, *add.out(), &buffers, &values));
}

}  // namespace
}  // namespace qkiln::testing
