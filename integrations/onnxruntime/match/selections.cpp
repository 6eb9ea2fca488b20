#include <algorithm>
#include <cmath>
#include <numeric>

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

Padding read_pads(const Pattern& pattern) {
  const Dims pads = pattern.indices(1, "pads");
  require(!pads.empty() && pads.size() % 2 == 0 && all_in_range(pads, 0), "its pads are missing, negative or huge");
  const auto middle = pads.begin() + (std::ssize(pads) / 2);
  if (pattern.node().input(3) == no_tensor) return {.begin = {pads.begin(), middle}, .end = {middle, pads.end()}};

  const Dims axes = pattern.indices(3, "axes");
  const std::optional<Dims>& shape = pattern.value(pattern.node().input(0)).shape;
  require(shape && 2 * axes.size() == pads.size(), "its axes do not fit its pads, or its input's rank is unknown");
  const auto rank = std::ssize(*shape);
  Padding padding{.begin = Dims(rank, 0), .end = Dims(rank, 0)};
  for (std::size_t i = 0; i < axes.size(); ++i) {
    require(axes[i] >= -rank && axes[i] < rank, "one of its axes is out of range");
    padding.begin[(axes[i] + rank) % rank] = pads[i];
    padding.end[(axes[i] + rank) % rank] = pads[i + axes.size()];
  }
  return padding;
}

float read_pad_value(Pattern& pattern) {
  const TensorId id = pattern.node().input(2);
  if (id == no_tensor) return attribute(pattern.node(), "value", 0.0F);
  require(pattern.is_constant(id), "the value that it pads with is not constant");
  const std::vector<float> numbers = pattern.take_constant(id).values;
  require(numbers.size() == 1 && !std::isnan(numbers[0]), "the value that it pads with is not one number");
  return numbers[0];
}

}  // namespace

void match_selection(Pattern& pattern, Operation::Kind kind, const std::vector<TensorId>& outputs) {
  const TensorId input = pattern.node().input(0);
  // ONNX Runtime puts a Reshape behind the Gemm that it makes of a MatMul, and that result may be needed in f32.
  const bool only_views = std::holds_alternative<op::Reshape>(kind) || std::holds_alternative<op::Transpose>(kind);
  if (!pattern.in_floats() || (only_views && pattern.is_computed_here(input))) {
    if (!pattern.in_floats()) pattern.type_8_bit(input);
    pattern.emit(std::move(kind), {input}, outputs);
    return;
  }
  const Quantized src = pattern.take_dequantize(input);
  std::vector<TensorId> selected(outputs.size());
  std::ranges::generate(selected, [&] { return pattern.temporary(pattern.type_8_bit(src.data)); });
  pattern.emit(std::move(kind), {src.data}, selected);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Ending ending = pattern.take_ending(outputs[i]);
    pattern.finish(
        pattern.requantize({.data = selected[i], .scale = src.scale, .zero_point = src.zero_point}, ending.dst),
        ending);
  }
}

void match_max_pool(Pattern& pattern) {
  const Node& node = pattern.node();
  require(node.outputs.size() == 1 || node.outputs[1] == no_tensor, "it also gives indices");
  match_selection(pattern, op::MaxPool{read_pool_window(node)}, {node.outputs[0]});
}

void match_slice(Pattern& pattern) {
  op::Slice slice{.starts = pattern.indices(1, "starts"),
                  .ends = pattern.indices(2, "ends"),
                  .axes = pattern.indices(3, "axes"),
                  .steps = pattern.indices(4, "steps")};
  const std::size_t count = slice.starts.size();
  if (slice.axes.empty()) {
    slice.axes.resize(count);
    std::iota(slice.axes.begin(), slice.axes.end(), 0);
  }
  if (slice.steps.empty()) slice.steps.assign(count, 1);
  require(slice.ends.size() == count && slice.axes.size() == count && slice.steps.size() == count &&
              std::ranges::count(slice.steps, 0) == 0,
          "its lists differ in length, or a step is 0");
  match_selection(pattern, slice, pattern.node().outputs);
}

void match_gather(Pattern& pattern) {
  const Node& node = pattern.node();
  const Dims indices = pattern.indices(1, "indices");
  require(pattern.value(node.input(1)).shape == Dims{}, "its indices are not a scalar");
  match_selection(pattern, op::Pick{.axis = integer(node, "axis", 0), .index = indices.at(0)}, node.outputs);
}

void match_expand(Pattern& pattern) {
  const Node& node = pattern.node();
  const op::Expand expand{pattern.indices(1, "shape")};
  require(all_in_range(expand.shape, 0), "its shape is negative or huge");
  if (!pattern.in_floats()) {
    match_selection(pattern, expand, node.outputs);
    return;
  }
  // Requantizing comes first, while the elements are few.
  const Quantized src = pattern.take_dequantize(node.input(0));
  const Ending ending = pattern.take_ending(node.outputs.at(0));
  pattern.finish(pattern.compute(expand, {pattern.requantize(src, ending.dst)}, pattern.type_8_bit(ending.dst.data)),
                 ending);
}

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

void match_pad(Pattern& pattern) {
  using enum op::Pad::Mode;
  const Node& node = pattern.node();
  const op::Pad pad{.padding = read_pads(pattern),
                    .mode = choice<op::Pad::Mode>(
                        node, "mode", {{"constant", constant}, {"reflect", reflect}, {"edge", edge}, {"wrap", wrap}})};
  if (pad.mode != constant) {
    match_selection(pattern, pad, node.outputs);
    return;
  }
  const auto pad_with = [&](float stored) {
    return op::Pad{.padding = pad.padding, .value = static_cast<int>(stored)};
  };
  if (!pattern.in_floats()) {
    pattern.type_8_bit(node.input(0));
    pattern.emit(pad_with(read_pad_value(pattern)), {node.input(0)}, node.outputs);
    return;
  }
  const Quantized src = pattern.take_dequantize(node.input(0));
  const Ending ending = pattern.take_ending(node.outputs.at(0));
  const DataType type = pattern.type_8_bit(ending.dst.data);
  const float stored = quantize(read_pad_value(pattern), pattern.affine(ending.dst), type);
  pattern.finish(pattern.compute(pad_with(stored), {pattern.requantize(src, ending.dst)}, type), ending);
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
  match_selection(pattern, op::Split{.axis = integer(node, "axis", 0), .sizes = pattern.indices(1, "split")},
                  node.outputs);
}

void match_transpose(Pattern& pattern) {
  using Rule = op::Transpose::Rule;
  const Dims order = attribute(pattern.node(), "perm", Dims{});
  match_selection(pattern, op::Transpose{order.empty() ? Rule::reverse : Rule::given, order}, pattern.node().outputs);
}

void match_reshape(Pattern& pattern) {
  using Rule = op::Reshape::Rule;
  const Node& node = pattern.node();
  op::Reshape reshape;
  if (node.op == "Reshape") {
    reshape = {.rule = integer(node, "allowzero", 0) != 0 ? Rule::reshape_allowing_zero : Rule::reshape,
               .argument = pattern.indices(1, "shape")};
  } else if (node.op == "Flatten") {
    reshape = {.rule = Rule::flatten, .argument = {integer(node, "axis", 1)}};
  } else {
    reshape = {.rule = node.op == "Squeeze" ? Rule::squeeze : Rule::unsqueeze, .argument = pattern.indices(1, "axes")};
  }
  match_selection(pattern, reshape, node.outputs);
}

}  // namespace qkiln::ort
