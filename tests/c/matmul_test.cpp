#include <array>
#include <vector>

#include "handles.h"

namespace qkiln::testing {
namespace {

/// Two rows, each quantized apart, times a matrix with a gap after each of its rows.
TEST(CMatMul, RunsADynamicallyQuantizedLayer) {
  const std::array<float, 4> x{255, 1, -510, -4};
  std::array<std::uint8_t, 4> stored{};
  std::array<qkiln_affine, 2> affines{};
  auto quantizer_desc = initialized(qkiln_dynamic_quantizer_desc_init);
  quantizer_desc.rows = quantizer_desc.columns = 2;
  quantizer_desc.granularity = QKILN_GRANULARITY_PER_ROW;
  Owned quantizer(qkiln_dynamic_quantizer_destroy);
  ASSERT_TRUE(ok(qkiln_dynamic_quantizer_create(nullptr, &quantizer_desc, quantizer.out())));
  const qkiln_dynamic_quantizer_buffers reals{x.data(), sizeof x, stored.data(), sizeof stored, affines.data(), 2};
  ASSERT_TRUE(ok(qkiln_dynamic_quantizer_run(quantizer, &reals, nullptr)));
  EXPECT_EQ(stored, (std::array<std::uint8_t, 4>{255, 1, 0, 253}));
  stored = {};
  ASSERT_TRUE(ok(qkiln_dynamic_quantizer_run_part(quantizer, &reals, {0, 1})));
  EXPECT_NE(qkiln_dynamic_quantizer_kernel_name(quantizer), nullptr);

  const std::array<std::int8_t, 5> weights{2, 3, 99, 0, 1};
  const std::int32_t zero_point = 1;
  auto matrix = initialized(qkiln_matrix_desc_init);
  matrix.depth = matrix.columns = 2;
  matrix.stride = 3;
  matrix.order = QKILN_NK;
  matrix.zero_points = {&zero_point, 1};
  Owned packed(qkiln_packed_matrix_destroy);
  ASSERT_TRUE(ok(qkiln_packed_matrix_create(nullptr, &matrix, weights.data(), sizeof weights, nullptr, packed.out())));
  EXPECT_GT(qkiln_packed_matrix_size_bytes(packed), 0);

  auto desc = initialized(qkiln_matmul_desc_init);
  desc.rows = 2;
  desc.dst_type = QKILN_F32;
  desc.rescale = QKILN_RESCALE_DYNAMIC;
  desc.granularity = QKILN_GRANULARITY_PER_ROW;
  const float scale = 0.5F;
  const float bias = 1;
  auto values = initialized(qkiln_quantization_values_init);
  values.multipliers = {&scale, 1};
  values.float_bias = {&bias, 1};
  for (const bool is_packed : {true, false}) {
    Owned product(qkiln_matmul_destroy);
    ASSERT_TRUE(ok(is_packed ? qkiln_matmul_create(packed, &desc, product.out())
                             : qkiln_matmul_create_unpacked(nullptr, &matrix, &desc, product.out())));
    std::size_t scratch_bytes = 0;
    ASSERT_TRUE(ok(qkiln_matmul_scratch_bytes(product, 1, &scratch_bytes)));
    std::vector<std::byte> scratch(scratch_bytes);
    std::array<float, 4> y{};
    const qkiln_matmul_buffers buffers{stored.data(),  sizeof stored,
                                       weights.data(), is_packed ? 0 : sizeof weights,
                                       y.data(),       sizeof y,
                                       scratch.data(), scratch.size(),
                                       affines.data(), 2};
    Owned quantization(qkiln_quantization_destroy);
    ASSERT_TRUE(ok(qkiln_matmul_quantization_create(product, nullptr, quantization.out())));
    EXPECT_TRUE(fails(qkiln_matmul_run(product, &buffers, quantization, nullptr), "call update first"));
    ASSERT_TRUE(ok(qkiln_quantization_update(quantization, &values)));
    ASSERT_TRUE(ok(is_packed ? qkiln_matmul_run(product, &buffers, quantization, nullptr)
                             : qkiln_matmul_run_part(product, &buffers, quantization, {0, 1})));
    EXPECT_EQ(y, (std::array<float, 4>{129.5F, -126.5F, -258, 256})) << qkiln_matmul_kernel_name(product);
  }
}

/// Copying so many would read far beyond the one that there is.
TEST(CMatMul, ChecksTheCountOfZeroPointsBeforeReadingThem) {
  const std::int32_t zero_point = 0;
  const qkiln_int32s too_many{&zero_point, std::size_t{1} << 32};
  auto matrix = initialized(qkiln_matrix_desc_init);
  matrix.depth = matrix.columns = 1;
  matrix.zero_points = too_many;
  Owned packed(qkiln_packed_matrix_destroy);
  EXPECT_TRUE(fails(qkiln_packed_matrix_create(nullptr, &matrix, "", 1, nullptr, packed.out()), "zero_points has"));

  auto filter = initialized(qkiln_weights_desc_init);
  filter.out_channels = filter.in_channels = 1;
  filter.spatial_rank = 1;
  filter.kernel[0] = 1;
  filter.zero_points = too_many;
  Owned weights(qkiln_packed_weights_destroy);
  EXPECT_TRUE(
      fails(qkiln_packed_weights_create_parallel(nullptr, &filter, "", 1, nullptr, weights.out()), "zero_points has"));
}

}  // namespace
}  // namespace qkiln::testing
