#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "provider/ort_api.h"

namespace qkiln::ort {

/// Copies the structure of one of ONNX Runtime's graphs.
class GraphReader {
 public:
  explicit GraphReader(const Ort::ConstGraph& source);

  [[nodiscard]] Graph& graph() { return graph_; }
  [[nodiscard]] Ort::ConstNode original(NodeId id) const { return originals_[id]; }
  [[nodiscard]] std::vector<TensorId> ids_of(const std::vector<Ort::ConstValueInfo>& infos);

 private:
  void read_node(const Ort::ConstNode& source);

  Graph graph_;
  std::vector<Ort::ConstNode> originals_;
  std::map<std::string, TensorId> ids_;
};

}  // namespace qkiln::ort
