// Element-wise operators with a second tensor, or with a constant for each channel. The rest are in chains.cpp.

#include <cmath>
#include <utility>

#include "graph/combine.h"
#include "match/operators.h"

namespace qkiln::ort {
namespace {

bool is_scalar_for(const Pattern& pattern, TensorId operand, TensorId other) {
  const Value& value = pattern.value(operand);
  const std::size_t other_rank = pattern.value(other).shape.value_or(Dims{}).size();
  return value.constant && product_of(*value.shape) == 1 && value.shape->size() <= other_rank;
}

void emit_combine(Pattern& pattern, Quantized a, Quantized b, const Ending& ending, bool rounds_as_unsigned) {
  const std::string& name = pattern.node().op;
  op::Combine combine{.kind = name.ends_with("Mul") ? ElementwiseKind::multiply : ElementwiseKind::add,
                      .dst_type = pattern.type_8_bit(ending.dst.data),
                      .a = pattern.affine(a),
                      .b = pattern.affine(b),
                      .dst = pattern.affine(ending.dst)};
  if (name == "Sub") combine.b.scale = -combine.b.scale;
  if (combine.kind == ElementwiseKind::multiply) {
    require(combine.a.scale * combine.b.scale / combine.dst.scale <= 0x1p100F, "the ratio of its scales overflows");
  } else {
    require(std::max(combine.a.scale, std::abs(combine.b.scale)) / combine.dst.scale <= 0x1p16F,
            "the scales of its input and its result are too far apart");
  }
  // ONNX Runtime folds a scalar into the constant of a sum, as the formula does with `b`.
  if (is_scalar_for(pattern, a.data, b.data)) {
    std::swap(a, b);
    combine = exchanged(combine);
  }
  const DataType type = pattern.type_8_bit(a.data);
  combine.as_unsigned = rounds_as_unsigned && type == DataType::s8 && combine.dst_type == DataType::s8;
  std::vector<TensorId> inputs{a.data};
  if (is_scalar_for(pattern, b.data, a.data)) {
    const float shift = lowest_of(type) - lowest_of(pattern.type_8_bit(b.data));
    combine.b = shifted(combine.b, static_cast<std::int32_t>(shift));
    combine.scalar = byte_of(numbers_of<float>(pattern.graph(), b.data)[0] + shift);
  } else {
    inputs.push_back(pattern.stored_as(type, b.data, combine.b));
  }
  pattern.finish(pattern.compute(combine, inputs, combine.dst_type), ending);
}

/// Emits `map` on the anchor's dequantized input, with `slopes` for negative results.
void emit_scale_shift(Pattern& pattern, TensorId real, const ChannelMap& map, const std::vector<float>& slopes = {}) {
  const Quantized src = pattern.take_dequantize(real);
  const Ending ending = pattern.take_ending(pattern.node().outputs.at(0));
  const Affine from = pattern.affine(src);
  const Affine to = pattern.affine(ending.dst);
  std::vector<double> multipliers = map.gains;
  std::vector<double> addends = map.offsets;
  for (double& multiplier : multipliers) multiplier *= double{from.scale} / to.scale;
  for (double& addend : addends) addend /= to.scale;
  const op::ScaleShift scale_shift{.dst_type = pattern.type_8_bit(ending.dst.data),
                                   .axis = map.axis,
                                   .src_zero_point = from.zero_point,
                                   .dst_zero_point = to.zero_point,
                                   .multipliers = as_factors(multipliers),
                                   .addends = as_factors(addends),
                                   .slopes = as_factors({slopes.begin(), slopes.end()})};
  pattern.finish(pattern.compute(scale_shift, {src.data}, scale_shift.dst_type), ending);
}

ChannelMap take_batch_normalization(Pattern& pattern, const Node& node) {
  require(integer(node, "training_mode", 0) == 0 && node.outputs.size() == 1, "it is training");
  std::vector<std::vector<float>> lists;
  for (std::size_t input = 1; input <= 4; ++input) lists.push_back(pattern.take_constant(node.input(input)).values);
  const std::size_t channels = lists[0].size();
  require(channels > 0 && std::ranges::all_of(lists, [&](const auto& list) { return list.size() == channels; }),
          "its lists differ in length");
  ChannelMap map{.axis = 1, .gains = {}, .offsets = {}};
  for (std::size_t channel = 0; channel < channels; ++channel) {
    map.gains.push_back(lists[0][channel] / std::sqrt(double{lists[3][channel]} + attribute(node, "epsilon", 1e-5F)));
    map.offsets.push_back(lists[1][channel] - lists[2][channel] * map.gains.back());
  }
  return map;
}

}  // namespace

ChannelMap take_channel_map(Pattern& pattern, const Node& node, TensorId data) {
  if (node.op == "BatchNormalization" && node.input(0) == data) return take_batch_normalization(pattern, node);
  const bool is_first = node.input(0) == data;
  require(node.op == "Add" || node.op == "Sub" || node.op == "Mul" || (node.op == "Div" && is_first),
          "it is not linear");
  const Reals constant = pattern.take_constant(node.input(is_first ? 1 : 0));
  const std::optional<std::int64_t> axis = pattern.varying_axis(constant.shape, data);
  require(axis.has_value(), "its constant is one number");
  ChannelMap map{.axis = *axis};
  std::vector<double>& list = node.op == "Mul" || node.op == "Div" ? map.gains : map.offsets;
  list.assign(constant.values.begin(), constant.values.end());
  for (double& number : list) {
    if (node.op == "Div") number = 1 / number;
    if (node.op == "Sub" && is_first) number = -number;
  }
  if (node.op == "Sub" && !is_first) map.gains = {-1};
  return map;
}

void match_combine(Pattern& pattern) {
  require(pattern.in_floats(), "its operands are not dequantized tensors");
  const Quantized a = pattern.take_dequantize(pattern.node().input(0));
  const Quantized b = pattern.take_dequantize(pattern.node().input(1));
  emit_combine(pattern, a, b, pattern.take_ending(pattern.node().outputs.at(0)), true);
}

void match_qlinear_combine(Pattern& pattern) {
  const Node& node = pattern.node();
  emit_combine(pattern, with_inputs(node, node.input(0), 1), with_inputs(node, node.input(3), 4), pattern.own_ending(6),
               node.op.ends_with("Add"));
}

void match_scale_shift(Pattern& pattern) {
  const Node& node = pattern.node();
  const TensorId data = node.input(node.op != "BatchNormalization" && pattern.is_constant(node.input(0)) ? 1 : 0);
  require(pattern.is_dequantized(data), "'", pattern.value(data).name, "' does not come from a DequantizeLinear");
  emit_scale_shift(pattern, data, take_channel_map(pattern, node, data));
}

void match_prelu(Pattern& pattern) {
  const Node& node = pattern.node();
  const Reals slopes = pattern.take_constant(node.input(1));
  const std::optional<std::int64_t> axis = pattern.varying_axis(slopes.shape, node.input(0));
  require(axis.has_value(), "its slope is one number");
  emit_scale_shift(pattern, node.input(0), {.axis = *axis}, slopes.values);
}

void match_add_reals(Pattern& pattern) {
  const Node& node = pattern.node();
  const bool is_first = pattern.is_computed_here(node.input(0));
  const TensorId a = node.input(is_first ? 0 : 1);
  TensorId b = node.input(is_first ? 1 : 0);
  require(pattern.is_computed_here(a), "no operand is an f32 result of qkiln's");
  const Ending ending = pattern.take_ending(node.outputs.at(0));
  op::AddReals sum{.dst_type = pattern.type_8_bit(ending.dst.data), .dst = pattern.affine(ending.dst)};
  if (pattern.is_dequantized(b)) {
    const Quantized stored = pattern.take_dequantize(b);
    sum.b = pattern.affine(stored);
    b = pattern.stored_as(sum.dst_type, stored.data, *sum.b);
  }
  pattern.finish(pattern.compute(sum, {a, b}, sum.dst_type), ending);
}

}  // namespace qkiln::ort
