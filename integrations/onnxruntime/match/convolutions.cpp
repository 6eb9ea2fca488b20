#include <algorithm>
#include <cmath>

#include "match/operators.h"
#include "qkiln/output_stage.h"

namespace qkiln::ort {
namespace {

/// Converters round the bias's scale in their own ways. Beyond this, the stored bias means another number.
constexpr float bias_scale_tolerance = 1e-5F;

/// The operands that every form of convolution and matrix product comes down to.
struct Operands {
  Quantized src{};
  Quantized weights{};
  TensorId bias = no_tensor;
  Quantized dst{};
};

const Dims& weights_shape(const Pattern& pattern, TensorId weights) {
  const std::optional<Dims>& shape = pattern.value(weights).shape;
  require(shape && all_in_range(*shape, 1), "the shape of its weights is not fixed, or is empty");
  return *shape;
}

op::Convolve describe_convolution(const Pattern& pattern, TensorId weights) {
  const Dims& shape = weights_shape(pattern, weights);
  require(shape.size() >= 3, "its weights have no spatial axis");
  const op::Window window = read_window(pattern.node(), Dims(shape.begin() + 2, shape.end()));
  require(attribute(pattern.node(), "kernel_shape", window.kernel) == window.kernel,
          "its kernel_shape is not that of its weights");
  const std::int64_t groups = integer(pattern.node(), "group", 1);
  require(groups > 0 && shape[0] % groups == 0, "its output channels do not divide into its groups");
  return {.weights_desc = {.type = pattern.type_8_bit(weights),
                           .out_channels = shape[0],
                           .in_channels = shape[1] * groups,
                           .groups = groups,
                           .kernel = window.kernel,
                           .stride = window.stride,
                           .dilation = window.dilation},
          .window = window};
}

op::Convolve describe_product(const Pattern& pattern, TensorId weights) {
  const Node& node = pattern.node();
  require(pattern.value(weights).constant.has_value(), "its second matrix is not constant");
  const Dims& shape = weights_shape(pattern, weights);
  require(shape.size() == 2, "its second operand is not one matrix");
  require(integer(node, "transA", 0) == 0, "its first matrix is transposed");
  require(attribute(node, "alpha", 1.0F) == 1 && attribute(node, "beta", 1.0F) == 1, "its alpha or beta is not 1");
  const bool transposed = integer(node, "transB", 0) != 0;
  return {.weights_desc = {.type = pattern.type_8_bit(weights),
                           .out_channels = shape[transposed ? 0 : 1],
                           .in_channels = shape[transposed ? 1 : 0],
                           .kernel = {1},
                           .order = transposed ? WeightsOrder::oihw : WeightsOrder::hwio}};
}

/// An optional operand must hold one number, or lie along its last axis and hold one per channel.
void check_count(const Pattern& pattern, TensorId id, std::int64_t channels) {
  if (id == no_tensor) return;
  const Value& value = pattern.value(id);
  const std::int64_t count = value.shape && all_in_range(*value.shape, 1) ? product_of(*value.shape) : 0;
  require(count == 1 || (count == channels && value.shape->back() == channels),
          "'" + value.name + "' is not one number" + (channels > 1 ? ", nor one per output channel" : ""));
}

void check_scales(const Pattern& pattern, const Operands& operands) {
  const auto scales = {operands.src.scale, operands.weights.scale, operands.dst.scale};
  for (const TensorId id : scales) pattern.check_scales(id);
  if (!std::ranges::all_of(scales, [&](TensorId id) { return pattern.value(id).constant.has_value(); })) return;
  const float src = numbers_of<float>(pattern.graph(), operands.src.scale).at(0);
  const float dst = numbers_of<float>(pattern.graph(), operands.dst.scale).at(0);
  for (const float weight : numbers_of<float>(pattern.graph(), operands.weights.scale)) {
    require(std::isfinite(src * weight / dst), "the ratio of its scales overflows");
  }
}

void emit_convolve(Pattern& pattern, op::Convolve convolve, const Operands& operands, TensorId result) {
  const auto& [src, weights, bias, dst] = operands;
  pattern.type_8_bit(src.data);
  for (const TensorId id : {src.scale, src.zero_point, dst.scale, dst.zero_point}) check_count(pattern, id, 1);
  for (const TensorId id : {weights.scale, weights.zero_point, bias}) {
    check_count(pattern, id, convolve.weights_desc.out_channels);
  }
  require(bias == no_tensor || pattern.value(bias).type == DataType::s32, "its bias is not of 32-bit integers");
  const bool rescales = src.scale != no_tensor;
  convolve.dst_type = rescales ? pattern.type_8_bit(result) : DataType::s32;
  if (rescales) check_scales(pattern, operands);
  pattern.emit(std::move(convolve),
               {src.data, src.scale, src.zero_point, weights.data, weights.scale, weights.zero_point, dst.scale,
                dst.zero_point, bias},
               {result});
}

std::vector<float> constant_numbers(const Pattern& pattern, TensorId id) {
  require(id == no_tensor || pattern.value(id).constant,
          "a scale or zero point of its weights or bias is not constant");
  return numbers_of<float>(pattern.graph(), id);
}

/// The stored bias joins the integer sum as it is, which is right only if it has the sum's scale.
TensorId take_bias(Pattern& pattern, const Operands& operands, std::int64_t channels) {
  if (pattern.node().input(2) == no_tensor) return no_tensor;
  const Quantized bias = pattern.take_dequantize(pattern.node().input(2));
  check_count(pattern, bias.scale, channels);
  check_count(pattern, operands.weights.scale, channels);
  require(std::ranges::all_of(constant_numbers(pattern, bias.zero_point), [](float zero) { return zero == 0; }),
          "its bias has a zero point");
  const float src_scale = pattern.affine(operands.src).scale;
  const std::vector<float> weight_scales = constant_numbers(pattern, operands.weights.scale);
  const std::vector<float> bias_scales = constant_numbers(pattern, bias.scale);
  for (std::size_t channel = 0; channel < std::max(weight_scales.size(), bias_scales.size()); ++channel) {
    const float expected = src_scale * for_channel(weight_scales, channel);
    require(std::abs(for_channel(bias_scales, channel) - expected) <= expected * bias_scale_tolerance,
            "the scale of its bias is not the product of its input's and its weights'");
  }
  return bias.data;
}

using Describe = op::Convolve (*)(const Pattern&, TensorId weights);

void match_in_floats(Pattern& pattern, Describe describe) {
  Operands operands{.src = pattern.take_dequantize(pattern.node().input(0)),
                    .weights = pattern.take_dequantize(pattern.node().input(1))};
  pattern.affine(operands.src);
  const op::Convolve convolve = describe(pattern, operands.weights.data);
  if (constant_numbers(pattern, operands.weights.scale).size() > 1) {
    const auto rank = std::ssize(weights_shape(pattern, operands.weights.data));
    const std::int64_t channel_axis = convolve.weights_desc.order == WeightsOrder::hwio ? 1 : 0;
    require(operands.weights.axis == channel_axis || operands.weights.axis + rank == channel_axis,
            "the scales of its weights vary over another axis than the output channels");
  }
  operands.bias = take_bias(pattern, operands, convolve.weights_desc.out_channels);
  const Ending ending = pattern.take_ending(pattern.node().outputs.at(0));
  operands.dst = ending.dst;
  const TensorId result = pattern.temporary(pattern.type_8_bit(ending.dst.data));
  emit_convolve(pattern, convolve, operands, result);
  pattern.finish(result, ending);
}

/// The node's first six inputs are the two operands, each followed by its scale and zero point.
void match_qlinear(Pattern& pattern, Describe describe, std::size_t dst_scale_input, std::size_t bias_input) {
  const Node& node = pattern.node();
  const Operands operands{.src = {.data = node.input(0), .scale = node.input(1), .zero_point = node.input(2)},
                          .weights = {.data = node.input(3), .scale = node.input(4), .zero_point = node.input(5)},
                          .bias = node.input(bias_input),
                          .dst = {.scale = node.input(dst_scale_input), .zero_point = node.input(dst_scale_input + 1)}};
  emit_convolve(pattern, describe(pattern, operands.weights.data), operands, node.outputs.at(0));
}

void match_integer(Pattern& pattern, Describe describe) {
  const Node& node = pattern.node();
  const Operands operands{.src = {.data = node.input(0), .zero_point = node.input(2)},
                          .weights = {.data = node.input(1), .zero_point = node.input(3)}};
  emit_convolve(pattern, describe(pattern, operands.weights.data), operands, node.outputs.at(0));
}

}  // namespace

op::Window read_window(const Node& node, const Dims& kernel) {
  const std::size_t axes = kernel.size();
  require(axes >= 1 && axes <= 3, "it does not have 1 to 3 spatial axes");
  op::Window window{.kernel = kernel,
                    .stride = attribute(node, "strides", Dims(axes, 1)),
                    .dilation = attribute(node, "dilations", Dims(axes, 1)),
                    .round_up = integer(node, "ceil_mode", 0) != 0};
  const auto auto_pad = attribute<std::string>(node, "auto_pad", "NOTSET");
  const bool is_explicit = auto_pad == "NOTSET" || auto_pad.empty();
  const Dims pads = is_explicit ? attribute(node, "pads", Dims(2 * axes, 0)) : Dims(2 * axes, 0);
  require(window.stride.size() == axes && window.dilation.size() == axes && pads.size() == 2 * axes,
          "its strides, dilations or pads do not fit its kernel");
  require(all_in_range(kernel, 1) && all_in_range(window.stride, 1) && all_in_range(window.dilation, 1) &&
              all_in_range(pads, 0),
          "its kernel, strides, dilations or pads are out of range");
  const auto middle = pads.begin() + std::ssize(kernel);
  window.padding = {.begin = {pads.begin(), middle}, .end = {middle, pads.end()}};
  if (is_explicit) return window;

  require(!window.round_up, "it has both auto_pad and ceil_mode");
  if (auto_pad == "VALID") return window;
  require(auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER", "its auto_pad is unknown");
  for (std::size_t axis = 0; axis < axes; ++axis) {
    require(window.dilation[axis] == 1 && window.stride[axis] <= kernel[axis] + 1,
            "ONNX Runtime has its own rule for SAME padding with dilation, or with strides far beyond the kernel");
  }
  window.same = auto_pad == "SAME_UPPER" ? OddPixel::end : OddPixel::begin;
  return window;
}

void match_conv(Pattern& pattern) { match_in_floats(pattern, describe_convolution); }
void match_qlinear_conv(Pattern& pattern) { match_qlinear(pattern, describe_convolution, 6, 8); }
void match_conv_integer(Pattern& pattern) { match_integer(pattern, describe_convolution); }
void match_gemm_or_matmul(Pattern& pattern) { match_in_floats(pattern, describe_product); }
void match_qlinear_matmul(Pattern& pattern) { match_qlinear(pattern, describe_product, 6, 8); }
void match_matmul_integer(Pattern& pattern) { match_integer(pattern, describe_product); }
void match_qgemm(Pattern& pattern) { match_qlinear(pattern, describe_product, 7, 6); }

}  // namespace qkiln::ort
