#include <cmath>

#include "match/operators.h"

namespace qkiln::ort {
namespace {

TensorId read_pads(Pattern& pattern) {
  const TensorId id = pattern.sizes(1, "pads");
  const std::optional<Dims>& pads = pattern.value(id).indices;
  require(!pads || (!pads->empty() && pads->size() % 2 == 0 && all_in_range(*pads, 0)),
          "its pads are missing, negative or huge");
  if (pattern.node().input(3) == no_tensor) return id;

  require(pads.has_value(), "it has both computed pads and axes");
  const Dims axes = pattern.indices(3, "axes");
  require(2 * axes.size() == pads->size(), "its axes do not fit its pads");
  Dims all = on_all_axes<std::int64_t>(pattern, axes, std::span(*pads).first(axes.size()), 0);
  const Dims ends = on_all_axes<std::int64_t>(pattern, axes, std::span(*pads).last(axes.size()), 0);
  all.insert(all.end(), ends.begin(), ends.end());
  return pattern.constant_sizes(all);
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

void match_pad(Pattern& pattern) {
  using enum op::Pad::Mode;
  const Node& node = pattern.node();
  const TensorId pads = read_pads(pattern);
  const auto mode = choice<op::Pad::Mode>(
      node, "mode", {{"constant", constant}, {"reflect", reflect}, {"edge", edge}, {"wrap", wrap}});
  if (mode != constant) {
    match_selection(pattern, op::Pad{.mode = mode}, node.outputs, {pads});
    return;
  }
  const auto pad_with = [](float stored) { return op::Pad{.value = static_cast<int>(stored)}; };
  if (!pattern.in_floats()) {
    pattern.type_8_bit(node.input(0));
    pattern.emit(pad_with(read_pad_value(pattern)), {node.input(0), pads}, node.outputs);
    return;
  }
  const Quantized src = pattern.take_dequantize(node.input(0));
  const Ending ending = pattern.take_ending(node.outputs.at(0));
  const DataType type = pattern.type_8_bit(ending.dst.data);
  const float stored = quantize(read_pad_value(pattern), pattern.affine(ending.dst), type);
  pattern.finish(pattern.compute(pad_with(stored), {pattern.requantize(src, ending.dst), pads}, type), ending);
}

}  // namespace qkiln::ort
