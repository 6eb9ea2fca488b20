// The arithmetic on shapes that exporters write where a model's batch or image size may vary:
//
//     x ──> Shape ──> Gather ──> Unsqueeze ──> Concat ──┐
//     └─────────────────────────────────────────────> Reshape
//
// Left to ONNX Runtime, it would end the partition at each `x`, and have all of `x` converted only for its shape.

#include <algorithm>
#include <array>

#include "match/operators.h"

namespace qkiln::ort {
namespace {

using op::SizeRule;

struct Form {
  std::string_view op;
  SizeRule rule;
  bool has_one_operand = false;  ///< Its other inputs only say how to take or shape that.
};

/// A scalar is held as a list of one. An operator that only changes the axes is then a join of a single list.
constexpr auto forms = std::to_array<Form>({
    {"Add", SizeRule::add},
    {"Concat", SizeRule::join},
    {"Div", SizeRule::divide},
    {"Gather", SizeRule::gather},
    {"Mul", SizeRule::multiply},
    {"Reshape", SizeRule::join, true},
    {"Slice", SizeRule::slice, true},
    {"Squeeze", SizeRule::join, true},
    {"Sub", SizeRule::subtract},
    {"Unsqueeze", SizeRule::join, true},
});

bool has_at_most_one_axis(const Value& value) { return value.shape && value.shape->size() <= 1; }

/// Other integers may change with each run, and would each need a plan.
bool is_known_to_plans(const Pattern& pattern, TensorId id) {
  const Value& value = pattern.value(id);
  const Node* const producer = pattern.producer_of(id);
  if (!value.is_int64 || !has_at_most_one_axis(value)) return false;
  return value.indices || (producer != nullptr ? producer->is_taken : pattern.graph().is_partition);
}

}  // namespace

void mark_what_follows_shapes(Graph& graph) {
  const auto follows_shapes = [&](TensorId id) {
    if (id == no_tensor) return true;
    const Value& value = graph.values[id];
    return value.follows_shapes || value.constant || value.indices;
  };
  for (const Node& node : graph.nodes) {
    if (node.op != "Shape" && (!node.captures.empty() || !std::ranges::all_of(node.inputs, follows_shapes))) continue;
    for (const TensorId id : node.outputs) {
      if (id != no_tensor) graph.values[id].follows_shapes = true;
    }
  }
}

void match_shape(Pattern& pattern) {
  const Node& node = pattern.node();
  TensorId data = node.input(0);
  if (pattern.is_dequantized(data)) data = pattern.take_dequantize(data).data;
  if (!pattern.is_computed_here(data)) pattern.type_8_bit(data);
  pattern.emit(op::Shape{.start = integer(node, "start", 0), .end = integer(node, "end", INT64_MAX)}, {data},
               node.outputs);
}

void match_sizes(Pattern& pattern) {
  const Node& node = pattern.node();
  const auto* const form = std::ranges::find(forms, node.op, &Form::op);
  const Value& result = pattern.value(node.outputs.at(0));
  require(form != forms.end() && has_at_most_one_axis(result),
          "qkiln has no such operator for 64-bit integers, or none for that many axes");
  for (const TensorId id : node.inputs) {
    require(id == no_tensor || is_known_to_plans(pattern, id), "its integers are not sizes that qkiln has computed");
  }
  std::vector<TensorId> operands = node.inputs;
  if (form->has_one_operand) operands.resize(1);
  if (form->rule == SizeRule::slice) std::ranges::copy(slice_sizes(pattern), std::back_inserter(operands));
  pattern.emit(op::Sizes{.rule = form->rule, .gives_scalar = result.shape->empty()}, operands, node.outputs);
}

}  // namespace qkiln::ort
