#include <algorithm>
#include <cmath>
#include <utility>

#include "match/operators.h"
#include "match/rescaling.h"

namespace qkiln::ort {
namespace {

/// The operands that every form of convolution and matrix product comes down to.
struct Operands {
  Quantized src{};
  Quantized weights{};
  TensorId bias = no_tensor;
  TensorId float_bias = no_tensor;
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

op::Convolve describe_transposed(const Pattern& pattern, TensorId weights) {
  const Node& node = pattern.node();
  // ONNX keeps these weights as those of the convolution that goes the other way.
  op::Convolve convolve = describe_convolution(pattern, weights);
  WeightsDesc& desc = convolve.weights_desc;
  std::swap(desc.in_channels, desc.out_channels);
  desc.order = WeightsOrder::iohw;
  const std::size_t rank = desc.kernel.size();
  op::Spread& spread = convolve.spread.emplace();
  spread.output_padding = attribute(node, "output_padding", Dims(rank, 0));
  spread.output = attribute(node, "output_shape", Dims{});
  if (spread.output.size() == rank + 2) spread.output.erase(spread.output.begin(), spread.output.begin() + 2);
  require(spread.output_padding.size() == rank && all_in_range(spread.output_padding, 0) &&
              (spread.output.empty() || spread.output.size() == rank) && all_in_range(spread.output, 1),
          "its output_padding or output_shape does not fit its kernel");
  require(std::ranges::max(desc.stride) <= 1 << 16 && product_of(desc.stride) <= 1 << 16, "its strides are huge");
  return convolve;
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

/// Scales that the model gives as they are. Those of the weights may be any finite numbers.
void check_scales(const Pattern& pattern, const Operands& operands) {
  const auto constant_or_one = [&](TensorId id) {
    return id != no_tensor && pattern.value(id).constant ? numbers_of<float>(pattern.graph(), id) : std::vector{1.0F};
  };
  for (const TensorId id : {operands.src.scale, operands.dst.scale}) {
    if (id != no_tensor) pattern.check_scales(id);
  }
  require(pattern.value(operands.weights.scale).type == DataType::f32, "the scale of its weights is not f32");
  const float src = constant_or_one(operands.src.scale).at(0);
  const float dst = constant_or_one(operands.dst.scale).at(0);
  for (const float weight : constant_or_one(operands.weights.scale)) {
    require(std::isfinite(src * weight / dst), "the ratio of its scales overflows");
  }
}

/// What the model declares of the source's shape, with typical sizes for those that vary. It affects only speed.
InputHint hint_for(const op::Convolve& convolve, const std::optional<Dims>& shape) {
  constexpr std::int64_t typical_side = 28;
  constexpr std::int64_t most_side = 4096;
  const std::size_t rank = convolve.weights_desc.kernel.size();
  if (!shape || (convolve.window ? shape->size() != rank + 2 : shape->empty())) return {};
  const auto size_of_axis = [&](std::size_t axis) {
    const std::int64_t size = (*shape)[axis];
    if (size > 0) return std::min(size, most_side);
    return axis == 0 ? 1 : typical_side;
  };
  InputHint hint{.input = Dims(rank, 1)};
  if (convolve.window) {
    hint.batch = size_of_axis(0);
    if (!convolve.window->same) hint.padding = convolve.window->padding;
    for (std::size_t axis = 0; axis < rank; ++axis) hint.input[axis] = size_of_axis(axis + 2);
  } else {
    for (std::size_t axis = 0; axis + 1 < shape->size(); ++axis) {
      hint.input[0] = std::min(hint.input[0] * size_of_axis(axis), most_side);
    }
  }
  return hint;
}

void emit_convolve(Pattern& pattern, op::Convolve convolve, const Operands& operands, TensorId result) {
  const auto& [src, weights, bias, float_bias, dst] = operands;
  pattern.type_8_bit(src.data);
  for (const TensorId id : {src.scale, src.zero_point, dst.scale, dst.zero_point}) check_count(pattern, id, 1);
  for (const TensorId id : {weights.scale, weights.zero_point, bias}) {
    check_count(pattern, id, convolve.weights_desc.out_channels);
  }
  require(bias == no_tensor || pattern.value(bias).type == DataType::s32, "its bias is not of 32-bit integers");
  const bool rescales = weights.scale != no_tensor;
  convolve.dst_type = DataType::s32;
  if (rescales) {
    convolve.dst_type = pattern.value(result).type == DataType::f32 ? DataType::f32 : pattern.type_8_bit(result);
  }
  convolve.hint = hint_for(convolve, pattern.value(src.data).shape);
  if (rescales) check_scales(pattern, operands);
  pattern.emit(std::move(convolve),
               {src.data, src.scale, src.zero_point, weights.data, weights.scale, weights.zero_point, dst.scale,
                dst.zero_point, bias, float_bias, no_tensor},
               {result});
}

using Describe = op::Convolve (*)(const Pattern&, TensorId weights);

void match_in_floats(Pattern& pattern, Describe describe) {
  const Quantized src = pattern.take_dequantize(pattern.node().input(0));
  const Quantized weights = pattern.take_dequantize(pattern.node().input(1));
  const op::Convolve convolve = describe(pattern, weights.data);
  const Rescaling rescaling = take_rescaling(pattern, convolve, src, weights);
  const std::optional<Ending>& ending = rescaling.ending;
  const TensorId result = ending ? pattern.temporary(pattern.type_8_bit(ending->dst.data)) : rescaling.real_result;
  emit_convolve(
      pattern, convolve,
      {.src = {.data = src.data, .zero_point = src.zero_point},
       .weights = {.data = weights.data, .scale = rescaling.multipliers, .zero_point = rescaling.weight_zero_points},
       .bias = rescaling.bias,
       .float_bias = rescaling.float_bias,
       .dst = {.zero_point = ending ? ending->dst.zero_point : no_tensor}},
      result);
  if (ending) pattern.finish(result, *ending);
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

void match_conv(Pattern& pattern) { match_in_floats(pattern, describe_convolution); }
void match_conv_transpose(Pattern& pattern) { match_in_floats(pattern, describe_transposed); }
void match_qlinear_conv(Pattern& pattern) { match_qlinear(pattern, describe_convolution, 6, 8); }
void match_conv_integer(Pattern& pattern) { match_integer(pattern, describe_convolution); }
void match_gemm_or_matmul(Pattern& pattern) { match_in_floats(pattern, describe_product); }
void match_qlinear_matmul(Pattern& pattern) { match_qlinear(pattern, describe_product, 6, 8); }
void match_matmul_integer(Pattern& pattern) { match_integer(pattern, describe_product); }
void match_qgemm(Pattern& pattern) { match_qlinear(pattern, describe_product, 7, 6); }

}  // namespace qkiln::ort
