#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <vector>

#include "graph/graph.h"
#include "graph/operations.h"
#include "graph/weight_store.h"
#include "qkiln/engine.h"

namespace qkiln::ort {

struct Constant {
  DataType type;
  Dims dims;
  std::vector<std::byte> bytes;
};

/// A partition, with its weights packed. It no longer needs the graph, and serves every input size and every caller.
struct Program {
  struct Input {
    TensorId id;
    DataType type;
    std::size_t index;  ///< Among the inputs of a call, where constants may lie between them.
  };

  struct Output {
    TensorId id;
    std::size_t index;                      ///< Among the outputs of a call.
    std::optional<std::size_t> producer{};  ///< Among the operations.
    std::size_t operations_before = 0;      ///< Up to the last that makes or reads it.
  };

  Engine engine;
  std::vector<Input> inputs{};
  std::map<TensorId, std::size_t> size_inputs{};  ///< The index of each, likewise.
  std::vector<Output> outputs{};                  ///< In the order in which they are ready.
  std::vector<Operation> operations{};            ///< In the order in which they run.
  std::map<TensorId, Constant> constants{};
  std::map<TensorId, Dims> constant_sizes{};
  std::size_t packed_bytes = 0;                     ///< Of the weights.
  std::map<TensorId, std::size_t> assumed_ranks{};  ///< Which every plan must check.
};

/// The executor, which may be null, packs the weights.
[[nodiscard]] Program make_program(Graph& graph, std::vector<Operation> operations, const std::vector<TensorId>& inputs,
                                   std::vector<TensorId> outputs, WeightStore& store, Executor* executor);

}  // namespace qkiln::ort
