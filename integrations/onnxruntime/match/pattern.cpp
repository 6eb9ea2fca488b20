#include "match/pattern.h"

#include <algorithm>
#include <cmath>

namespace qkiln::ort {
namespace {

/// Bounds must not enlarge the tensor by broadcasting, and may vary only over its channels.
void check_bounds_shape(const Dims& bounds, const std::optional<Dims>& data) {
  if (bounds.empty()) return;
  require(data && data->size() >= bounds.size(), "a bound may have more axes than the tensor that it limits");
  const std::size_t skipped = data->size() - bounds.size();
  for (std::size_t axis = 0; axis < bounds.size(); ++axis) {
    const bool is_channel = axis + skipped == 1 && bounds[axis] > 0 && bounds[axis] == (*data)[1];
    require(bounds[axis] == 1 || is_channel, "a bound is neither one number nor one per channel");
  }
}

}  // namespace

bool is_clamp(const Node& node) {
  return node.op == "Relu" || node.op == "Clip" || node.op == "Min" || node.op == "Max";
}

const Value& Pattern::value(TensorId id) const {
  require(id != no_tensor, "an input that qkiln needs is left out");
  return graph_.values[id];
}

const Node* Pattern::producer_of(TensorId id) const {
  return id != no_tensor && value(id).producer ? &graph_.nodes[*value(id).producer] : nullptr;
}

DataType Pattern::type_8_bit(TensorId id) const {
  require(is_8_bit(value(id).type), "'" + value(id).name + "' is not of 8-bit integers");
  return *value(id).type;
}

void Pattern::check_scales(TensorId id) const {
  require(value(id).type == DataType::f32, "the scale '" + value(id).name + "' is not f32");
  if (!value(id).constant) return;
  const auto is_usable = [](float scale) { return scale > 0 && std::isnormal(scale); };
  require(std::ranges::all_of(numbers_of<float>(graph_, id), is_usable),
          "the scale '" + value(id).name + "' is not a positive normal number");
}

Affine Pattern::affine(const Quantized& tensor) const {
  type_8_bit(tensor.data);
  check_scales(tensor.scale);
  for (const TensorId id : {tensor.scale, tensor.zero_point}) {
    if (id == no_tensor) continue;
    require(value(id).constant.has_value(), "'" + value(id).name + "' is not constant");
    require(product_of(*value(id).shape) == 1, "'" + value(id).name + "' is not one number for the whole tensor");
  }
  return affine_of(graph_, tensor.scale, tensor.zero_point);
}

Dims Pattern::indices(std::size_t input, std::string_view name) const {
  const TensorId id = node().input(input);
  if (id == no_tensor) return attribute(node(), name, Dims{});
  require(value(id).indices.has_value(), "its input '" + std::string(name) + "' is not a constant of 64-bit integers");
  return *value(id).indices;
}

Quantized Pattern::operands_of(const Node& conversion) const {
  const bool quantizes = conversion.op == "QuantizeLinear";
  const TensorId real = quantizes ? conversion.input(0) : conversion.outputs.at(0);
  constexpr std::int64_t onnx_float = 1;
  require(value(real).type == DataType::f32 && integer(conversion, "precision", 0) <= onnx_float,
          "'" + value(real).name + "' is not converted in f32");
  require(integer(conversion, "block_size", 0) == 0, "its scales are per block");
  check_scales(conversion.input(1));
  return {.data = quantizes ? conversion.outputs.at(0) : conversion.input(0),
          .scale = conversion.input(1),
          .zero_point = conversion.input(2),
          .axis = integer(conversion, "axis", 1)};
}

Quantized Pattern::take_dequantize(TensorId real) {
  const Node* producer = producer_of(real);
  require(producer && producer->op == "DequantizeLinear",
          "'" + value(real).name + "' does not come from a DequantizeLinear");
  static_cast<void>(only_reader_of(real));
  group_.nodes.push_back(*value(real).producer);
  return operands_of(*producer);
}

NodeId Pattern::only_reader_of(TensorId real) const {
  require(value(real).consumers.size() == 1 && !value(real).is_output, "'" + value(real).name + "' is needed in f32");
  return value(real).consumers[0];
}

Ending Pattern::take_ending(TensorId real) { return follow_clamps(real, only_reader_of(real)); }

Ending Pattern::take_ending_from_anchor(TensorId real) { return follow_clamps(real, group_.anchor); }

Ending Pattern::follow_clamps(TensorId real, NodeId first_reader) {
  std::vector<NodeId> chain{first_reader};
  while (is_clamp(graph_.nodes[chain.back()]))
    chain.push_back(only_reader_of(graph_.nodes[chain.back()].outputs.at(0)));
  const Node& last = graph_.nodes[chain.back()];
  require(last.op == "QuantizeLinear", "its result goes to " + last.op + " without being quantized");

  const Quantized dst = operands_of(last);
  const Affine dst_affine = affine(dst);
  const DataType type = type_8_bit(dst.data);
  op::Clamp clamp = op::Clamp::none(type);
  for (const NodeId id : chain) {
    if (id != group_.anchor) group_.nodes.push_back(id);
    if (id != chain.back()) take_clamp(graph_.nodes[id], real, dst_affine, type, clamp);
    real = graph_.nodes[id].outputs[0];
  }
  return {.dst = dst, .clamp = clamp};
}

void Pattern::take_clamp(const Node& clamping, TensorId data, Affine dst, DataType type, op::Clamp& clamp) {
  const auto stored = [&](std::vector<float> bounds) {
    for (float& bound : bounds) {
      require(!std::isnan(bound), "a bound is NaN");
      bound = quantize(bound, dst, type);
    }
    return bounds;
  };
  if (clamping.op == "Relu") {
    clamp.then_at_least(stored({0}));
  } else if (clamping.op == "Clip") {
    const auto bound = [&](std::size_t input, std::string_view name, float otherwise) {
      const TensorId id = clamping.input(input);
      return stored(id == no_tensor ? std::vector{attribute(clamping, name, otherwise)} : take_bounds(id, data));
    };
    clamp.then_at_least(bound(1, "min", -INFINITY));
    clamp.then_at_most(bound(2, "max", INFINITY));
  } else {
    for (const TensorId id : clamping.inputs) {
      if (id == data) continue;
      const std::vector<float> bounds = stored(take_bounds(id, data));
      clamping.op == "Min" ? clamp.then_at_most(bounds) : clamp.then_at_least(bounds);
    }
  }
}

std::vector<float> Pattern::take_bounds(TensorId bounds, TensorId data) {
  Affine meaning;
  if (const Node* producer = producer_of(bounds); producer && producer->op == "DequantizeLinear") {
    const Quantized stored = take_dequantize(bounds);
    meaning = affine(stored);
    bounds = stored.data;
  }
  require(value(bounds).constant.has_value(), "the bound '" + value(bounds).name + "' is not constant");
  check_bounds_shape(*value(bounds).shape, value(data).shape);
  std::vector<float> numbers = numbers_of<float>(graph_, bounds);
  for (float& number : numbers) number = dequantize(number, meaning);
  return numbers;
}

TensorId Pattern::temporary(DataType type) {
  graph_.values.push_back({.type = type});
  return graph_.values.size() - 1;
}

void Pattern::emit(Operation::Kind kind, std::vector<TensorId> inputs, std::vector<TensorId> outputs) {
  group_.operations.push_back({.kind = std::move(kind), .inputs = std::move(inputs), .outputs = std::move(outputs)});
}

TensorId Pattern::compute(Operation::Kind kind, std::vector<TensorId> inputs, DataType type) {
  const TensorId result = temporary(type);
  emit(std::move(kind), std::move(inputs), {result});
  return result;
}

TensorId Pattern::requantize(const Quantized& src, const Quantized& dst) {
  affine(src);
  affine(dst);
  const DataType type = type_8_bit(dst.data);
  return compute(op::Convert{.dst_type = type}, {src.data, src.scale, src.zero_point, dst.scale, dst.zero_point}, type);
}

void Pattern::finish(TensorId result, const Ending& ending) { emit(ending.clamp, {result}, {ending.dst.data}); }

}  // namespace qkiln::ort
