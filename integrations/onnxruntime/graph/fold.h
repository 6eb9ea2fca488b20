#pragma once

#include <vector>

#include "graph/graph.h"
#include "graph/operations.h"

namespace qkiln::ort {

/// Drops the operations that change nothing or that nothing reads, and merges into convolutions the padding before them
/// and the clamps and requantizations after them. Tensors in between become unsigned, as new values of the graph. No
/// result changes. An entry of `outputs` may become another tensor of equal contents.
void fold(Graph& graph, std::vector<Operation>& operations, std::vector<TensorId>& outputs, const Engine& engine);

}  // namespace qkiln::ort
