#pragma once

#include <algorithm>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "graph/operations.h"
#include "match/match.h"

namespace qkiln::ort {

/// Ends an attempt to match. The text completes "left to ONNX Runtime: ".
class Declined : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[noreturn]] void decline(std::initializer_list<std::string_view> reason);

/// The parts of the reason are joined only if it is needed.
void require(bool condition, const auto&... reason) {
  if (!condition) decline({reason...});
}

template <class T>
[[nodiscard]] T attribute(const Node& node, std::string_view name, T otherwise) {
  const auto found = node.attributes.find(name);
  if (found == node.attributes.end()) return otherwise;
  require(std::holds_alternative<T>(found->second), "its attribute ", name, " cannot be read");
  return std::get<T>(found->second);
}

[[nodiscard]] inline std::int64_t integer(const Node& node, std::string_view name, std::int64_t otherwise) {
  return attribute(node, name, otherwise);
}

/// An attribute that is one of these words. The first is the default.
template <class T>
[[nodiscard]] T choice(const Node& node, std::string_view name,
                       std::initializer_list<std::pair<std::string_view, T>> choices) {
  const auto word = attribute(node, name, std::string(choices.begin()->first));
  const auto* const found = std::ranges::find(choices, word, &std::pair<std::string_view, T>::first);
  require(found != choices.end(), "its ", name, " is ", word);
  return found->second;
}

/// Whether all lie in [`least`, 2^30], so that sums and products of two cannot overflow.
[[nodiscard]] inline bool all_in_range(const Dims& sizes, std::int64_t least) {
  return std::ranges::all_of(sizes, [&](std::int64_t size) { return size >= least && size <= (1 << 30); });
}

/// Stored integers, and the tensors that give them their meaning.
struct Quantized {
  TensorId data = no_tensor;
  TensorId scale = no_tensor;
  TensorId zero_point = no_tensor;
  std::int64_t axis = 1;
};

/// A tensor whose scale and zero point are the node's inputs from `scale_input` on.
[[nodiscard]] inline Quantized with_inputs(const Node& node, TensorId data, std::size_t scale_input) {
  return {.data = data, .scale = node.input(scale_input), .zero_point = node.input(scale_input + 1)};
}

/// The real values of a constant.
struct Reals {
  Dims shape{};
  std::vector<float> values{};
};

/// Where the result of a node ends up in 8 bits, and the clamps that it meets on the way.
struct Ending {
  Quantized dst;
  op::Clamp clamp;
};

/// One attempt to form a group around a node. Whatever does not fit throws `Declined`, and the attempt is forgotten.
class Pattern {
 public:
  Pattern(Graph& graph, NodeId anchor) : graph_(graph), group_{.anchor = anchor, .nodes = {anchor}} {}

  [[nodiscard]] const Graph& graph() const { return graph_; }
  [[nodiscard]] const Node& node() const { return graph_.nodes[group_.anchor]; }
  [[nodiscard]] const Value& value(TensorId id) const;
  /// The node that computes a tensor, if there is one.
  [[nodiscard]] const Node* producer_of(TensorId id) const;
  /// Whether the node computes in f32, and so needs DequantizeLinear before it and QuantizeLinear after.
  [[nodiscard]] bool in_floats() const { return value(node().outputs.at(0)).type == DataType::f32; }

  [[nodiscard]] bool is_dequantized(TensorId real) const;
  /// Whether it is a constant, or one behind a DequantizeLinear.
  [[nodiscard]] bool is_constant(TensorId real) const;
  [[nodiscard]] bool is_finite_constant(TensorId id) const;
  /// Whether an f32 tensor is the result of a node that qkiln has taken, and its readers may be taken too.
  [[nodiscard]] bool is_computed_here(TensorId real) const;
  [[nodiscard]] NodeId only_reader_of(TensorId real) const;
  /// Whether only nodes of this group need the tensor.
  [[nodiscard]] bool is_private(TensorId id) const;
  /// The one axis, counted from the end, along which a constant varies when it meets `data`; none if it is one number.
  /// It must not enlarge `data` by broadcasting.
  [[nodiscard]] std::optional<std::int64_t> varying_axis(const Dims& constant, TensorId data) const;

  /// The type of a tensor that must be u8 or s8.
  DataType type_8_bit(TensorId id) const;
  /// Scales must be f32 and, as far as that is known now, positive.
  void check_scales(TensorId id) const;
  /// The scale and zero point must be constant and per tensor.
  Affine affine(const Quantized& tensor) const;
  /// A list that older operator sets give as an attribute, and newer ones as a constant input. Empty if left out.
  [[nodiscard]] Dims indices(const Node& owner, std::size_t input, std::string_view name) const;
  [[nodiscard]] Dims indices(std::size_t input, std::string_view name) const { return indices(node(), input, name); }
  /// Likewise as an operation's input, which may also be computed from shapes.
  [[nodiscard]] TensorId sizes(std::size_t input, std::string_view name);

  /// The operands of a QuantizeLinear or DequantizeLinear node, with `data` on its integer side.
  [[nodiscard]] Quantized operands_of(const Node& conversion) const;
  void take(NodeId id);
  /// Keeps later groups from taking the f32 nodes that read a result.
  void leave_readers_of(TensorId real) { graph_.values[real].stays_real = true; }
  /// Gives what `body` returns, or nothing if it is declined. The pattern is then as it was.
  template <class Body>
  auto attempt(const Body& body) -> std::optional<decltype(body())> {
    const Group before = group_;
    try {
      return body();
    } catch (const Declined&) {
      group_ = before;
      return std::nullopt;
    }
  }
  /// Takes in the DequantizeLinear, if any, behind which a constant lies.
  Reals take_constant(TensorId real);
  /// Takes in the DequantizeLinear that computes `real`.
  Quantized take_dequantize(TensorId real);
  /// Takes in the clamps that follow `real`, and the QuantizeLinear that they must lead to.
  Ending take_ending(TensorId real);
  /// The same for an anchor that is itself the first of those clamps, and reads `real`.
  Ending take_ending_from_anchor(TensorId real);
  /// For an operator whose inputs from `scale_input` on say how its result is stored.
  [[nodiscard]] Ending own_ending(std::size_t scale_input) const;
  /// Appends the effect of a Relu, Clip, Min or Max on `data` to `clamp`, whose bounds are stored as `dst` says.
  void take_clamp(const Node& clamping, TensorId data, Affine dst, DataType type, op::Clamp& clamp);

  [[nodiscard]] TensorId temporary(DataType type, std::optional<Dims> shape = {});
  /// Adds a list of f32 or s32 to the graph.
  [[nodiscard]] TensorId constant(DataType type, ConstBuffer numbers);
  [[nodiscard]] TensorId constant_sizes(Dims list);
  void emit(Operation::Kind kind, std::vector<TensorId> inputs, std::vector<TensorId> outputs);
  /// Emits an operation whose one result is a new temporary.
  [[nodiscard]] TensorId compute(Operation::Kind kind, std::vector<TensorId> inputs, DataType type);
  /// The values of `src`, stored as `dst` is.
  [[nodiscard]] TensorId requantize(const Quantized& src, const Quantized& dst);
  /// The same real values in u8 or s8, which moves the zero point by 128 if that is another type.
  [[nodiscard]] TensorId stored_as(DataType type, TensorId data, Affine& affine);
  /// Clamps `result`, which is already in the ending's scale, into its place.
  void finish(TensorId result, const Ending& ending);
  /// Makes what has been emitted, which leads from one image to another, take and give the channels last.
  void make_channels_last();

  [[nodiscard]] NodeId anchor() const { return group_.anchor; }
  /// Each node once, though several operands may have led to it.
  [[nodiscard]] Group group() && {
    std::ranges::sort(group_.nodes);
    group_.nodes.erase(std::ranges::unique(group_.nodes).begin(), group_.nodes.end());
    return std::move(group_);
  }

 private:
  Ending follow_clamps(TensorId real, NodeId first_reader);
  std::vector<float> take_bounds(TensorId bounds, TensorId data);

  Graph& graph_;
  Group group_;
};

/// Spreads a list, which has an entry for each of `axes`, over all axes of the node's first input.
template <class Number>
[[nodiscard]] std::vector<Number> on_all_axes(const Pattern& pattern, const Dims& axes, std::span<const Number> list,
                                              Number otherwise) {
  const auto rank = std::ssize(pattern.value(pattern.node().input(0)).shape.value_or(Dims{}));
  std::vector<Number> all(rank, otherwise);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    require(axes[i] >= -rank && axes[i] < rank, "one of its axes is out of range, or its input's rank is unknown");
    all[(axes[i] + rank) % rank] = list[i];
  }
  return all;
}

[[nodiscard]] bool is_clamp(const Node& node);
/// ONNX Runtime's optimizer leaves such nodes in the models that it saves.
[[nodiscard]] bool is_channels_last(const Node& node);
/// Kernels multiply by the ratio of two scales. A model whose ratio is beyond all reason is better left than failed.
void check_ratio(float ratio);
/// Likewise for a list of factors.
[[nodiscard]] std::vector<float> as_factors(const std::vector<double>& numbers);

}  // namespace qkiln::ort
