#include "graph/program.h"

#include <algorithm>
#include <utility>

#include "graph/fold.h"

namespace qkiln::ort {
namespace {

/// What the model declares of the source's shape, with typical sizes for those that vary. It affects only speed.
InputHint hint_for(const op::Convolve& convolve, const std::optional<Dims>& shape) {
  constexpr std::int64_t typical_side = 28;
  constexpr std::int64_t most_side = 4096;
  const std::size_t rank = convolve.weights_desc.kernel.size();
  if (!shape || (convolve.window ? shape->size() != rank + 2 : shape->empty())) return {};
  const auto size_of_axis = [&](std::size_t axis) {
    const std::int64_t size = (*shape)[axis];
    return size > 0 ? std::min(size, most_side) : axis == 0 ? 1 : typical_side;
  };
  InputHint hint{.input = Dims(rank, 1)};
  if (convolve.window) {
    hint.batch = size_of_axis(0);
    for (std::size_t axis = 0; axis < rank; ++axis) hint.input[axis] = size_of_axis(axis + 2);
  } else {
    for (std::size_t axis = 0; axis + 1 < shape->size(); ++axis) {
      hint.input[0] = std::min(hint.input[0] * size_of_axis(axis), most_side);
    }
  }
  return hint;
}

void pack_constant_weights(const Graph& graph, Operation& operation, const Engine& engine) {
  auto* convolve = std::get_if<op::Convolve>(&operation.kind);
  if (convolve == nullptr) return;
  TensorId& weights = operation.inputs[op::Convolve::weights];
  TensorId& zero_points = operation.inputs[op::Convolve::weight_zero_points];
  if (!graph.values[weights].constant || (zero_points != no_tensor && !graph.values[zero_points].constant)) return;

  WeightsDesc desc = convolve->weights_desc;
  desc.zero_points = numbers_of<std::int32_t>(graph, zero_points);
  convolve->packed.emplace(desc, *graph.values[weights].constant,
                           hint_for(*convolve, graph.values[operation.inputs[op::Convolve::src]].shape), engine);
  weights = no_tensor;
  zero_points = no_tensor;
}

void keep_if_constant(const Graph& graph, TensorId id, Program& program) {
  if (id == no_tensor || !graph.values[id].constant || program.constants.contains(id)) return;
  const Value& value = graph.values[id];
  const auto* bytes = static_cast<const std::byte*>(value.constant->data);
  program.constants.emplace(
      id, Constant{.type = *value.type, .dims = *value.shape, .bytes = {bytes, bytes + value.constant->bytes}});
}

}  // namespace

Program make_program(const Graph& graph, std::vector<Operation> operations, const std::vector<TensorId>& inputs,
                     std::vector<TensorId> outputs, const Engine& engine) {
  fold(graph, operations, outputs);
  Program program{.engine = engine, .outputs = std::move(outputs), .operations = std::move(operations)};
  for (const TensorId id : inputs) program.inputs.push_back({.id = id, .type = graph.values[id].type.value()});
  for (Operation& operation : program.operations) {
    pack_constant_weights(graph, operation, engine);
    for (const TensorId id : operation.inputs) keep_if_constant(graph, id, program);
  }
  for (const TensorId id : program.outputs) keep_if_constant(graph, id, program);
  return program;
}

}  // namespace qkiln::ort
