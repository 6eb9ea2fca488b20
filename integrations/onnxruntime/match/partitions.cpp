#include <algorithm>
#include <map>

#include "match/match.h"

namespace qkiln::ort {
namespace {

/// The highest stage among the nodes that `nodes` read from.
int latest_stage_before(const Graph& graph, const std::vector<NodeId>& nodes, const std::vector<int>& stages) {
  int stage = 0;
  for (const NodeId id : nodes) {
    for (const auto* tensors : {&graph.nodes[id].inputs, &graph.nodes[id].captures}) {
      for (const TensorId tensor : *tensors) {
        if (tensor == no_tensor || !graph.values[tensor].producer) continue;
        stage = std::max(stage, stages[*graph.values[tensor].producer]);
      }
    }
  }
  return stage;
}

bool computes(const Group& group) {
  return !std::ranges::all_of(group.operations, [](const Operation& operation) {
    return operation.only_copies() || operation.is_one_of<op::Convert, op::Shape, op::Sizes, op::QuantizeDynamically>();
  });
}

}  // namespace

void decline_all(Matches& matches, const std::string& reason) {
  for (const Group& group : matches.groups) {
    for (const NodeId id : group.nodes) matches.declined[id] = reason;
  }
  matches.groups.clear();
}

std::vector<std::vector<NodeId>> form_partitions(const Graph& graph, Matches& matches) {
  if (!matches.declined.empty() && std::ranges::none_of(matches.groups, computes)) {
    decline_all(matches, "in this model qkiln would only copy and convert");
  }

  // A partition runs as one call, so no path may leave it and come back. A node's stage is the most declined nodes on
  // any path to it, so such a path would end in a later stage than it began in.
  std::vector<int> stages(graph.nodes.size());
  std::map<int, std::vector<NodeId>> by_stage;
  auto group = matches.groups.begin();
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    if (matches.declined.contains(id)) stages[id] = latest_stage_before(graph, {id}, stages) + 1;
    if (group == matches.groups.end() || group->anchor != id) continue;
    const int stage = latest_stage_before(graph, group->nodes, stages);
    for (const NodeId member : group->nodes) {
      stages[member] = stage;
      by_stage[stage].push_back(member);
    }
    ++group;
  }

  std::vector<std::vector<NodeId>> partitions;
  partitions.reserve(by_stage.size());
  for (auto& [stage, nodes] : by_stage) partitions.push_back(std::move(nodes));
  return partitions;
}

}  // namespace qkiln::ort
