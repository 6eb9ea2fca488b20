#include "graph/program.h"

#include <algorithm>
#include <utility>

#include "graph/fold.h"

namespace qkiln::ort {
namespace {

/// Notes their packed size under their tensor, which several operations may share.
void pack_constant_weights(const Graph& graph, Operation& operation, WeightStore& store, Executor* executor,
                           std::map<TensorId, std::size_t>& sizes) {
  auto* convolve = std::get_if<op::Convolve>(&operation.kind);
  if (convolve == nullptr || convolve->is_batched) return;
  TensorId& weights = operation.inputs[op::Convolve::weights];
  TensorId& zero_points = operation.inputs[op::Convolve::weight_zero_points];
  if (!graph.values[weights].constant || (zero_points != no_tensor && !graph.values[zero_points].constant)) return;

  convolve->packed =
      store.packed(*convolve, graph.values[weights], numbers_of<std::int32_t>(graph, zero_points), executor);
  sizes[weights] = convolve->packed->size_bytes();
  weights = no_tensor;
  zero_points = no_tensor;
}

void keep_if_constant(const Graph& graph, TensorId id, Program& program) {
  if (id == no_tensor) return;
  const Value& value = graph.values[id];
  if (value.indices) program.constant_sizes.emplace(id, *value.indices);
  if (!value.constant || program.constants.contains(id)) return;
  const auto* bytes = static_cast<const std::byte*>(value.constant->data);
  program.constants.emplace(
      id, Constant{.type = *value.type, .dims = *value.shape, .bytes = {bytes, bytes + value.constant->bytes}});
}

std::vector<Program::Output> in_order_of_readiness(const std::vector<TensorId>& ids,
                                                   const std::vector<Operation>& operations) {
  std::vector<Program::Output> outputs(ids.size());
  for (std::size_t index = 0; index < ids.size(); ++index) {
    Program::Output& output = outputs[index] = {.id = ids[index], .index = index};
    for (std::size_t number = 0; number < operations.size(); ++number) {
      const bool makes_it = std::ranges::count(operations[number].outputs, output.id) > 0;
      if (makes_it) output.producer = number;
      if (makes_it || std::ranges::count(operations[number].inputs, output.id) > 0)
        output.operations_before = number + 1;
    }
  }
  std::ranges::sort(outputs, {},
                    [](const Program::Output& each) { return std::pair(each.operations_before, each.index); });
  return outputs;
}

}  // namespace

Program make_program(Graph& graph, std::vector<Operation> operations, const std::vector<TensorId>& inputs,
                     std::vector<TensorId> outputs, WeightStore& store, Executor* executor) {
  fold(graph, operations, outputs, store.engine());
  Program program{.engine = store.engine(),
                  .outputs = in_order_of_readiness(outputs, operations),
                  .operations = std::move(operations)};
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const Value& value = graph.values[inputs[index]];
    if (value.constant || value.indices) continue;
    if (value.is_int64) {
      program.size_inputs.emplace(inputs[index], index);
    } else {
      program.inputs.push_back({.id = inputs[index], .type = value.type.value(), .index = index});
    }
  }
  std::map<TensorId, std::size_t> packed_sizes;
  for (Operation& operation : program.operations) {
    pack_constant_weights(graph, operation, store, executor, packed_sizes);
    for (const TensorId id : operation.inputs) keep_if_constant(graph, id, program);
    const std::optional<Dims>& declared = graph.values[operation.outputs[0]].shape;
    if (graph.relies_on_ranks && declared) program.assumed_ranks[operation.outputs[0]] = declared->size();
  }
  for (const auto& [id, bytes] : packed_sizes) program.packed_bytes += bytes;
  for (const TensorId id : outputs) keep_if_constant(graph, id, program);
  return program;
}

}  // namespace qkiln::ort
