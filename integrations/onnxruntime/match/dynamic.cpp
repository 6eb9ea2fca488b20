// ONNX Runtime's quantizer writes a dynamically quantized layer as
//
//   stored, scale, zero_point = DynamicQuantizeLinear(x)
//   y = Cast(MatMulInteger(stored, weights, zero_point, weight_zero_points)) * (scale * weight_scales) + bias
//
// and its optimizer turns that into one node of its own domain. Some published models add a convolution's bias to the
// integer sums instead, as
//
//   Reshape(Cast(Floor(bias / (scale * weight_scale))))

#include "match/layers.h"
#include "match/operators.h"

namespace qkiln::ort {
namespace {

/// The one node that reads a tensor, which must be of this operator.
const Node& take_reader(Pattern& pattern, TensorId id, std::string_view op) {
  const NodeId reader = pattern.only_reader_of(id);
  require(pattern.graph().nodes[reader].op == op, "another operator follows");
  pattern.take(reader);
  return pattern.graph().nodes[reader];
}

/// The node that computes a tensor for this group alone, which must be of this operator.
const Node& take_producer(Pattern& pattern, TensorId id, std::string_view op) {
  const Node* const producer = pattern.producer_of(id);
  require(producer != nullptr && producer->op == op && !producer->is_taken, "another operator comes before");
  require(pattern.is_private(id), "another node needs its result");
  pattern.take(*pattern.value(id).producer);
  return *producer;
}

TensorId other_input(const Node& node, TensorId id) { return node.input(node.input(0) == id ? 1 : 0); }

/// Whether a tensor that meets the layer's result has one number, or one for each channel, and adds no axis.
bool suits_channels(const Pattern& pattern, const op::Convolve& convolve, TensorId id) {
  const std::int64_t count = count_of(pattern, id);
  if (count == 0) return false;
  const Dims& shape = *pattern.value(id).shape;
  const std::size_t spatial_axes = convolve.window ? convolve.window->kernel.size() : 0;
  // The product of two vectors has no axis.
  const bool may_have_none =
      convolve.is_batched && pattern.value(pattern.node().input(1)).shape.value_or(Dims{}).size() < 2;
  const std::size_t least_rank = may_have_none ? 0 : 1;
  if (shape.size() > (convolve.window ? spatial_axes + 2 : least_rank)) return false;
  return count == 1 || (count == convolve.weights_desc.out_channels && shape.size() > spatial_axes &&
                        shape[shape.size() - 1 - spatial_axes] == count);
}

/// A list for each channel, without the axes that align it with an image.
TensorId as_list(Pattern& pattern, TensorId id) {
  if (count_of(pattern, id) == 1) return id;
  require(pattern.is_finite_constant(id), "a list is not of finite constants");
  return pattern.constant(DataType::f32, *pattern.value(id).constant);
}

/// A scale must be there when the anchor runs.
void check_ready(const Pattern& pattern, TensorId scale) {
  const std::optional<NodeId> producer = pattern.value(scale).producer;
  if (!producer) return;
  const Node& node = pattern.node();
  const bool comes_with_operand =
      producer == pattern.value(node.input(0)).producer || producer == pattern.value(node.input(1)).producer;
  require(comes_with_operand || (*producer < pattern.anchor() && !pattern.graph().nodes[*producer].is_taken),
          "a scale is computed later");
}

/// Takes in the Mul that makes `scale` of the source's scale and those of the weights.
Operands take_scale_product(Pattern& pattern, const op::Convolve& convolve, TensorId scale, Operands operands) {
  const Node& product = take_producer(pattern, scale, "Mul");
  for (const TensorId factor : product.inputs) {
    require(suits_channels(pattern, convolve, factor), "a scale varies along another axis");
    check_ready(pattern, factor);
  }
  operands.src.scale = product.input(count_of(pattern, product.input(0)) == 1 ? 0 : 1);
  check_count(pattern, operands.src.scale, 1);
  operands.weights.scale = as_list(pattern, other_input(product, operands.src.scale));
  return operands;
}

/// Takes in the nodes that make integers of a bias, and gives those as a list.
TensorId take_floored_bias(Pattern& pattern, const op::Convolve& convolve, TensorId addend) {
  require(convolve.window && suits_channels(pattern, convolve, addend), "it adds no bias");
  const Node& reshape = take_producer(pattern, addend, "Reshape");
  require(pattern.value(reshape.input(1)).indices.has_value(), "the shape of its bias is not constant");
  const Node& cast = take_producer(pattern, reshape.input(0), "Cast");
  const Node& floor = take_producer(pattern, cast.input(0), "Floor");
  const Node& division = take_producer(pattern, floor.input(0), "Div");
  const TensorId bias = division.input(0);
  const std::int64_t count = count_of(pattern, addend);
  require(pattern.value(bias).type == DataType::f32 && pattern.value(bias).constant && count_of(pattern, bias) == count,
          "its bias is not of constants");
  const Node& product = take_producer(pattern, division.input(1), "Mul");
  for (const TensorId factor : product.inputs) {
    check_count(pattern, factor, 1);
    check_ready(pattern, factor);
  }
  const TensorId floored = pattern.temporary(DataType::s32, Dims{count});
  pattern.emit(op::FloorBias{}, {bias, product.input(0), product.input(1)}, {floored});
  return floored;
}

struct RealResult {
  Operands operands;
  TensorId real;
};

RealResult take_bias_add(Pattern& pattern, const op::Convolve& convolve, RealResult result) {
  const Node& add = take_reader(pattern, result.real, "Add");
  const TensorId bias = other_input(add, result.real);
  require(pattern.is_finite_constant(bias) && suits_channels(pattern, convolve, bias), "it adds no bias");
  result.operands.float_bias = bias;
  result.real = add.outputs.at(0);
  return result;
}

/// Takes in the Cast, the Mul and the Add that follow integer sums.
RealResult take_scaling(Pattern& pattern, const op::Convolve& convolve, Operands operands) {
  const TensorId products = pattern.node().outputs.at(0);
  const bool adds_first = pattern.graph().nodes[pattern.only_reader_of(products)].op == "Add";
  const Node* const add = adds_first ? &take_reader(pattern, products, "Add") : nullptr;
  const TensorId sums = take_reader(pattern, adds_first ? add->outputs.at(0) : products, "Cast").outputs.at(0);
  require(pattern.value(sums).type == DataType::f32, "its sums are not cast to f32");
  const Node& scaling = take_reader(pattern, sums, "Mul");
  const TensorId scale = other_input(scaling, sums);
  // Only now, since the bias may share the product of the scales with that Mul.
  if (adds_first) operands.bias = take_floored_bias(pattern, convolve, other_input(*add, products));
  if (const auto factored = pattern.attempt([&] { return take_scale_product(pattern, convolve, scale, operands); })) {
    operands = *factored;
  } else {
    require(!adds_first, "its scale may be a node that its bias has taken in");
    require(suits_channels(pattern, convolve, scale), "its scale varies along another axis");
    check_ready(pattern, scale);
    operands.weights.scale = as_list(pattern, scale);
  }
  const RealResult scaled{operands, scaling.outputs.at(0)};
  return pattern.attempt([&] { return take_bias_add(pattern, convolve, scaled); }).value_or(scaled);
}

void emit_dynamic(Pattern& pattern, op::Convolve convolve, const RealResult& result) {
  convolve.rescale = Rescale::dynamic;
  emit_convolve(pattern, std::move(convolve), result.operands, result.real);
  pattern.leave_readers_of(result.real);
}

void match_integer(Pattern& pattern, Describe describe) {
  const Node& node = pattern.node();
  const Operands operands{.src = {.data = node.input(0), .zero_point = node.input(2)},
                          .weights = {.data = node.input(1), .zero_point = node.input(3)}};
  op::Convolve convolve = describe(pattern, operands.weights);
  if (const auto result = pattern.attempt([&] { return take_scaling(pattern, convolve, operands); })) {
    emit_dynamic(pattern, convolve, *result);
    return;
  }
  convolve.rescale = Rescale::none;
  emit_convolve(pattern, convolve, operands, node.outputs.at(0));
}

void emit_fused_product(Pattern& pattern, const Operands& operands) {
  require(pattern.in_floats(), "its result is not f32");
  const op::Convolve product = describe_product(pattern, operands.weights);
  require(operands.float_bias == no_tensor || pattern.is_finite_constant(operands.float_bias),
          "its bias is not of finite constants");
  check_count(pattern, operands.float_bias, product.weights_desc.out_channels);
  emit_dynamic(pattern, product, {operands, pattern.node().outputs.at(0)});
}

/// An output that the node leaves out becomes a temporary.
Quantized emit_quantization(Pattern& pattern, TensorId real, Quantized stored) {
  require(pattern.value(real).type == DataType::f32, "its input is not f32");
  if (stored.data == no_tensor) stored.data = pattern.temporary(DataType::u8);
  if (stored.scale == no_tensor) stored.scale = pattern.temporary(DataType::f32, Dims{});
  if (stored.zero_point == no_tensor) stored.zero_point = pattern.temporary(DataType::u8, Dims{});
  pattern.emit(op::QuantizeDynamically{}, {real}, {stored.data, stored.scale, stored.zero_point});
  return stored;
}

}  // namespace

void match_dynamic_quantize(Pattern& pattern) {
  const Node& node = pattern.node();
  emit_quantization(pattern, node.input(0), {node.outputs.at(0), node.outputs.at(1), node.outputs.at(2)});
}

void match_conv_integer(Pattern& pattern) { match_integer(pattern, describe_convolution); }
void match_matmul_integer(Pattern& pattern) { match_integer(pattern, describe_product); }

void match_dynamic_quantize_matmul(Pattern& pattern) {
  const Node& node = pattern.node();
  Quantized stored{.data = pattern.temporary(DataType::u8, pattern.value(node.input(0)).shape)};
  stored = emit_quantization(pattern, node.input(0), stored);
  emit_fused_product(pattern,
                     {.src = stored, .weights = with_inputs(node, node.input(1), 2), .float_bias = node.input(4)});
}

void match_matmul_integer_to_float(Pattern& pattern) {
  const Node& node = pattern.node();
  emit_fused_product(pattern, {.src = {.data = node.input(0), .scale = node.input(2), .zero_point = node.input(4)},
                               .weights = {.data = node.input(1), .scale = node.input(3), .zero_point = node.input(5)},
                               .float_bias = node.input(6)});
}

}  // namespace qkiln::ort
