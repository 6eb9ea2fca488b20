#include "graph/fold.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

namespace qkiln::ort {
namespace {

/// A function of one 8-bit value. The first entry is for the type's lowest value.
using Table = std::array<float, 256>;

Table tabulate(DataType type, const auto& function) {
  Table table{};
  for (std::size_t i = 0; i < table.size(); ++i) table[i] = function(lowest_of(type) + static_cast<float>(i));
  return table;
}

/// A conversion from 8 bits to 8 bits, whose scales are always constant and per tensor.
struct Requantization {
  DataType src_type;
  DataType dst_type;
  Affine src;
  Affine dst;

  float operator()(float stored) const { return quantize(dequantize(stored, src), dst, dst_type); }

  [[nodiscard]] bool changes_nothing() const {
    return src_type == dst_type && tabulate(src_type, *this) == tabulate(src_type, std::identity());
  }

  [[nodiscard]] bool needs_division() const {
    const float reciprocal = 1 / dst.scale;
    const auto multiply = [&](float stored) {
      return quantize(dequantize(stored, src) * reciprocal, {.scale = 1, .zero_point = dst.zero_point}, dst_type);
    };
    return tabulate(src_type, *this) != tabulate(src_type, multiply);
  }
};

std::optional<Requantization> as_requantization(const Graph& graph, const Operation& operation) {
  using Convert = op::Convert;
  const auto* convert = std::get_if<Convert>(&operation.kind);
  const std::vector<TensorId>& in = operation.inputs;
  if (convert == nullptr || in[Convert::src_scale] == no_tensor || in[Convert::dst_scale] == no_tensor) return {};
  return Requantization{.src_type = *graph.values[in[Convert::src]].type,
                        .dst_type = convert->dst_type,
                        .src = affine_of(graph, in[Convert::src_scale], in[Convert::src_zero_point]),
                        .dst = affine_of(graph, in[Convert::dst_scale], in[Convert::dst_zero_point])};
}

bool changes_nothing(const Graph& graph, const Operation& operation) {
  if (const auto* clamp = std::get_if<op::Clamp>(&operation.kind)) {
    return *clamp == op::Clamp::none(*graph.values[operation.inputs[0]].type);
  }
  const auto requantization = as_requantization(graph, operation);
  return requantization && requantization->changes_nothing();
}

void drop_identities(const Graph& graph, std::vector<Operation>& operations, std::vector<TensorId>& outputs) {
  std::map<TensorId, TensorId> originals;
  const auto rename = [&](TensorId& id) {
    if (const auto found = originals.find(id); found != originals.end()) id = found->second;
  };
  std::vector<Operation> kept;
  for (Operation& operation : operations) {
    std::ranges::for_each(operation.inputs, rename);
    if (changes_nothing(graph, operation)) {
      originals[operation.outputs[0]] = operation.inputs[0];
    } else {
      kept.push_back(std::move(operation));
    }
  }
  std::ranges::for_each(outputs, rename);
  operations = std::move(kept);
}

/// Makes a convolution apply `function` to what it would have stored. The function must keep the type.
bool append_to_table(op::Convolve& convolve, const auto& function) {
  if (convolve.clamp && convolve.clamp->is_per_channel()) return false;
  const DataType type = convolve.dst_type;
  const op::Clamp clamp = convolve.clamp.value_or(op::Clamp::none(type));
  std::vector<float> entries;
  read_numbers(type, convolve.table, entries);
  if (entries.empty()) {
    const Table clamped = tabulate(type, [&](float stored) { return std::clamp(stored, clamp.low[0], clamp.high[0]); });
    entries.assign(clamped.begin(), clamped.end());
  }
  convolve.clamp.reset();
  convolve.table.clear();
  for (const float entry : entries) convolve.table.push_back(static_cast<int>(function(entry)) & 0xff);
  return true;
}

bool append_clamp(op::Convolve& convolve, const op::Clamp& clamp) {
  if (!convolve.table.empty()) {
    return !clamp.is_per_channel() &&
           append_to_table(convolve, [&](float stored) { return std::clamp(stored, clamp.low[0], clamp.high[0]); });
  }
  if (clamp.is_per_channel() && !convolve.window) return false;
  if (!convolve.clamp) convolve.clamp = op::Clamp::none(convolve.dst_type);
  convolve.clamp->then_at_least(clamp.low);
  convolve.clamp->then_at_most(clamp.high);
  return true;
}

/// A convolution pads with its source's zero point, and only the spatial axes.
bool prepend_pad(const Graph& graph, const op::Pad& pad, Operation& operation) {
  auto* convolve = std::get_if<op::Convolve>(&operation.kind);
  if (convolve == nullptr || !convolve->window || convolve->window->same) return false;
  const TensorId zero_point = operation.inputs[op::Convolve::src_zero_point];
  if (zero_point != no_tensor && !graph.values[zero_point].constant) return false;
  if (pad.value != (zero_point == no_tensor ? 0 : numbers_of<std::int32_t>(graph, zero_point).at(0))) return false;

  const auto& [begin, end] = pad.padding;
  Padding& padding = convolve->window->padding;
  if (begin.size() != padding.begin.size() + 2 || begin[0] + begin[1] + end[0] + end[1] != 0) return false;
  for (std::size_t axis = 0; axis < padding.begin.size(); ++axis) {
    padding.begin[axis] += begin[axis + 2];
    padding.end[axis] += end[axis + 2];
  }
  return true;
}

/// Merges operations into a neighbour where nothing else reads the tensor between the two.
class Merger {
 public:
  Merger(const Graph& graph, std::vector<Operation>& operations, const std::vector<TensorId>& outputs)
      : graph_(graph), operations_(operations) {
    for (Operation& operation : operations) {
      for (const TensorId id : operation.inputs) readers_[id].push_back(&operation);
    }
    for (const TensorId id : outputs) readers_[id].push_back(nullptr);
  }

  void run() {
    for (Operation& operation : operations_) {
      if (const auto* pad = std::get_if<op::Pad>(&operation.kind)) {
        Operation* next = only_reader_of(operation);
        if (next == nullptr || !prepend_pad(graph_, *pad, *next)) continue;
        next->inputs[0] = operation.inputs[0];
        operation.outputs.clear();
      } else if (auto* convolve = std::get_if<op::Convolve>(&operation.kind)) {
        for (Operation* next = only_reader_of(operation); next && append(*convolve, *next);
             next = only_reader_of(operation)) {
          operation.outputs = std::exchange(next->outputs, {});
        }
      }
    }
    std::erase_if(operations_, [](const Operation& operation) { return operation.outputs.empty(); });
  }

 private:
  Operation* only_reader_of(const Operation& operation) {
    const std::vector<Operation*>& readers = readers_[operation.outputs[0]];
    const bool is_only = readers.size() == 1 && readers[0] && readers[0]->inputs[0] == operation.outputs[0];
    return is_only ? readers[0] : nullptr;
  }

  bool append(op::Convolve& convolve, const Operation& next) {
    if (const auto* clamp = std::get_if<op::Clamp>(&next.kind)) return append_clamp(convolve, *clamp);
    const auto requantization = as_requantization(graph_, next);
    if (!requantization || requantization->dst_type != convolve.dst_type) return false;
    // The copy into a concatenation requantizes as it goes, and sooner than a table.
    const std::vector<Operation*>& readers = readers_[next.outputs[0]];
    if (readers.size() == 1 && readers[0] && std::holds_alternative<op::Concat>(readers[0]->kind)) return false;
    return append_to_table(convolve, *requantization);
  }

  const Graph& graph_;
  std::vector<Operation>& operations_;
  std::map<TensorId, std::vector<Operation*>> readers_;  ///< Null stands for the partition's caller.
};

}  // namespace

void fold(const Graph& graph, std::vector<Operation>& operations, std::vector<TensorId>& outputs) {
  drop_identities(graph, operations, outputs);
  Merger(graph, operations, outputs).run();
  for (Operation& operation : operations) {
    const auto requantization = as_requantization(graph, operation);
    if (requantization && !requantization->needs_division()) {
      std::get<op::Convert>(operation.kind).rounding = Rounding::reciprocal_even;
    }
  }
}

}  // namespace qkiln::ort
