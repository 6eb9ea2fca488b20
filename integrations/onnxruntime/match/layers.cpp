#include "match/layers.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "match/operators.h"

namespace qkiln::ort {
namespace {

/// The library's limit on the products that one output of a convolution sums.
constexpr double most_depth = 0x1p22;

const Dims& weights_shape(const Pattern& pattern, TensorId weights) {
  const std::optional<Dims>& shape = pattern.value(weights).shape;
  require(shape && all_in_range(*shape, 1), "the shape of its weights is not fixed, or is empty");
  return *shape;
}

void check_depth(const WeightsDesc& desc) {
  const std::int64_t group_inputs = desc.in_channels / desc.groups;
  auto depth = static_cast<double>(group_inputs);
  for (const std::int64_t size : desc.kernel) depth *= static_cast<double>(size);
  require(depth <= most_depth, "each of its outputs sums more than 2^22 products");
}

/// Scales that the model gives as they are. Those of the weights may be any finite numbers.
void check_scales(const Pattern& pattern, const Operands& operands) {
  if (operands.weights.scale == no_tensor) return;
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

/// One number for the whole tensor may be anything. A list must be known to be finite.
void check_dynamic_scales(const Pattern& pattern, const Operands& operands) {
  for (const TensorId id : {operands.src.scale, operands.weights.scale}) {
    if (id == no_tensor) continue;
    require(pattern.value(id).type == DataType::f32, "one of its scales is not f32");
    require(count_of(pattern, id) == 1 || pattern.is_finite_constant(id),
            "the scales of its weights are not finite constants");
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
    // The kernel for a single row is slow on many, so a batch that varies counts as a few.
    constexpr std::int64_t few_rows = 4;
    if (shape->size() > 1 && shape->front() <= 0) hint.input[0] = std::max(hint.input[0], few_rows);
  }
  return hint;
}

}  // namespace

op::Convolve describe_convolution(const Pattern& pattern, const Quantized& weights) {
  const Dims& shape = weights_shape(pattern, weights.data);
  require(shape.size() >= 3, "its weights have no spatial axis");
  const op::Window window = read_window(pattern.node(), Dims(shape.begin() + 2, shape.end()));
  require(attribute(pattern.node(), "kernel_shape", window.kernel) == window.kernel,
          "its kernel_shape is not that of its weights");
  const std::int64_t groups = integer(pattern.node(), "group", 1);
  require(groups > 0 && shape[0] % groups == 0, "its output channels do not divide into its groups");
  return {.weights_desc = {.type = pattern.type_8_bit(weights.data),
                           .out_channels = shape[0],
                           .in_channels = shape[1] * groups,
                           .groups = groups,
                           .kernel = window.kernel,
                           .stride = window.stride,
                           .dilation = window.dilation},
          .window = window};
}

op::Convolve describe_transposed(const Pattern& pattern, const Quantized& weights) {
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

op::Convolve describe_product(const Pattern& pattern, const Quantized& weights) {
  const Node& node = pattern.node();
  require(integer(node, "transA", 0) == 0, "its first matrix is transposed");
  require(attribute(node, "alpha", 1.0F) == 1 && attribute(node, "beta", 1.0F) == 1, "its alpha or beta is not 1");
  const bool transposed = integer(node, "transB", 0) != 0;
  op::Convolve product{.weights_desc = {.type = pattern.type_8_bit(weights.data),
                                        .out_channels = 1,
                                        .kernel = {1},
                                        .order = transposed ? WeightsOrder::oihw : WeightsOrder::hwio}};
  WeightsDesc& desc = product.weights_desc;
  const Dims shape = pattern.value(weights.data).shape.value_or(Dims{});
  if (shape.size() >= 2) desc.in_channels = shape.end()[transposed ? -1 : -2];
  product.is_batched = !pattern.value(weights.data).constant || shape.size() != 2 || !all_in_range(shape, 1) ||
                       static_cast<double>(desc.in_channels) > most_depth;

  // Where nothing varies by column, one channel stands for any number of them.
  const auto is_list = [&](TensorId id) { return id != no_tensor && count_of(pattern, id) != 1; };
  if (product.is_batched && !node.op.ends_with("Gemm") && !is_list(weights.scale) && !is_list(weights.zero_point))
    return product;
  if (shape.size() >= 2) desc.out_channels = std::max<std::int64_t>(shape.end()[transposed ? -2 : -1], 1);
  return product;
}

std::int64_t count_of(const Pattern& pattern, TensorId id) {
  const std::optional<Dims>& shape = pattern.value(id).shape;
  return shape && all_in_range(*shape, 1) ? product_of(*shape) : 0;
}

void check_count(const Pattern& pattern, TensorId id, std::int64_t channels) {
  if (id == no_tensor) return;
  const Value& value = pattern.value(id);
  const std::int64_t count = count_of(pattern, id);
  require(count == 1 || (count == channels && value.shape->back() == channels), "'", value.name, "' is not one number",
          channels > 1 ? ", nor one per output channel" : "");
}

void emit_convolve(Pattern& pattern, op::Convolve convolve, const Operands& operands, TensorId result) {
  const auto& [src, weights, bias, float_bias, dst] = operands;
  pattern.type_8_bit(src.data);
  if (convolve.window) check_depth(convolve.weights_desc);
  for (const TensorId id : {src.scale, src.zero_point, dst.scale, dst.zero_point}) check_count(pattern, id, 1);
  for (const TensorId id : {weights.scale, weights.zero_point, bias}) {
    check_count(pattern, id, convolve.weights_desc.out_channels);
  }
  require(bias == no_tensor || pattern.value(bias).type == DataType::s32, "its bias is not of 32-bit integers");
  const bool is_real = pattern.value(result).type == DataType::f32;
  convolve.dst_type = DataType::s32;
  if (convolve.rescale != Rescale::none) convolve.dst_type = is_real ? DataType::f32 : pattern.type_8_bit(result);
  convolve.rescale == Rescale::dynamic ? check_dynamic_scales(pattern, operands) : check_scales(pattern, operands);

  convolve.weights_shape = pattern.value(weights.data).shape.value_or(Dims{});
  std::optional<Dims> shape = pattern.value(src.data).shape;
  if (shape && shape->size() > 2 && is_channels_last(pattern.node()))
    std::rotate(shape->begin() + 1, shape->end() - 1, shape->end());
  convolve.hint = hint_for(convolve, shape);
  pattern.emit(std::move(convolve),
               {src.data, src.scale, src.zero_point, weights.data, weights.scale, weights.zero_point, dst.scale,
                dst.zero_point, bias, float_bias, no_tensor},
               {result});
}

}  // namespace qkiln::ort
