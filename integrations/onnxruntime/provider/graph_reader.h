#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "provider/ort_api.h"

namespace qkiln::ort {

/// Makes `value` a constant with the contents of a tensor, which must be of its type.
void read_constant(const Ort::ConstValue& tensor, Value& value);

/// Copies the structure of one of ONNX Runtime's graphs.
class GraphReader {
 public:
  explicit GraphReader(const Ort::ConstGraph& source);

  [[nodiscard]] Graph& graph() { return graph_; }
  [[nodiscard]] Ort::ConstNode original(NodeId id) const { return originals_[id]; }
  /// The provider that has taken a node, if one has.
  [[nodiscard]] std::string owner(NodeId id) const;
  [[nodiscard]] std::vector<TensorId> ids_of(const std::vector<Ort::ConstValueInfo>& infos);

 private:
  void read_node(const Ort::ConstNode& source);

  Graph graph_;
  std::vector<Ort::ConstNode> originals_;
  std::unordered_map<std::string, TensorId> ids_;
};

}  // namespace qkiln::ort
