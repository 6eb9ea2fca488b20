#include <algorithm>

#include "match/operators.h"

namespace qkiln::ort {
namespace {

/// Whether `real` is the result, perhaps clamped, of a node that reads dequantized inputs and is left.
bool ends_quantized_group(const Pattern& pattern, TensorId real) {
  for (const Node* node = pattern.producer_of(real); node && !node->is_taken;
       node = pattern.producer_of(node->input(0))) {
    if (std::ranges::any_of(node->inputs, [&](TensorId id) { return pattern.is_dequantized(id); })) return true;
    if (!is_clamp(*node)) break;
  }
  return false;
}

/// The input of a clamp that is not a bound.
TensorId clamped_input(const Pattern& pattern) {
  const Node& node = pattern.node();
  if (node.op == "Clip") return node.input(0);
  const auto varying = std::ranges::find_if(node.inputs, [&](TensorId id) { return !pattern.is_constant(id); });
  return varying == node.inputs.end() ? node.input(0) : *varying;
}

}  // namespace

void match_quantize(Pattern& pattern) {
  const TensorId real = pattern.node().input(0);
  if (pattern.is_dequantized(real)) {
    match_clamp(pattern);
    return;
  }
  require(!ends_quantized_group(pattern, real), "it belongs to the node before it, which is left");
  const Quantized dst = pattern.operands_of(pattern.node());
  pattern.check_scales(dst.scale);
  pattern.emit(op::Convert{.dst_type = pattern.type_8_bit(dst.data), .axis = dst.axis},
               {real, no_tensor, no_tensor, dst.scale, dst.zero_point}, {dst.data});
}

void match_dequantize(Pattern& pattern) {
  const Quantized src = pattern.operands_of(pattern.node());
  pattern.type_8_bit(src.data);
  pattern.check_scales(src.scale);
  pattern.emit(op::Convert{.dst_type = DataType::f32, .axis = src.axis},
               {src.data, src.scale, src.zero_point, no_tensor, no_tensor}, pattern.node().outputs);
}

void match_clamp(Pattern& pattern) {
  const Node& node = pattern.node();
  const TensorId data = is_clamp(node) ? clamped_input(pattern) : node.input(0);
  if (pattern.value(data).type == DataType::f32) {
    const Quantized src = pattern.take_dequantize(data);
    const Ending ending = pattern.take_ending_from_anchor(data);
    pattern.finish(pattern.requantize(src, ending.dst), ending);
    return;
  }
  const DataType type = pattern.type_8_bit(data);
  op::Clamp clamp = op::Clamp::none(type);
  pattern.take_clamp(node, data, Affine{}, type, clamp);
  pattern.emit(clamp, {data}, node.outputs);
}

}  // namespace qkiln::ort
