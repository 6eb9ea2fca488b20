#include "graph/program.h"

#include <utility>

#include "graph/fold.h"

namespace qkiln::ort {
namespace {

void pack_constant_weights(const Graph& graph, Operation& operation, const Engine& engine) {
  auto* convolve = std::get_if<op::Convolve>(&operation.kind);
  if (convolve == nullptr) return;
  TensorId& weights = operation.inputs[op::Convolve::weights];
  TensorId& zero_points = operation.inputs[op::Convolve::weight_zero_points];
  if (!graph.values[weights].constant || (zero_points != no_tensor && !graph.values[zero_points].constant)) return;

  convolve->packed = convolve->pack(*graph.values[weights].constant, numbers_of<std::int32_t>(graph, zero_points),
                                    convolve->hint, engine);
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
  fold(graph, operations, outputs, engine);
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
