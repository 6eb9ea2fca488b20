#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "qkiln/types.h"

namespace qkiln::ort {

using TensorId = std::size_t;
using NodeId = std::size_t;

/// Stands for an optional input or output that is left out.
inline constexpr TensorId no_tensor = std::numeric_limits<TensorId>::max();

/// What is known about a tensor before the model runs.
struct Value {
  std::string name{};
  std::optional<DataType> type{};         ///< Only for f32, s32, s8 and u8.
  std::optional<Dims> shape{};            ///< A size that varies is -1.
  std::optional<ConstBuffer> constant{};  ///< Borrowed from ONNX Runtime, for as long as it lends the graph.
  std::optional<Dims> indices{};          ///< The contents of a constant of 64-bit integers.
  std::optional<NodeId> producer{};
  std::vector<NodeId> consumers{};
  bool is_int64 = false;
  bool is_output = false;
  bool follows_shapes = false;  ///< Whether its values depend only on shapes and constants.
  bool stays_real = false;      ///< An f32 result of qkiln's, whose readers ONNX Runtime may want to fuse.
};

/// `monostate` is an attribute of any other type.
using Attribute = std::variant<std::monostate, std::int64_t, float, std::string, Dims>;

struct Node {
  std::string name{};  ///< Its own, or else its first output's.
  std::string op{};    ///< With its domain in front, unless that is ONNX's own: "Conv", "com.microsoft.QLinearAdd".
  int version = 0;     ///< The operator set in which its operator last changed.
  std::vector<TensorId> inputs{};
  std::vector<TensorId> outputs{};
  std::vector<TensorId> captures{};  ///< What its subgraphs read.
  std::map<std::string, Attribute, std::less<>> attributes{};
  std::string forbidden{};  ///< Why qkiln must not take it, whatever it computes.
  bool is_taken = false;

  [[nodiscard]] std::string label() const { return op + " '" + name + "'"; }
  [[nodiscard]] TensorId input(std::size_t index) const { return index < inputs.size() ? inputs[index] : no_tensor; }
};

/// An ONNX graph as plain data, so that only provider/ has to know ONNX Runtime's headers.
struct Graph {
  std::deque<Value> values;                           ///< Adding one must not move the others.
  std::vector<Node> nodes;                            ///< In topological order.
  std::deque<std::vector<std::byte>> made_constants;  ///< The contents of those that are added.
  /// Whether this is one partition, all of whose nodes have been taken before.
  bool is_partition = false;
  /// Whether matching has gone by the declared number of a tensor's axes, which may be wrong.
  bool relies_on_ranks = false;

  TensorId add(Value value) {
    values.push_back(std::move(value));
    return values.size() - 1;
  }
  /// It copies the numbers. Without a shape they are a list.
  TensorId add_constant(DataType type, ConstBuffer numbers, const std::optional<Dims>& shape = {}) {
    const auto* const bytes = static_cast<const std::byte*>(numbers.data);
    const ConstBuffer kept = made_constants.emplace_back(bytes, bytes + numbers.bytes);
    const Dims list{static_cast<std::int64_t>(kept.bytes) / size_of(type)};
    return add({.type = type, .shape = shape.value_or(list), .constant = kept});
  }
};

}  // namespace qkiln::ort
