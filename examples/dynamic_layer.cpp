// A dynamically quantized layer: 4 rows of 64 floats become 4 rows of 32, through s8 weights.
#include <qkiln/qkiln.hpp>
#include <vector>

int main() {
  const std::vector<std::int8_t> weights(64UL * 32, 2);
  const std::vector<float> weight_scales(32, 0.25F);
  const std::vector<float> bias(32, 1.5F);
  const qkiln::DynamicQuantizer quantizer({.rows = 4, .columns = 64});
  const qkiln::MatMul product(qkiln::PackedMatrix({.depth = 64, .columns = 32}, weights),
                              {.rows = 4, .dst_type = qkiln::DataType::f32, .rescale = qkiln::Rescale::dynamic});
  const qkiln::Quantization quantization(product, {.multipliers = weight_scales, .float_bias = bias});
  std::vector<std::byte> scratch(product.scratch_bytes());

  const std::vector<float> input(4UL * 64, 255);
  std::vector<std::uint8_t> stored(input.size());
  std::vector<qkiln::Affine> affine(1);  // The scale and zero point that this input gets.
  std::vector<float> output(4UL * 32);
  quantizer.run({.src = input, .dst = stored, .affines = affine});
  product.run({.src = stored, .dst = output, .scratch = scratch, .src_affines = affine}, quantization);
  return output[0] == 64 * 255 * 2 * 0.25F + 1.5F ? 0 : 1;
}
