#include <cmath>

#include "match/operators.h"

namespace qkiln::ort {
namespace {

constexpr int softmax_along_one_axis_since = 13;

void emit_normalize(Pattern& pattern, op::Normalize normalize, const Quantized& src,
                    const std::optional<Ending>& ending) {
  normalize.src = pattern.affine(src);
  require(normalize.src.scale <= 0x1p64F, "its scale is huge");
  if (!ending) {
    normalize.dst_type = DataType::f32;
    pattern.emit(std::move(normalize), {src.data}, {pattern.node().outputs.at(0)});
    return;
  }
  normalize.dst_type = pattern.type_8_bit(ending->dst.data);
  normalize.dst = pattern.affine(ending->dst);
  pattern.finish(pattern.compute(normalize, {src.data}, normalize.dst_type), *ending);
}

void normalize_in_floats(Pattern& pattern, const op::Normalize& normalize) {
  const Quantized src = pattern.take_dequantize(pattern.node().input(0));
  emit_normalize(pattern, normalize, src,
                 pattern.attempt([&] { return pattern.take_ending(pattern.node().outputs.at(0)); }));
}

op::Normalize describe_softmax(const Node& node, std::int64_t version) {
  const bool is_old = version < softmax_along_one_axis_since;
  return {.axis = integer(node, "axis", is_old && node.op == "Softmax" ? 1 : -1), .takes_later_axes = is_old};
}

op::Normalize describe_layer_norm(const Node& node, std::int64_t axis) {
  const float epsilon = attribute(node, "epsilon", 1e-5F);
  require(std::isfinite(epsilon) && epsilon >= 0, "its epsilon is negative or not finite");
  return {.kind = NormalizationKind::layer_norm, .axis = axis, .takes_later_axes = true, .epsilon = epsilon};
}

/// One number, or one for each element of the axes that are normalized.
std::vector<float> take_list(Pattern& pattern, std::size_t input, std::int64_t axis) {
  if (pattern.node().input(input) == no_tensor) return {};
  const Reals list = pattern.take_constant(pattern.node().input(input));
  const std::optional<Dims>& shape = pattern.value(pattern.node().input(0)).shape;
  const auto rank = std::ssize(shape.value_or(Dims{}));
  const std::int64_t axes = axis < 0 ? -axis : rank - axis;
  const bool has_axes = axes > 0 && axes <= std::ssize(list.shape) &&
                        product_of(std::span(list.shape).last(axes)) == std::ssize(list.values);
  require(list.values.size() == 1 ||
              (has_axes &&
               (axes == 1 || (axes <= rank && std::equal(shape->end() - axes, shape->end(), list.shape.end() - axes)))),
          "its scale or bias does not have the shape of the axes that it normalizes");
  return as_factors({list.values.begin(), list.values.end()});
}

}  // namespace

void match_softmax(Pattern& pattern) {
  normalize_in_floats(pattern, describe_softmax(pattern.node(), pattern.node().version));
}

void match_qlinear_softmax(Pattern& pattern) {
  const Node& node = pattern.node();
  emit_normalize(pattern, describe_softmax(node, integer(node, "opset", softmax_along_one_axis_since)),
                 with_inputs(node, node.input(0), 1), pattern.own_ending(3));
}

void match_layer_normalization(Pattern& pattern) {
  const Node& node = pattern.node();
  require(std::ranges::count(node.outputs, no_tensor) + 1 == std::ssize(node.outputs), "it also gives its statistics");
  require(pattern.is_dequantized(node.input(0)), "its input does not come from a DequantizeLinear");
  op::Normalize normalize = describe_layer_norm(node, integer(node, "axis", -1));
  normalize.gains = take_list(pattern, 1, normalize.axis);
  normalize.biases = take_list(pattern, 2, normalize.axis);
  normalize_in_floats(pattern, normalize);
}

/// Without gains and biases it is a layer normalization of the spatial axes. PyTorch exports GroupNorm so, between two
/// Reshapes.
void match_instance_normalization(Pattern& pattern) {
  const Node& node = pattern.node();
  const auto is_all = [&](std::size_t input, float number) {
    const std::vector<float> list = pattern.take_constant(node.input(input)).values;
    return std::ranges::count(list, number) == std::ssize(list);
  };
  require(is_all(1, 1) && is_all(2, 0), "its gains are not all 1, or its biases not all 0");
  normalize_in_floats(pattern, describe_layer_norm(node, 2));
}

}  // namespace qkiln::ort
