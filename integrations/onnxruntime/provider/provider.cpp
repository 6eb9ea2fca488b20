#include "provider/provider.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "match/match.h"
#include "provider/graph_reader.h"

namespace qkiln::ort {
namespace {

std::string describe(const Graph& graph, NodeId id) {
  const Node& node = graph.nodes[id];
  const bool has_output = !node.outputs.empty() && node.outputs[0] != no_tensor;
  return node.op + " '" + (node.name.empty() && has_output ? graph.values[node.outputs[0]].name : node.name) + "'";
}

}  // namespace

Provider::Provider(const OrtLogger* logger) : OrtEp{}, logger_(logger) {
  ort_version_supported = ORT_API_VERSION;
  GetName = [](const OrtEp*) noexcept { return provider_name; };
  GetCapability = [](OrtEp* ep, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return guarded([&] { static_cast<Provider*>(ep)->claim(Ort::ConstGraph(graph), support); });
  };
  Compile = [](OrtEp* ep, const OrtGraph** graphs, const OrtNode** fused, std::size_t count, OrtNodeComputeInfo** infos,
               OrtNode**) noexcept {
    return guarded([&] {
      std::vector<std::unique_ptr<FusedNode>> nodes(count);
      for (std::size_t i = 0; i < count; ++i) {
        nodes[i] = static_cast<Provider*>(ep)->compile(Ort::ConstGraph(graphs[i]), Ort::ConstNode(fused[i]));
      }
      for (std::size_t i = 0; i < count; ++i) infos[i] = nodes[i].release();
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** infos, std::size_t count) noexcept {
    for (std::size_t i = 0; i < count; ++i) delete static_cast<FusedNode*>(infos[i]);
  };
  log("version " + std::string(version()) + " on " + std::string(to_string(engine_.isa())) + ": " +
      engine_.isa_reason());
}

void Provider::claim(const Ort::ConstGraph& source, OrtEpGraphSupportInfo* support) const {
  GraphReader reader(source);
  Graph& graph = reader.graph();
  Matches matches = match(graph);
  // ONNX Runtime 1.24 gives a plug-in's partitions the same names in every graph of a model, and then refuses them.
  if (source.GetParentNode() != nullptr) decline_all(matches, "it is inside an If, Loop or Scan");
  const std::vector<std::vector<NodeId>> partitions = form_partitions(graph, matches);
  for (const auto& [id, reason] : matches.declined) log(describe(graph, id) + " is left to ONNX Runtime: " + reason);
  log("takes " + std::to_string(graph.nodes.size() - matches.declined.size()) + " of " +
      std::to_string(graph.nodes.size()) + " nodes; partitions: " + std::to_string(partitions.size()));

  const OrtNodeFusionOptions options{.ort_version_supported = ORT_API_VERSION, .drop_constant_initializers = true};
  for (const std::vector<NodeId>& partition : partitions) {
    std::vector<const OrtNode*> nodes(partition.size());
    std::ranges::transform(partition, nodes.begin(), [&](NodeId id) -> const OrtNode* { return reader.original(id); });
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(), nodes.size(), &options));
  }
}

std::unique_ptr<FusedNode> Provider::compile(const Ort::ConstGraph& source, const Ort::ConstNode& fused) const {
  GraphReader reader(source);
  Graph& graph = reader.graph();
  // A partition holds whole groups, so matching it alone finds them again.
  graph.is_partition = true;
  Matches matches = match(graph);
  if (!matches.declined.empty()) {
    const auto& [id, reason] = *matches.declined.begin();
    throw Error(Status::internal, "qkiln claimed " + describe(graph, id) + " and cannot compile it: " + reason);
  }
  std::vector<Operation> operations;
  for (Group& group : matches.groups) std::ranges::move(group.operations, std::back_inserter(operations));
  const std::vector<TensorId> inputs = reader.ids_of(fused.GetInputs());
  Program program = make_program(graph, std::move(operations), inputs, reader.ids_of(fused.GetOutputs()), engine_);
  log("compiled " + std::to_string(graph.nodes.size()) +
      " nodes; operations: " + std::to_string(program.operations.size()));
  return std::make_unique<FusedNode>(std::move(program));
}

void Provider::log(const std::string& line) const {
  ORT_CXX_LOG_NOEXCEPT(logger_, ORT_LOGGING_LEVEL_INFO, ("qkiln: " + line).c_str());
}

}  // namespace qkiln::ort
