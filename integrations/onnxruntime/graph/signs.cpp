#include "graph/signs.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>

namespace qkiln::ort {
namespace {

constexpr std::int32_t to_unsigned = 128;

/// Which of an operation's tensors may become unsigned. Its formula in docs/numerics.md must round only their distance
/// from the zero point, and never the stored values.
struct Freedom {
  bool of_source = false;  ///< The first input, whatever becomes of the results.
  bool of_results = false;
  std::span<const TensorId> like_results{};  ///< The last inputs, which if signed must have their type.
  /// Where the zero points are inputs.
  TensorId* src_zero_point = nullptr;
  TensorId* dst_zero_point = nullptr;
};

Freedom freedom_of(const Graph& graph, Operation& operation) {
  std::vector<TensorId>& in = operation.inputs;
  const auto with_zero_points = [&](TensorId& src, TensorId& dst) {
    const auto is_known = [&](TensorId id) { return id == no_tensor || graph.values[id].constant.has_value(); };
    return Freedom{is_known(src), is_known(dst), {}, &src, &dst};
  };
  // Weights keep their type, since dot products want them signed.
  if (const auto* convolve = std::get_if<op::Convolve>(&operation.kind)) {
    Freedom freedom = with_zero_points(in[op::Convolve::src_zero_point], in[op::Convolve::dst_zero_point]);
    freedom.like_results = std::span(in).subspan(op::Convolve::addend);
    if (convolve->residual && !convolve->residual->sum.as_unsigned) freedom.of_results = false;
    return freedom;
  }
  if (operation.is_one_of<op::Convert>())
    return with_zero_points(in[op::Convert::src_zero_point], in[op::Convert::dst_zero_point]);
  if (operation.is_one_of<op::Table, op::ScaleShift, op::Shape>()) return {.of_source = true, .of_results = true};
  if (const auto* normalize = std::get_if<op::Normalize>(&operation.kind))
    return {.of_source = normalize->kind == NormalizationKind::softmax, .of_results = true};
  if (const auto* combine = std::get_if<op::Combine>(&operation.kind))
    return {.of_results = combine->as_unsigned, .like_results = in};
  if (const auto* resize = std::get_if<op::Resize>(&operation.kind))
    return {.of_results = resize->mode != ResizeMode::linear, .like_results = in};
  return {.of_results = operation.only_copies() || operation.is_one_of<op::AddReals, op::MaxPool, op::Reduce>(),
          .like_results = in};
}

/// Most kinds hold no value that depends on the type.
template <class Kind>
void shift_source(Kind& /*kind*/) {}
template <class Kind>
void shift_results(Kind& /*kind*/) {}

void shift_source(op::ScaleShift& scale_shift) { scale_shift.src_zero_point += to_unsigned; }
void shift_source(op::Normalize& normalize) { normalize.src.zero_point += to_unsigned; }

void shift_results(op::Convert& convert) { convert.dst_type = DataType::u8; }
void shift_results(op::Pad& pad) { pad.value += to_unsigned; }

void shift_results(op::Table& table) {
  table.dst_type = DataType::u8;
  for (std::uint8_t& entry : table.entries) entry += to_unsigned;
}

void shift_results(op::Clamp& clamp) {
  for (float& bound : clamp.low) bound += to_unsigned;
  for (float& bound : clamp.high) bound += to_unsigned;
}

void shift_results(op::ScaleShift& scale_shift) {
  scale_shift.dst_type = DataType::u8;
  scale_shift.dst_zero_point += to_unsigned;
  if (scale_shift.clamp) shift_results(*scale_shift.clamp);
}

void shift_results(op::Combine& combine) {
  combine.dst_type = DataType::u8;
  combine.as_unsigned = false;
  for (Affine* affine : {&combine.a, &combine.b, &combine.dst}) affine->zero_point += to_unsigned;
  if (combine.clamp) shift_results(*combine.clamp);
}

void shift_results(op::AddReals& sum) {
  sum.dst_type = DataType::u8;
  sum.dst.zero_point += to_unsigned;
  if (sum.b) sum.b->zero_point += to_unsigned;
}

void shift_results(op::Convolve& convolve) {
  convolve.dst_type = DataType::u8;
  if (convolve.clamp) shift_results(*convolve.clamp);
  if (convolve.table) shift_results(*convolve.table);
  if (convolve.residual) shift_results(convolve.residual->sum);
}

void shift_results(op::Reduce& reduce) {
  for (Affine* affine : {&reduce.src, &reduce.dst}) affine->zero_point += to_unsigned;
}

void shift_results(op::Normalize& normalize) {
  normalize.dst_type = DataType::u8;
  normalize.dst.zero_point += to_unsigned;
}

bool is_signed(const Graph& graph, TensorId id) { return id != no_tensor && graph.values[id].type == DataType::s8; }

/// Those that the caller or an operation needs signed, and all that must have the type of such a one.
std::set<TensorId> fixed_tensors(const Graph& graph, std::vector<Operation>& operations,
                                 const std::vector<TensorId>& outputs) {
  std::vector<TensorId> found = outputs;
  std::multimap<TensorId, TensorId> partners;
  std::set<TensorId> computed;
  for (Operation& operation : operations) {
    const Freedom freedom = freedom_of(graph, operation);
    const TensorId first = operation.outputs[0];
    const auto tie_to_first = [&](TensorId id) {
      if (is_signed(graph, id)) partners.insert({{id, first}, {first, id}});
    };
    std::ranges::for_each(operation.outputs, tie_to_first);
    std::ranges::for_each(freedom.like_results, tie_to_first);
    if (!freedom.of_results || !is_signed(graph, first)) found.push_back(first);
    computed.insert(operation.outputs.begin(), operation.outputs.end());
    const auto others = std::span(operation.inputs).first(operation.inputs.size() - freedom.like_results.size());
    for (const TensorId id : others.subspan(freedom.of_source ? 1 : 0)) found.push_back(id);
    for (const TensorId id : operation.inputs) {
      if (is_signed(graph, id) && !computed.contains(id) && !graph.values[id].constant) found.push_back(id);
    }
  }

  std::set<TensorId> fixed;
  while (!found.empty()) {
    const TensorId id = found.back();
    found.pop_back();
    if (!fixed.insert(id).second) continue;
    for (auto [partner, end] = partners.equal_range(id); partner != end; ++partner) found.push_back(partner->second);
  }
  return fixed;
}

TensorId add_unsigned_copy(Graph& graph, TensorId id) {
  const Value& value = graph.values[id];
  if (!value.constant) return graph.add({.type = DataType::u8, .shape = value.shape});
  std::vector<std::uint8_t> bytes = numbers_of<std::uint8_t>(graph, id);
  for (std::uint8_t& byte : bytes) byte += to_unsigned;
  return graph.add_constant(DataType::u8, bytes, value.shape);
}

/// Other operations, and weights, may still need the constant as it is.
void shift_zero_point(Graph& graph, TensorId* id) {
  if (id == nullptr) return;
  std::vector<std::int32_t> numbers = numbers_of<std::int32_t>(graph, *id);
  if (*id == no_tensor) numbers = {0};
  for (std::int32_t& number : numbers) number += to_unsigned;
  *id = graph.add_constant(DataType::s32, numbers);
}

}  // namespace

void make_unsigned(Graph& graph, std::vector<Operation>& operations, const std::vector<TensorId>& outputs) {
  const std::set<TensorId> fixed = fixed_tensors(graph, operations, outputs);
  const auto changes = [&](TensorId id) { return is_signed(graph, id) && !fixed.contains(id); };
  std::map<TensorId, TensorId> copies;
  const auto rename = [&](TensorId& id) {
    if (!changes(id)) return;
    if (!copies.contains(id)) copies[id] = add_unsigned_copy(graph, id);
    id = copies[id];
  };
  for (Operation& operation : operations) {
    const Freedom freedom = freedom_of(graph, operation);
    if (freedom.of_source && changes(operation.inputs[0])) {
      std::visit([](auto& kind) { shift_source(kind); }, operation.kind);
      shift_zero_point(graph, freedom.src_zero_point);
    }
    if (changes(operation.outputs[0])) {
      std::visit([](auto& kind) { shift_results(kind); }, operation.kind);
      shift_zero_point(graph, freedom.dst_zero_point);
    }
    std::ranges::for_each(operation.inputs, rename);
    std::ranges::for_each(operation.outputs, rename);
  }
}

}  // namespace qkiln::ort
