#include "match/pattern.h"

#include <algorithm>
#include <cmath>
#include <iterator>

namespace qkiln::ort {

void decline(std::initializer_list<std::string_view> reason) {
  std::string text;
  for (const std::string_view part : reason) text += part;
  throw Declined(text);
}

void check_ratio(float ratio) {
  require(std::abs(ratio) >= 0x1p-24F && std::abs(ratio) <= 0x1p16F,
          "the scales of its input and its result are too far apart");
}

std::vector<float> as_factors(const std::vector<double>& numbers) {
  require(std::ranges::all_of(numbers, [](double number) { return std::abs(number) <= 0x1p100; }),
          "its scales and constants come to a number that is huge, or none");
  return {numbers.begin(), numbers.end()};
}

bool is_clamp(const Node& node) {
  return node.op == "Relu" || node.op == "Clip" || node.op == "Min" || node.op == "Max";
}

bool is_channels_last(const Node& node) {
  return node.op == "com.microsoft.NhwcMaxPool" || integer(node, "channels_last", 0) != 0;
}

const Value& Pattern::value(TensorId id) const {
  require(id != no_tensor, "an input that qkiln needs is left out");
  return graph_.values[id];
}

const Node* Pattern::producer_of(TensorId id) const {
  return id != no_tensor && value(id).producer ? &graph_.nodes[*value(id).producer] : nullptr;
}

bool Pattern::is_dequantized(TensorId real) const {
  const Node* producer = producer_of(real);
  return producer != nullptr && producer->op == "DequantizeLinear";
}

bool Pattern::is_constant(TensorId real) const {
  return value(is_dequantized(real) ? producer_of(real)->input(0) : real).constant.has_value();
}

bool Pattern::is_finite_constant(TensorId id) const {
  const auto is_finite = [](float number) { return std::isfinite(number); };
  return value(id).constant && std::ranges::all_of(numbers_of<float>(graph_, id), is_finite);
}

bool Pattern::is_computed_here(TensorId real) const {
  const Node* producer = producer_of(real);
  // What an earlier partition has computed is an input of this one.
  return value(real).type == DataType::f32 && !value(real).stays_real &&
         (producer ? producer->is_taken : graph_.is_partition && !is_constant(real));
}

std::optional<std::int64_t> Pattern::varying_axis(const Dims& constant, TensorId data) const {
  if (constant.empty()) return std::nullopt;
  const std::optional<Dims>& shape = value(data).shape;
  require(shape && shape->size() >= constant.size(), "a constant may have more axes than the tensor that it meets");
  graph_.relies_on_ranks = true;
  std::optional<std::int64_t> varying;
  for (std::int64_t axis = -std::ssize(constant); axis < 0; ++axis) {
    if (constant.end()[axis] == 1) continue;
    require(!varying && constant.end()[axis] > 0 && constant.end()[axis] == shape->end()[axis],
            "a constant is neither one number nor one per channel");
    varying = axis;
  }
  return varying;
}

DataType Pattern::type_8_bit(TensorId id) const {
  require(is_8_bit(value(id).type), "'", value(id).name, "' is not of 8-bit integers");
  return *value(id).type;
}

void Pattern::check_scales(TensorId id) const {
  require(value(id).type == DataType::f32, "the scale '", value(id).name, "' is not f32");
  if (!value(id).constant) return;
  const auto is_usable = [](float scale) { return scale > 0 && std::isnormal(scale); };
  require(std::ranges::all_of(numbers_of<float>(graph_, id), is_usable), "the scale '", value(id).name,
          "' is not a positive normal number");
}

Affine Pattern::affine(const Quantized& tensor) const {
  type_8_bit(tensor.data);
  check_scales(tensor.scale);
  for (const TensorId id : {tensor.scale, tensor.zero_point}) {
    if (id == no_tensor) continue;
    require(value(id).constant.has_value(), "'", value(id).name, "' is not constant");
    require(product_of(*value(id).shape) == 1, "'", value(id).name, "' is not one number for the whole tensor");
  }
  return affine_of(graph_, tensor.scale, tensor.zero_point);
}

Dims Pattern::indices(const Node& owner, std::size_t input, std::string_view name) const {
  const TensorId id = owner.input(input);
  if (id == no_tensor) return attribute(owner, name, Dims{});
  if (value(id).constant && value(id).type == DataType::s32) return numbers_of<std::int64_t>(graph_, id);
  require(value(id).indices.has_value(), "its input '", name, "' is not a constant of integers");
  return *value(id).indices;
}

TensorId Pattern::sizes(std::size_t input, std::string_view name) {
  const TensorId id = node().input(input);
  if (id == no_tensor || value(id).constant) return constant_sizes(indices(input, name));
  // Each new list needs a plan, so one that changes with the data is better left.
  require(value(id).is_int64 && (value(id).indices || value(id).follows_shapes || graph_.is_partition), "its input '",
          name, "' is neither constant nor 64-bit integers that follow from shapes");
  return id;
}

Quantized Pattern::operands_of(const Node& conversion) const {
  const bool quantizes = conversion.op == "QuantizeLinear";
  const TensorId real = quantizes ? conversion.input(0) : conversion.outputs.at(0);
  constexpr std::int64_t onnx_float = 1;
  require(value(real).type == DataType::f32 && integer(conversion, "precision", 0) <= onnx_float, "'", value(real).name,
          "' is not converted in f32");
  require(integer(conversion, "block_size", 0) == 0, "its scales are per block");
  require(value(conversion.input(1)).type == DataType::f32, "its scale is not f32");
  return {.data = quantizes ? conversion.outputs.at(0) : conversion.input(0),
          .scale = conversion.input(1),
          .zero_point = conversion.input(2),
          .axis = integer(conversion, "axis", 1)};
}

bool Pattern::is_private(TensorId id) const {
  const auto is_member = [&](NodeId reader) { return std::ranges::count(group_.nodes, reader) > 0; };
  return !value(id).is_output && std::ranges::all_of(value(id).consumers, is_member);
}

void Pattern::take(NodeId id) {
  const Node& member = graph_.nodes[id];
  require(member.forbidden.empty(), "it needs ", member.op, " '", member.name, "', and ", member.forbidden);
  group_.nodes.push_back(id);
}

Quantized Pattern::take_dequantize(TensorId real) {
  require(is_dequantized(real), "'", value(real).name, "' does not come from a DequantizeLinear");
  static_cast<void>(only_reader_of(real));
  take(*value(real).producer);
  return operands_of(*producer_of(real));
}

Reals Pattern::take_constant(TensorId real) {
  require(is_constant(real), "'", value(real).name, "' is not constant");
  const Quantized stored = is_dequantized(real) ? take_dequantize(real) : Quantized{.data = real};
  Reals reals{.shape = *value(stored.data).shape, .values = numbers_of<float>(graph_, stored.data)};
  for (const auto& [id, is_scale] : {std::pair(stored.zero_point, false), std::pair(stored.scale, true)}) {
    if (id == no_tensor) continue;
    require(value(id).constant.has_value(), "'", value(id).name, "' is not constant");
    const std::vector<float> numbers = numbers_of<float>(graph_, id);
    const auto axis = static_cast<std::size_t>(stored.axis < 0 ? stored.axis + std::ssize(reals.shape) : stored.axis);
    require(numbers.size() == 1 || (axis < reals.shape.size() && std::ssize(numbers) == reals.shape[axis]), "'",
            value(id).name, "' does not fit its tensor");
    const std::size_t run = numbers.size() == 1 ? 1 : product_of(std::span(reals.shape).subspan(axis + 1));
    for (std::size_t i = 0; i < reals.values.size(); ++i) {
      const float number = numbers[i / run % numbers.size()];
      reals.values[i] = is_scale ? reals.values[i] * number : reals.values[i] - number;
    }
  }
  return reals;
}

NodeId Pattern::only_reader_of(TensorId real) const {
  const std::vector<NodeId>& readers = value(real).consumers;
  require(!readers.empty() && readers.front() == readers.back() && !value(real).is_output, "'", value(real).name,
          "' is needed in f32");
  return readers.front();
}

Ending Pattern::take_ending(TensorId real) { return follow_clamps(real, only_reader_of(real)); }

Ending Pattern::take_ending_from_anchor(TensorId real) { return follow_clamps(real, group_.anchor); }

Ending Pattern::own_ending(std::size_t scale_input) const {
  const Quantized dst = with_inputs(node(), node().outputs.at(0), scale_input);
  return {.dst = dst, .clamp = op::Clamp::none(type_8_bit(dst.data))};
}

Ending Pattern::follow_clamps(TensorId real, NodeId first_reader) {
  std::vector<NodeId> chain{first_reader};
  while (is_clamp(graph_.nodes[chain.back()]))
    chain.push_back(only_reader_of(graph_.nodes[chain.back()].outputs.at(0)));
  const Node& last = graph_.nodes[chain.back()];
  require(last.op == "QuantizeLinear", "its result goes to ", last.op, " without being quantized");

  const Quantized dst = operands_of(last);
  const Affine dst_affine = affine(dst);
  const DataType type = type_8_bit(dst.data);
  op::Clamp clamp = op::Clamp::none(type);
  for (const NodeId id : chain) {
    if (id != group_.anchor) take(id);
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
  const Reals reals = take_constant(bounds);
  const std::optional<std::int64_t> axis = varying_axis(reals.shape, data);
  require(!axis || *axis + std::ssize(*value(data).shape) == 1, "a bound is neither one number nor one per channel");
  return reals.values;
}

TensorId Pattern::temporary(DataType type, std::optional<Dims> shape) {
  return graph_.add({.type = type, .shape = std::move(shape)});
}

TensorId Pattern::constant(DataType type, ConstBuffer numbers) { return graph_.add_constant(type, numbers); }

TensorId Pattern::constant_sizes(Dims list) { return graph_.add({.indices = std::move(list), .is_int64 = true}); }

void Pattern::emit(Operation::Kind kind, std::vector<TensorId> inputs, std::vector<TensorId> outputs) {
  group_.operations.push_back({.kind = std::move(kind),
                               .inputs = std::move(inputs),
                               .outputs = std::move(outputs),
                               .origin = {node().name, node().op}});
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

TensorId Pattern::stored_as(DataType type, TensorId data, Affine& affine) {
  const DataType own = type_8_bit(data);
  const float shift = lowest_of(type) - lowest_of(own);
  affine = shifted(affine, static_cast<std::int32_t>(shift));
  return own == type ? data
                     : compute(op::Table::of(own, type, [&](float stored) { return stored + shift; }), {data}, type);
}

void Pattern::finish(TensorId result, const Ending& ending) { emit(ending.clamp, {result}, {ending.dst.data}); }

void Pattern::make_channels_last() {
  using Rule = op::Transpose::Rule;
  std::vector<Operation> inner = std::exchange(group_.operations, {});
  TensorId& src = inner.front().inputs[0];
  src = compute(op::Transpose{.rule = Rule::channels_to_front}, {src}, type_8_bit(src));
  const TensorId dst = inner.back().outputs[0];
  const TensorId result = inner.back().outputs[0] = temporary(type_8_bit(dst));
  std::ranges::move(inner, std::back_inserter(group_.operations));
  emit(op::Transpose{.rule = Rule::channels_to_back}, {result}, {dst});
}

}  // namespace qkiln::ort
