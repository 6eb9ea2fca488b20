#include "match/match.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "match/operators.h"
#include "qkiln/memory_desc.h"

namespace qkiln::ort {
namespace {

struct Operator {
  std::string_view name;
  void (*match)(Pattern&);
};

constexpr auto operators = std::to_array<Operator>({
    {"Add", match_add},
    {"AveragePool", match_average_pool},
    {"Clip", match_clamp},
    {"Concat", match_concat},
    {"Conv", match_conv},
    {"ConvInteger", match_conv_integer},
    {"DequantizeLinear", match_dequantize},
    {"Flatten", match_reshape},
    {"Gemm", match_gemm_or_matmul},
    {"GlobalAveragePool", match_average_pool},
    {"MatMul", match_gemm_or_matmul},
    {"MatMulInteger", match_matmul_integer},
    {"Max", match_clamp},
    {"MaxPool", match_max_pool},
    {"Min", match_clamp},
    {"Pad", match_pad},
    {"QLinearConv", match_qlinear_conv},
    {"QLinearMatMul", match_qlinear_matmul},
    {"QuantizeLinear", match_quantize},
    {"Relu", match_clamp},
    {"Reshape", match_reshape},
    {"Split", match_split},
    {"Squeeze", match_reshape},
    {"Transpose", match_transpose},
    {"Unsqueeze", match_reshape},
    {"com.microsoft.QGemm", match_qgemm},
    {"com.microsoft.QLinearAdd", match_qlinear_add},
    {"com.microsoft.QLinearAveragePool", match_qlinear_average_pool},
    {"com.microsoft.QLinearConcat", match_qlinear_concat},
    {"com.microsoft.QLinearGlobalAveragePool", match_qlinear_average_pool},
});

Group match_group(Graph& graph, NodeId anchor) {
  const Node& node = graph.nodes[anchor];
  const auto* const known = std::ranges::find(operators, node.op, &Operator::name);
  require(known != operators.end(), "qkiln has no such operator");
  for (const TensorId id : {node.input(0), node.outputs.at(0)}) {
    require(id == no_tensor || std::ssize(graph.values[id].shape.value_or(Dims{})) <= MemoryDesc::max_rank,
            "it has more than 8 axes");
  }
  Pattern pattern(graph, anchor);
  known->match(pattern);
  return std::move(pattern).group();
}

}  // namespace

Matches match(Graph& graph) {
  Matches matches;
  std::vector<bool> taken(graph.nodes.size());
  for (NodeId anchor = 0; anchor < graph.nodes.size(); ++anchor) {
    if (taken[anchor]) continue;
    try {
      matches.groups.push_back(match_group(graph, anchor));
      for (const NodeId id : matches.groups.back().nodes) {
        taken[id] = true;
        matches.declined.erase(id);
      }
    } catch (const Declined& declined) {
      matches.declined[anchor] = declined.what();
    }
  }
  return matches;
}

}  // namespace qkiln::ort
