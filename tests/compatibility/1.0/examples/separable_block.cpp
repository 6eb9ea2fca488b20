// MobileNet's building block on the program's own threads: quantize, 3x3 depthwise, 1x1 pointwise, dequantize.

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <qkiln/qkiln.hpp>
#include <thread>
#include <vector>

namespace {

/// The simplest executor. A real program hands the tasks to its pool here, or uses one of qkiln/adapters/.
class OwnThreads final : public qkiln::Executor {
 public:
  [[nodiscard]] int concurrency() const override { return 4; }

  void parallel_for(int count, qkiln::Task task) override {
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (int index = 0; index < count; ++index) threads.emplace_back(task, index);
  }
};

constexpr std::int64_t side = 56;
constexpr std::int64_t channels = 32;
constexpr float activation_scale = 0.125F;
constexpr std::int32_t zero_point = 128;
constexpr float weight_scale = 1.0F / 64;

}  // namespace

int main() try {
  // Once per model. The depthwise filters keep their centre tap, and the pointwise ones reverse the channels.
  std::vector<std::int8_t> depthwise_weights(channels * 3 * 3);
  std::vector<std::int8_t> pointwise_weights(channels * channels);
  for (std::int64_t c = 0; c < channels; ++c) {
    depthwise_weights[(c * 9) + 4] = 64;
    pointwise_weights[(c * channels) + (channels - 1 - c)] = 64;
  }
  const qkiln::PackedWeights packed_depthwise(
      {.out_channels = channels, .in_channels = channels, .groups = channels, .kernel = {3, 3}}, depthwise_weights);
  const qkiln::PackedWeights packed_pointwise({.out_channels = channels, .in_channels = channels, .kernel = {1, 1}},
                                              pointwise_weights);

  // Once per input size. The reorders change the type and the layout in one pass.
  const qkiln::MemoryDesc real({1, channels, side, side}, qkiln::DataType::f32, "nchw");
  const qkiln::MemoryDesc quantized(real.dims(), qkiln::DataType::u8, "nhwc");
  const auto one = qkiln::Axes::per_tensor();
  const qkiln::Reorder quantize(real, quantized, {.dst_scales = one, .dst_zero_points = one});
  const qkiln::Convolution depthwise(packed_depthwise,
                                     {.input = {side, side}, .padding = {.begin = {1, 1}, .end = {1, 1}}});
  const qkiln::Convolution pointwise(packed_pointwise, {.input = {side, side}});
  const qkiln::Reorder dequantize(quantized, real, {.src_scales = one, .src_zero_points = one});

  // Whenever the scales change.
  const float multiplier = qkiln::onnx_multiplier(activation_scale, weight_scale, activation_scale);
  const qkiln::QuantizationValues values{
      .src_zero_point = zero_point, .dst_zero_point = zero_point, .multipliers = {&multiplier, 1}};
  const qkiln::ReorderScales input_scales(quantize,
                                          {.dst_scales = {&activation_scale, 1}, .dst_zero_points = {&zero_point, 1}});
  const qkiln::Quantization depthwise_scales(depthwise, values);
  const qkiln::Quantization pointwise_scales(pointwise, values);
  const qkiln::ReorderScales output_scales(dequantize,
                                           {.src_scales = {&activation_scale, 1}, .src_zero_points = {&zero_point, 1}});

  OwnThreads threads;
  std::vector<float> input(channels * side * side);
  std::vector<float> output(input.size());
  std::vector<std::uint8_t> ping(quantized.size_bytes());
  std::vector<std::uint8_t> pong(quantized.size_bytes());
  std::vector<std::byte> scratch(
      std::max(depthwise.scratch_bytes(threads.concurrency()), pointwise.scratch_bytes(threads.concurrency())));
  for (std::size_t i = 0; i < input.size(); ++i) input[i] = (static_cast<float>(i % 251) - 125) * activation_scale;

  // Per inference.
  quantize.run({.src = input, .dst = ping}, input_scales, &threads);
  depthwise.run({.src = ping, .dst = pong, .scratch = scratch}, depthwise_scales, &threads);
  pointwise.run({.src = pong, .dst = ping, .scratch = scratch}, pointwise_scales, &threads);
  dequantize.run({.src = ping, .dst = output}, output_scales, &threads);

  const bool right = std::equal(input.end() - (side * side), input.end(), output.begin());
  std::cout << "The first output channel " << (right ? "equals" : "differs from") << " the last input channel\n";
  return right ? 0 : 1;
} catch (const qkiln::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
