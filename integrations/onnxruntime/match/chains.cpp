// A chain is any web of element-wise f32 nodes that depends on one 8-bit tensor and on scalar constants, and ends in
// QuantizeLinear nodes. It has only 256 cases, so each node is simply evaluated for all of them: in f64, and then
// rounded to the f32 that the model holds between nodes. Chains with 8-bit steps inside are joined in graph/tables.cpp.

#include <array>
#include <cmath>
#include <map>
#include <set>

#include "match/functions.h"
#include "match/operators.h"

namespace qkiln::ort {
namespace {

/// A tensor's value for each value of the root, from the lowest.
using Cases = std::array<float, op::Table::size>;

Cases dequantized(DataType type, Affine affine) {
  Cases cases{};
  for (int i = 0; i < op::Table::size; ++i) cases[i] = dequantize(lowest_of(type) + static_cast<float>(i), affine);
  return cases;
}

Cases apply_node(const Node& node, const std::vector<Cases>& inputs) {
  const Function function = function_of(node);
  Cases results{};
  std::vector<double> arguments(inputs.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    for (std::size_t input = 0; input < inputs.size(); ++input) arguments[input] = inputs[input][i];
    results[i] = static_cast<float>(function(arguments));
  }
  return results;
}

void emit_table(Pattern& pattern, TensorId root, const Cases& cases, const Quantized& dst) {
  const Affine affine = pattern.affine(dst);
  const DataType src_type = pattern.type_8_bit(root);
  const DataType dst_type = pattern.type_8_bit(dst.data);
  const auto entry = [&](float stored) {
    return quantize(cases[static_cast<int>(stored - lowest_of(src_type))], affine, dst_type);
  };
  pattern.emit(op::Table::of(src_type, dst_type, entry), {root}, {dst.data});
}

class Chain {
 public:
  explicit Chain(Pattern& pattern) : pattern_(pattern), root_(find_root(pattern)) {}

  /// Takes in whatever the anchor needs, whatever reads a value that is taken in, and so on.
  void take_all() {
    cases_of(pattern_.node().outputs.at(0));
    while (!readers_.empty()) {
      const NodeId id = readers_.extract(readers_.begin()).value();
      const Node& node = pattern_.graph().nodes[id];
      if (node.op != "QuantizeLinear") {
        cases_of(node.outputs.at(0));
      } else if (endings_.insert(id).second) {
        pattern_.take(id);
        emit_table(pattern_, root_, cases_of(node.input(0)), pattern_.operands_of(node));
      }
    }
  }

 private:
  static constexpr int most_nodes = 200;

  static TensorId find_root(const Pattern& pattern) {
    const Node& node = pattern.node();
    if (node.op == "Cast" && is_8_bit(pattern.value(node.input(0)).type)) return node.input(0);
    for (const TensorId id : node.inputs) {
      if (pattern.is_dequantized(id) && !pattern.is_constant(id)) return pattern.producer_of(id)->input(0);
    }
    throw Declined("no input of it comes from a DequantizeLinear");
  }

  const Cases& cases_of(TensorId id) {
    if (!known_.contains(id)) known_[id] = evaluate(id);
    return known_[id];
  }

  Cases evaluate(TensorId id) {
    if (id == no_tensor) return filled(NAN);
    const Value& value = pattern_.value(id);
    if (value.indices && value.indices->size() == 1)
      return scalar({*value.shape, {static_cast<float>(value.indices->front())}});
    if (pattern_.is_constant(id)) return scalar(pattern_.take_constant(id));
    require(value.producer.has_value(), "it depends on more than one tensor");
    require(!value.is_output, "'", value.name, "' is needed in f32");
    require(++nodes_ <= most_nodes, "its chain of element-wise nodes is too long");
    const Node& node = *pattern_.producer_of(id);
    pattern_.take(*value.producer);
    readers_.insert(value.consumers.begin(), value.consumers.end());
    if (pattern_.is_dequantized(id) || (node.op == "Cast" && node.input(0) == root_)) return read_root(node, value);

    require(is_function(node.op), "its chain of element-wise nodes meets ", node.op, " in f32");
    require(value.type.value_or(DataType::f32) == DataType::f32, "'", value.name, "' is not f32");
    std::vector<Cases> inputs(node.inputs.size());
    std::ranges::transform(node.inputs, inputs.begin(), [&](TensorId input) { return cases_of(input); });
    return apply_node(node, inputs);
  }

  [[nodiscard]] Cases read_root(const Node& node, const Value& result) const {
    require(node.input(0) == root_, "it depends on more than one tensor");
    require(result.type == DataType::f32, "'", result.name, "' is not f32");
    return dequantized(pattern_.type_8_bit(root_),
                       node.op == "Cast" ? Affine{} : pattern_.affine(pattern_.operands_of(node)));
  }

  [[nodiscard]] Cases scalar(const Reals& constant) const {
    require(!pattern_.varying_axis(constant.shape, root_), "a constant of its chain is not one number");
    return filled(constant.values.at(0));
  }

  static Cases filled(float number) {
    Cases cases{};
    cases.fill(number);
    return cases;
  }

  Pattern& pattern_;
  TensorId root_;
  std::map<TensorId, Cases> known_;
  std::set<NodeId> readers_;  ///< Still to be taken in.
  std::set<NodeId> endings_;
  int nodes_ = 0;
};

}  // namespace

void match_chain(Pattern& pattern) { Chain(pattern).take_all(); }

void match_qlinear_function(Pattern& pattern) {
  Node node = pattern.node();
  const Quantized src = with_inputs(node, node.input(0), 1);
  node.op.erase(0, std::string_view("com.microsoft.QLinear").size());
  const Cases cases = apply_node(node, {dequantized(pattern.type_8_bit(src.data), pattern.affine(src))});
  emit_table(pattern, src.data, cases, pattern.own_ending(3).dst);
}

}  // namespace qkiln::ort
