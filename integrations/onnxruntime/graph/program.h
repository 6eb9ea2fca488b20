#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "graph/graph.h"
#include "graph/operations.h"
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
  };

  Engine engine;
  std::vector<Input> inputs{};
  std::vector<TensorId> outputs{};
  std::vector<Operation> operations{};  ///< In the order in which they run.
  std::map<TensorId, Constant> constants{};
};

[[nodiscard]] Program make_program(const Graph& graph, std::vector<Operation> operations,
                                   const std::vector<TensorId>& inputs, std::vector<TensorId> outputs,
                                   const Engine& engine);

}  // namespace qkiln::ort
