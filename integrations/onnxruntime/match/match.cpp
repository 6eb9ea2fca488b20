#include "match/match.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>
#include <utility>

#include "match/functions.h"
#include "match/operators.h"
#include "qkiln/memory_desc.h"

namespace qkiln::ort {
namespace {

struct Operator {
  std::string_view name;
  void (*match)(Pattern&);
};

/// An operator may have several forms, which are tried in turn. Any element-wise one may also start a chain.
constexpr auto operators = std::to_array<Operator>({
    {"Add", match_combine},
    {"Add", match_scale_shift},
    {"Add", match_add_reals},
    {"AveragePool", match_average_pool},
    {"BatchNormalization", match_scale_shift},
    {"Clip", match_clamp},
    {"Concat", match_concat},
    {"Conv", match_conv},
    {"ConvInteger", match_conv_integer},
    {"ConvTranspose", match_conv_transpose},
    {"DepthToSpace", match_move_blocks},
    {"DequantizeLinear", match_dequantize},
    {"Div", match_scale_shift},
    {"Flatten", match_reshape},
    {"Gemm", match_gemm_or_matmul},
    {"GlobalAveragePool", match_average_pool},
    {"LayerNormalization", match_layer_normalization},
    {"MatMul", match_gemm_or_matmul},
    {"MatMulInteger", match_matmul_integer},
    {"Max", match_clamp},
    {"MaxPool", match_max_pool},
    {"Min", match_clamp},
    {"Mul", match_combine},
    {"Mul", match_scale_shift},
    {"PRelu", match_prelu},
    {"Pad", match_pad},
    {"QLinearConv", match_qlinear_conv},
    {"QLinearMatMul", match_qlinear_matmul},
    {"QuantizeLinear", match_quantize},
    {"ReduceMean", match_reduce_mean},
    {"Relu", match_clamp},
    {"Reshape", match_reshape},
    {"Resize", match_resize},
    {"Slice", match_slice},
    {"Softmax", match_softmax},
    {"SpaceToDepth", match_move_blocks},
    {"Split", match_split},
    {"Squeeze", match_reshape},
    {"Sub", match_combine},
    {"Sub", match_scale_shift},
    {"Transpose", match_transpose},
    {"Unsqueeze", match_reshape},
    {"com.microsoft.QGemm", match_qgemm},
    {"com.microsoft.QLinearAdd", match_qlinear_combine},
    {"com.microsoft.QLinearAveragePool", match_qlinear_average_pool},
    {"com.microsoft.QLinearConcat", match_qlinear_concat},
    {"com.microsoft.QLinearGlobalAveragePool", match_qlinear_average_pool},
    {"com.microsoft.QLinearLeakyRelu", match_qlinear_function},
    {"com.microsoft.QLinearMul", match_qlinear_combine},
    {"com.microsoft.QLinearSigmoid", match_qlinear_function},
    {"com.microsoft.QLinearSoftmax", match_qlinear_softmax},
});

Group match_group(Graph& graph, NodeId anchor) {
  const Node& node = graph.nodes[anchor];
  std::vector<Operator> forms;
  std::ranges::copy_if(operators, std::back_inserter(forms),
                       [&](const Operator& each) { return each.name == node.op; });
  if (is_function(node.op)) forms.push_back({node.op, match_chain});
  require(!forms.empty(), "qkiln has no such operator");
  for (const TensorId id : {node.input(0), node.outputs.at(0)}) {
    require(id == no_tensor || std::ssize(graph.values[id].shape.value_or(Dims{})) <= MemoryDesc::max_rank,
            "it has more than 8 axes");
  }
  std::optional<std::string> first_reason;
  for (const Operator& form : forms) {
    try {
      Pattern pattern(graph, anchor);
      form.match(pattern);
      return std::move(pattern).group();
    } catch (const Declined& declined) {
      if (!first_reason) first_reason = declined.what();
    }
  }
  throw Declined(*first_reason);
}

}  // namespace

Matches match(Graph& graph) {
  Matches matches;
  for (NodeId anchor = 0; anchor < graph.nodes.size(); ++anchor) {
    if (graph.nodes[anchor].is_taken) continue;
    try {
      matches.groups.push_back(match_group(graph, anchor));
      for (const NodeId id : matches.groups.back().nodes) {
        graph.nodes[id].is_taken = true;
        matches.declined.erase(id);
      }
    } catch (const Declined& declined) {
      matches.declined[anchor] = declined.what();
    }
  }
  return matches;
}

}  // namespace qkiln::ort
