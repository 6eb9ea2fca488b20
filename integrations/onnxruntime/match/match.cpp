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
    {"DynamicQuantizeLinear", match_dynamic_quantize},
    {"Expand", match_expand},
    {"Flatten", match_reshape},
    {"Gather", match_gather},
    {"Gemm", match_gemm_or_matmul},
    {"GlobalAveragePool", match_average_pool},
    {"GlobalMaxPool", match_maximum},
    {"InstanceNormalization", match_instance_normalization},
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
    {"ReduceMax", match_maximum},
    {"ReduceMean", match_mean_or_sum},
    {"ReduceSum", match_mean_or_sum},
    {"Relu", match_clamp},
    {"Reshape", match_reshape},
    {"Resize", match_resize},
    {"Shape", match_shape},
    {"Slice", match_slice},
    {"Softmax", match_softmax},
    {"SpaceToDepth", match_move_blocks},
    {"Split", match_split},
    {"Squeeze", match_reshape},
    {"Sub", match_combine},
    {"Sub", match_scale_shift},
    {"Transpose", match_transpose},
    {"Unsqueeze", match_reshape},
    {"com.microsoft.DynamicQuantizeMatMul", match_dynamic_quantize_matmul},
    {"com.microsoft.MatMulIntegerToFloat", match_matmul_integer_to_float},
    {"com.microsoft.NhwcMaxPool", match_max_pool},
    {"com.microsoft.QGemm", match_qgemm},
    {"com.microsoft.QLinearAdd", match_qlinear_combine},
    {"com.microsoft.QLinearAveragePool", match_qlinear_average_pool},
    {"com.microsoft.QLinearConcat", match_qlinear_concat},
    {"com.microsoft.QLinearConv", match_qlinear_conv},
    {"com.microsoft.QLinearGlobalAveragePool", match_qlinear_average_pool},
    {"com.microsoft.QLinearLeakyRelu", match_qlinear_function},
    {"com.microsoft.QLinearMul", match_qlinear_combine},
    {"com.microsoft.QLinearSigmoid", match_qlinear_function},
    {"com.microsoft.QLinearSoftmax", match_qlinear_softmax},
});

/// Why no form of the node is worth trying, if that is so. Most nodes end here, without the cost of an exception.
std::optional<std::string> obstacle(const Graph& graph, const Node& node) {
  if (!node.forbidden.empty()) return node.forbidden;
  if (!can_take(node.op)) return "qkiln has no such operator";
  for (const TensorId id : {node.input(0), node.outputs.at(0)}) {
    if (id == no_tensor || !graph.values[id].shape) continue;
    if (std::ssize(*graph.values[id].shape) > MemoryDesc::max_rank) return "it has more than 8 axes";
  }
  // ONNX Runtime runs a node in integers only if it also has the conversions around it.
  if (node.op == "DequantizeLinear" && !graph.values[node.outputs[0]].consumers.empty())
    return "it belongs to the node after it, which is left";
  const auto is_quantized = [&](TensorId id) {
    if (id == no_tensor) return false;
    const Value& value = graph.values[id];
    const Node* producer = value.producer ? &graph.nodes[*value.producer] : nullptr;
    return is_8_bit(value.type) ||
           (producer && (producer->op == "DequantizeLinear" || (producer->is_taken && !value.stays_real)));
  };
  const bool converts = node.op.ends_with("QuantizeLinear") || node.op == "DequantizeLinear";
  if (converts || graph.is_partition || std::ranges::any_of(node.inputs, is_quantized)) return std::nullopt;
  return "none of its inputs is quantized";
}

Group match_group(Graph& graph, NodeId anchor) {
  const Node& node = graph.nodes[anchor];
  std::vector<Operator> forms;
  std::ranges::copy_if(operators, std::back_inserter(forms),
                       [&](const Operator& each) { return each.name == node.op; });
  if (is_function(node.op)) forms.push_back({node.op, match_chain});
  if (node.op != "Shape" && graph.values[node.outputs[0]].is_int64) forms = {{node.op, match_sizes}};
  std::optional<std::string> first_reason;
  for (const Operator& form : forms) {
    try {
      Pattern pattern(graph, anchor);
      form.match(pattern);
      if (is_channels_last(node)) pattern.make_channels_last();
      return std::move(pattern).group();
    } catch (const Declined& declined) {
      if (!first_reason) first_reason = declined.what();
    }
  }
  throw Declined(first_reason.value());
}

}  // namespace

bool can_take(std::string_view op) { return is_function(op) || std::ranges::count(operators, op, &Operator::name) > 0; }

bool is_integer_product(const Graph& graph, const Node& node) {
  const auto has = [&](std::string_view word) { return node.op.find(word) != std::string::npos; };
  if (!has("Conv") && !has("MatMul") && !has("Gemm") && !has("Attention") && !has("LSTM")) return false;
  const auto is_stored = [&](TensorId id) { return id != no_tensor && is_8_bit(graph.values[id].type); };
  const auto is_dequantized = [&](TensorId id) {
    if (id == no_tensor || !graph.values[id].producer) return false;
    return graph.nodes[*graph.values[id].producer].op == "DequantizeLinear";
  };
  return is_stored(node.input(0)) || is_stored(node.input(1)) ||
         (is_dequantized(node.input(0)) && is_dequantized(node.input(1)));
}

Matches match(Graph& graph) {
  for (Node& node : graph.nodes) node.is_taken = false;
  mark_what_follows_shapes(graph);
  Matches matches;
  for (NodeId anchor = 0; anchor < graph.nodes.size(); ++anchor) {
    if (graph.nodes[anchor].is_taken) continue;
    if (std::optional<std::string> reason = obstacle(graph, graph.nodes[anchor])) {
      matches.declined[anchor] = std::move(*reason);
      continue;
    }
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
