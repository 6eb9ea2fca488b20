#include <algorithm>
#include <cmath>

#include "match/operators.h"

namespace qkiln::ort {
namespace {

bool is_dequantize(const Node* node) { return node != nullptr && node->op == "DequantizeLinear"; }

/// Whether `real` is the result, perhaps clamped, of a node that reads dequantized inputs.
bool ends_quantized_group(const Pattern& pattern, TensorId real) {
  for (const Node* node = pattern.producer_of(real); node; node = pattern.producer_of(node->input(0))) {
    if (std::ranges::any_of(node->inputs, [&](TensorId id) { return is_dequantize(pattern.producer_of(id)); })) {
      return true;
    }
    if (!is_clamp(*node)) break;
  }
  return false;
}

/// The input of a clamp that is not a bound.
TensorId clamped_input(const Pattern& pattern) {
  const Node& node = pattern.node();
  if (node.op == "Clip") return node.input(0);
  const auto varying = std::ranges::find_if(node.inputs, [&](TensorId id) {
    const Node* producer = pattern.producer_of(id);
    return !pattern.value(is_dequantize(producer) ? producer->input(0) : id).constant;
  });
  return varying == node.inputs.end() ? node.input(0) : *varying;
}

/// Whether it is known that one element of a tensor meets a whole row of the other.
bool broadcasts_within_rows(const Value& a, const Value& b) {
  if (!a.shape || !b.shape) return false;
  for (std::size_t back = 1; back <= std::max(a.shape->size(), b.shape->size()); ++back) {
    const auto is_one = [&](const Dims& dims) { return back > dims.size() || dims[dims.size() - back] == 1; };
    if (!is_one(*a.shape) || !is_one(*b.shape)) return is_one(*a.shape) || is_one(*b.shape);
  }
  return false;
}

/// The kernels for sums and averages multiply by the ratio of two scales. A model whose ratio is beyond all reason is
/// better left alone than failed.
void check_ratio(Affine src, Affine dst) {
  const float ratio = src.scale / dst.scale;
  require(ratio >= 0x1p-16F && ratio <= 0x1p16F, "the scales of its input and its result are too far apart");
}

TensorId compute_sum(Pattern& pattern, const Quantized& a, const Quantized& b, const Quantized& dst) {
  const DataType type = pattern.type_8_bit(dst.data);
  require(pattern.type_8_bit(a.data) == type && pattern.type_8_bit(b.data) == type, "it mixes u8 and s8");
  require(!broadcasts_within_rows(pattern.value(a.data), pattern.value(b.data)),
          "it broadcasts along the last axis, which ONNX Runtime rounds in another way");
  const op::Sum sum{.a = pattern.affine(a), .b = pattern.affine(b), .dst = pattern.affine(dst)};
  check_ratio(sum.a, sum.dst);
  check_ratio(sum.b, sum.dst);
  return pattern.compute(sum, {a.data, b.data}, type);
}

TensorId compute_average(Pattern& pattern, const Quantized& src, const Quantized& dst) {
  const Node& node = pattern.node();
  const DataType type = pattern.type_8_bit(dst.data);
  require(pattern.type_8_bit(src.data) == type, "it mixes u8 and s8");
  require(integer(node, "channels_last", 0) == 0, "its input is channels last");
  if (const Dims kernel = attribute(node, "kernel_shape", Dims{}); !kernel.empty()) {
    const op::Window window = read_window(node, kernel);
    const std::optional<Dims>& shape = pattern.value(src.data).shape;
    const Dims zeros(kernel.size(), 0);
    require(shape && shape->size() == kernel.size() + 2 &&
                std::equal(kernel.begin(), kernel.end(), shape->begin() + 2) && !window.same &&
                window.padding == Padding{.begin = zeros, .end = zeros} && product_of(window.dilation) == 1,
            "its window may not be the whole image, and ONNX Runtime then sums in f32");
  }
  const op::GlobalAverage average{.src = pattern.affine(src), .dst = pattern.affine(dst)};
  check_ratio(average.src, average.dst);
  return pattern.compute(average, {src.data}, type);
}

/// A tensor whose scale and zero point are the node's inputs from `scale_input` on.
Quantized with_inputs(const Node& node, TensorId data, std::size_t scale_input) {
  return {.data = data, .scale = node.input(scale_input), .zero_point = node.input(scale_input + 1)};
}

Ending plain_ending(const Pattern& pattern, std::size_t scale_input) {
  const Quantized dst = with_inputs(pattern.node(), pattern.node().outputs.at(0), scale_input);
  return {.dst = dst, .clamp = op::Clamp::none(pattern.type_8_bit(dst.data))};
}

}  // namespace

void match_quantize(Pattern& pattern) {
  const TensorId real = pattern.node().input(0);
  if (is_dequantize(pattern.producer_of(real))) {
    match_clamp(pattern);
    return;
  }
  require(!ends_quantized_group(pattern, real), "it belongs to the node before it");
  const Quantized dst = pattern.operands_of(pattern.node());
  pattern.emit(op::Convert{.dst_type = pattern.type_8_bit(dst.data), .axis = dst.axis},
               {real, no_tensor, no_tensor, dst.scale, dst.zero_point}, {dst.data});
}

void match_dequantize(Pattern& pattern) {
  // ONNX Runtime runs a node in integers only if it also has the conversions around it.
  const TensorId real = pattern.node().outputs.at(0);
  require(pattern.value(real).consumers.empty(), "it belongs to the node after it");
  const Quantized src = pattern.operands_of(pattern.node());
  pattern.type_8_bit(src.data);
  pattern.emit(op::Convert{.dst_type = DataType::f32, .axis = src.axis},
               {src.data, src.scale, src.zero_point, no_tensor, no_tensor}, {real});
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

void match_add(Pattern& pattern) {
  require(pattern.in_floats(), "it is not a sum of dequantized tensors");
  const Quantized a = pattern.take_dequantize(pattern.node().input(0));
  const Quantized b = pattern.take_dequantize(pattern.node().input(1));
  const Ending ending = pattern.take_ending(pattern.node().outputs.at(0));
  pattern.finish(compute_sum(pattern, a, b, ending.dst), ending);
}

void match_qlinear_add(Pattern& pattern) {
  const Node& node = pattern.node();
  const Ending ending = plain_ending(pattern, 6);
  pattern.finish(
      compute_sum(pattern, with_inputs(node, node.input(0), 1), with_inputs(node, node.input(3), 4), ending.dst),
      ending);
}

void match_average_pool(Pattern& pattern) {
  const Quantized src = pattern.take_dequantize(pattern.node().input(0));
  const Ending ending = pattern.take_ending(pattern.node().outputs.at(0));
  pattern.finish(compute_average(pattern, src, ending.dst), ending);
}

void match_qlinear_average_pool(Pattern& pattern) {
  const Ending ending = plain_ending(pattern, 3);
  pattern.finish(compute_average(pattern, with_inputs(pattern.node(), pattern.node().input(0), 1), ending.dst), ending);
}

}  // namespace qkiln::ort
