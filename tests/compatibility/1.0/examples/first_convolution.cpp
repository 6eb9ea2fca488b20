// A 3x3 convolution of an 8x8 image, from 3 channels to 16.

#include <cstdint>
#include <iostream>
#include <qkiln/qkiln.hpp>
#include <vector>

int main() try {
  const std::vector<std::int8_t> weights(16UL * 3 * 3 * 3, 2);
  const qkiln::PackedWeights packed({.out_channels = 16, .in_channels = 3, .kernel = {3, 3}}, weights);
  const qkiln::Convolution convolution(packed, {.input = {8, 8}, .padding = qkiln::same_padding({8, 8}, {3, 3})});

  const float multiplier = qkiln::onnx_multiplier(/*src_scale=*/0.5F, /*weight_scale=*/0.25F, /*dst_scale=*/1.0F);
  const qkiln::Quantization quantization(convolution, {.src_zero_point = 128, .multipliers = {&multiplier, 1}});

  const std::vector<std::uint8_t> src(convolution.src_bytes(), 138);
  std::vector<std::uint8_t> dst(convolution.dst_bytes());
  std::vector<std::byte> scratch(convolution.scratch_bytes());
  convolution.run({.src = src, .dst = dst, .scratch = scratch}, quantization);

  // The corner's window has 2 x 2 x 3 taps inside the image, and each adds (138 - 128) * 2 * 0.125.
  std::cout << convolution.kernel_name() << " computed " << int{dst[0]} << " at the corner\n";
  return dst[0] == 30 ? 0 : 1;
} catch (const qkiln::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
