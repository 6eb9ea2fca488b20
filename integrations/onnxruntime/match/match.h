#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "graph/operations.h"

namespace qkiln::ort {

/// Nodes that are taken together or not at all, such as a Conv with its DequantizeLinear and QuantizeLinear nodes.
struct Group {
  /// The node that the others surround. Whatever the group reads is computed before it, and all its results after.
  NodeId anchor = 0;
  std::vector<NodeId> nodes{};
  std::vector<Operation> operations{};
};

struct Matches {
  std::vector<Group> groups;  ///< In topological order.
  /// Every other node, and why it is left to ONNX Runtime.
  std::map<NodeId, std::string> declined;
};

/// Finds all that qkiln computes exactly. Adds to the graph the temporaries that the operations need.
[[nodiscard]] Matches match(Graph& graph);

/// Whether a node of this operator is ever taken.
[[nodiscard]] bool can_take(std::string_view op);
/// Whether a node is a convolution or a matrix product of quantized operands, in any form.
[[nodiscard]] bool is_integer_product(const Graph& graph, const Node& node);

void decline_all(Matches& matches, const std::string& reason);

/// Gathers the groups into sets of nodes that can each run as one call. Declines them all if they would only copy
/// between ONNX Runtime's own nodes.
[[nodiscard]] std::vector<std::vector<NodeId>> form_partitions(const Graph& graph, Matches& matches);

}  // namespace qkiln::ort
