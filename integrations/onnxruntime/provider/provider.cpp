#include "provider/provider.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "provider/fused_node.h"
#include "provider/graph_reader.h"

namespace qkiln::ort {
namespace {

Options read_options(const OrtSessionOptions* options) {
  OrtKeyValuePairs* pairs = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(options, &pairs));
  const auto entries = Ort::KeyValuePairs(pairs).GetKeyValuePairs();
  return Options({entries.begin(), entries.end()});
}

std::string describe_loss(const Graph& graph, const Matches& matches, const std::vector<NodeId>& products) {
  return "integer convolutions or products that are left to ONNX Runtime, where results may vary with the processor: " +
         std::to_string(products.size()) + ". The first is " + graph.nodes[products[0]].label() + ": " +
         matches.declined.at(products[0]);
}

/// Why no node of a graph can be taken, if that is so.
std::optional<std::string> obstacle_around(const Ort::ConstGraph& graph, Release release) {
  const Ort::ConstNode parent = graph.GetParentNode();
  if (parent == nullptr) return std::nullopt;
  const std::string op = parent.GetOperatorType();
  // Operators such as BeamSearch run their graphs in ways of their own.
  if (op != "If" && op != "Loop" && op != "Scan") return "it is inside a " + op;
  // Earlier ones give a plug-in's partitions the same names in every graph of a model, and then refuse them.
  if (release < Release{1, 24, 4}) return "it is inside an If, Loop or Scan, which needs ONNX Runtime 1.24.4 or later";
  return std::nullopt;
}

}  // namespace

Provider::Provider(const OrtSessionOptions* options, const OrtLogger* logger, Release release)
    : OrtEp{}, session_(std::make_shared<Session>(read_options(options), logger)), release_(release) {
  ort_version_supported = ORT_API_VERSION;
  GetName = [](const OrtEp*) noexcept { return provider_name; };
  GetCapability = [](OrtEp* ep, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return guarded([&] { static_cast<Provider*>(ep)->claim(Ort::ConstGraph(graph), support); });
  };
  Compile = [](OrtEp* ep, const OrtGraph** graphs, const OrtNode** fused, std::size_t count, OrtNodeComputeInfo** infos,
               OrtNode**) noexcept {
    return guarded([&] {
      const Provider& self = *static_cast<Provider*>(ep);
      if (!self.refusal_.empty()) throw Error(Status::unsupported, self.refusal_);
      std::vector<std::unique_ptr<FusedNode>> nodes(count);
      for (std::size_t i = 0; i < count; ++i) {
        nodes[i] = std::make_unique<FusedNode>(self.session_, Ort::ConstGraph(graphs[i]), Ort::ConstNode(fused[i]));
      }
      for (std::size_t i = 0; i < count; ++i) infos[i] = nodes[i].release();
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** infos, std::size_t count) noexcept {
    for (std::size_t i = 0; i < count; ++i) delete static_cast<FusedNode*>(infos[i]);
  };
  const Engine& engine = session_->weights.engine();
  session_->log("version " + std::string(version()) + " on " + std::string(to_string(engine.isa())) + ": " +
                engine.isa_reason());
}

void Provider::claim(const Ort::ConstGraph& source, OrtEpGraphSupportInfo* support) {
  GraphReader reader(source);
  Graph& graph = reader.graph();
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    Node& node = graph.nodes[id];
    if (session_->options.leaves(node.op)) node.forbidden = "the option leave names that operator";
    if (const std::string owner = reader.owner(id); !owner.empty()) node.forbidden = owner + " has taken that node";
  }
  Matches matches = match(graph);
  if (const std::optional<std::string> reason = obstacle_around(source, release_)) decline_all(matches, *reason);
  std::vector<std::vector<NodeId>> partitions = form_partitions(graph, matches);
  if (source.GetParentNode() != nullptr && !partitions.empty()) session_->weights.expect_nested_graphs();
  // ONNX Runtime asks again after it has expanded functions, and the graph then holds the earlier partitions.
  std::erase_if(matches.declined, [&](const auto& entry) { return reader.owner(entry.first) == provider_name; });

  const std::vector<NodeId> products = report(graph, matches);
  session_->log("takes " + std::to_string(graph.nodes.size() - matches.declined.size()) + " of " +
                std::to_string(graph.nodes.size()) + " nodes; partitions: " + std::to_string(partitions.size()));
  if (!products.empty() && session_->options.strict) {
    // An error here would only be logged. One from compiling ends the session, so there must be something to compile.
    refusal_ = "qkiln's strict mode refuses the model. It has " + describe_loss(graph, matches, products);
    if (partitions.empty()) partitions.push_back({products[0]});
  }
  if (!products.empty() && !std::exchange(has_warned_, true)) {
    session_->log("the model has " + describe_loss(graph, matches, products), ORT_LOGGING_LEVEL_WARNING);
  }

  const OrtNodeFusionOptions options{.ort_version_supported = ORT_API_VERSION,
                                     .drop_constant_initializers = session_->options.drop_initializers};
  for (const std::vector<NodeId>& partition : partitions) {
    std::vector<const OrtNode*> nodes(partition.size());
    std::ranges::transform(partition, nodes.begin(), [&](NodeId id) -> const OrtNode* { return reader.original(id); });
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(), nodes.size(), &options));
  }
}

std::vector<NodeId> Provider::report(const Graph& graph, const Matches& matches) const {
  Profile* const profile = session_->profile.get();
  for (const Group& group : matches.groups) {
    for (const NodeId id : group.nodes) {
      if (profile != nullptr) profile->forget_left({graph.nodes[id].name, graph.nodes[id].op});
    }
  }
  std::vector<NodeId> products;
  for (const auto& [id, reason] : matches.declined) {
    const Node& node = graph.nodes[id];
    const bool is_product = is_integer_product(graph, node);
    if (is_product) products.push_back(id);
    session_->log(node.label() + " is left to ONNX Runtime: " + reason);
    if (profile != nullptr) profile->add_left({node.name, node.op}, reason, is_product);
  }
  return products;
}

}  // namespace qkiln::ort
