#include <algorithm>

#include "match/operators.h"

namespace qkiln::ort {
namespace {

op::Concat describe_concat(const Pattern& pattern, const std::vector<TensorId>& parts) {
  op::Concat concat{.axis = integer(pattern.node(), "axis", 1)};
  for (const TensorId id : parts) {
    const std::optional<Dims>& shape = pattern.value(id).shape;
    const bool joins_channels =
        shape && shape->size() > 2 && (concat.axis == 1 || concat.axis + std::ssize(*shape) == 1);
    if (!joins_channels || (*shape)[1] < 0) return {.axis = concat.axis};
    concat.channels.push_back((*shape)[1]);
  }
  return concat;
}

void emit_concat(Pattern& pattern, const std::vector<Quantized>& parts, const Ending& ending) {
  std::vector<TensorId> stored;
  std::vector<TensorId> requantized;
  for (const Quantized& part : parts) {
    stored.push_back(part.data);
    requantized.push_back(pattern.requantize(part, ending.dst));
  }
  pattern.finish(pattern.compute(describe_concat(pattern, stored), requantized, pattern.type_8_bit(ending.dst.data)),
                 ending);
}

}  // namespace

void match_selection(Pattern& pattern, Operation::Kind kind, const std::vector<TensorId>& outputs,
                     const std::vector<TensorId>& sizes) {
  const TensorId input = pattern.node().input(0);
  const auto select = [&](TensorId from, const std::vector<TensorId>& to) {
    std::vector inputs{from};
    inputs.insert(inputs.end(), sizes.begin(), sizes.end());
    pattern.emit(std::move(kind), inputs, to);
  };
  // ONNX Runtime puts a Reshape behind the Gemm that it makes of a MatMul, and that result may be needed in f32.
  const bool only_views = std::holds_alternative<op::Reshape>(kind) || std::holds_alternative<op::Transpose>(kind);
  if (!pattern.in_floats() || (only_views && pattern.is_computed_here(input))) {
    if (!pattern.in_floats()) pattern.type_8_bit(input);
    select(input, outputs);
    return;
  }
  const Quantized src = pattern.take_dequantize(input);
  std::vector<TensorId> selected(outputs.size());
  std::ranges::generate(selected, [&] { return pattern.temporary(pattern.type_8_bit(src.data)); });
  select(src.data, selected);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Ending ending = pattern.take_ending(outputs[i]);
    pattern.finish(
        pattern.requantize({.data = selected[i], .scale = src.scale, .zero_point = src.zero_point}, ending.dst),
        ending);
  }
}

void match_late_selection(Pattern& pattern, Operation::Kind kind, const std::vector<TensorId>& sizes) {
  const Node& node = pattern.node();
  if (!pattern.in_floats()) {
    match_selection(pattern, std::move(kind), node.outputs, sizes);
    return;
  }
  const Quantized src = pattern.take_dequantize(node.input(0));
  const Ending ending = pattern.take_ending(node.outputs.at(0));
  std::vector inputs{pattern.requantize(src, ending.dst)};
  inputs.insert(inputs.end(), sizes.begin(), sizes.end());
  pattern.finish(pattern.compute(std::move(kind), inputs, pattern.type_8_bit(ending.dst.data)), ending);
}

void match_max_pool(Pattern& pattern) {
  const Node& node = pattern.node();
  require(node.outputs.size() == 1 || node.outputs[1] == no_tensor, "it also gives indices");
  match_selection(pattern, op::MaxPool{read_pool_window(node)}, {node.outputs[0]});
}

std::vector<TensorId> slice_sizes(Pattern& pattern) {
  using enum op::Slice::Input;
  return {pattern.sizes(starts, "starts"), pattern.sizes(ends, "ends"), pattern.sizes(axes, "axes"),
          pattern.sizes(steps, "steps")};
}

void match_slice(Pattern& pattern) {
  match_selection(pattern, op::Slice{}, pattern.node().outputs, slice_sizes(pattern));
}

void match_gather(Pattern& pattern) {
  const Node& node = pattern.node();
  const Dims indices = pattern.indices(1, "indices");
  require(pattern.value(node.input(1)).shape == Dims{}, "its indices are not a scalar");
  match_selection(pattern, op::Pick{.axis = integer(node, "axis", 0), .index = indices.at(0)}, node.outputs);
}

/// Requantizing comes first, while the elements are few.
void match_expand(Pattern& pattern) { match_late_selection(pattern, op::Expand{}, {pattern.sizes(1, "shape")}); }

void match_move_blocks(Pattern& pattern) {
  using enum op::MoveBlocks::Rule;
  const Node& node = pattern.node();
  op::MoveBlocks move{.size = integer(node, "blocksize", 0)};
  require(all_in_range({move.size}, 1), "its blocksize is out of range");
  move.rule = node.op == "SpaceToDepth"
                  ? choice<op::MoveBlocks::Rule>(node, "mode", {{"DCR", to_depth}})
                  : choice<op::MoveBlocks::Rule>(node, "mode",
                                                 {{"DCR", to_space_depth_first}, {"CRD", to_space_channels_first}});
  match_selection(pattern, move, node.outputs);
}

void match_concat(Pattern& pattern) {
  const Node& node = pattern.node();
  if (!pattern.in_floats()) {
    pattern.type_8_bit(node.outputs.at(0));
    pattern.emit(describe_concat(pattern, node.inputs), node.inputs, node.outputs);
    return;
  }
  std::vector<Quantized> parts(node.inputs.size());
  std::ranges::transform(node.inputs, parts.begin(), [&](TensorId id) { return pattern.take_dequantize(id); });
  emit_concat(pattern, parts, pattern.take_ending(node.outputs.at(0)));
}

void match_qlinear_concat(Pattern& pattern) {
  const Node& node = pattern.node();
  const Quantized dst{.data = node.outputs.at(0), .scale = node.input(0), .zero_point = node.input(1)};
  std::vector<Quantized> parts;
  for (std::size_t i = 2; i < node.inputs.size(); i += 3) {
    parts.push_back({.data = node.input(i), .scale = node.input(i + 1), .zero_point = node.input(i + 2)});
  }
  require(!parts.empty(), "it has nothing to join");
  emit_concat(pattern, parts, {.dst = dst, .clamp = op::Clamp::none(pattern.type_8_bit(dst.data))});
}

void match_split(Pattern& pattern) {
  const Node& node = pattern.node();
  require(std::ranges::count(node.outputs, no_tensor) == 0, "one of its outputs is left out");
  match_selection(pattern, op::Split{.axis = integer(node, "axis", 0)}, node.outputs, {pattern.sizes(1, "split")});
}

void match_transpose(Pattern& pattern) {
  using Rule = op::Transpose::Rule;
  const Dims order = attribute(pattern.node(), "perm", Dims{});
  match_selection(pattern, op::Transpose{order.empty() ? Rule::reverse : Rule::given, order}, pattern.node().outputs);
}

void match_reshape(Pattern& pattern) {
  using Rule = op::Reshape::Rule;
  const Node& node = pattern.node();
  const auto match_with = [&](Rule rule, TensorId argument) {
    match_selection(pattern, op::Reshape{rule}, node.outputs, {argument});
  };
  if (node.op == "Reshape") {
    match_with(integer(node, "allowzero", 0) != 0 ? Rule::reshape_allowing_zero : Rule::reshape,
               pattern.sizes(1, "shape"));
  } else if (node.op == "Flatten") {
    match_with(Rule::flatten, pattern.constant_sizes({integer(node, "axis", 1)}));
  } else {
    match_with(node.op == "Squeeze" ? Rule::squeeze : Rule::unsqueeze, pattern.sizes(1, "axes"));
  }
}

}  // namespace qkiln::ort
