#include "graph/fold.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <span>
#include <utility>

#include "graph/concatenations.h"
#include "graph/signs.h"
#include "graph/tables.h"

namespace qkiln::ort {
namespace {

bool changes_nothing(const Graph& graph, const Operation& operation) {
  // Every group ends in a clamp, so this is the common case.
  if (const auto* clamp = std::get_if<op::Clamp>(&operation.kind); clamp && !clamp->is_per_channel())
    return *clamp == op::Clamp::none(*graph.values[operation.inputs[0]].type);
  const std::optional<op::Table> table = as_table(graph, operation);
  return table && *table == op::Table::identity(*graph.values[operation.inputs[0]].type);
}

/// Lets a requantization multiply by the reciprocal of its scale, if that gives the same for every value.
void avoid_division(const Graph& graph, Operation& operation) {
  using Convert = op::Convert;
  auto* convert = std::get_if<Convert>(&operation.kind);
  const std::optional<op::Table> divided = convert != nullptr ? as_table(graph, operation) : std::nullopt;
  if (!divided) return;
  const std::vector<TensorId>& in = operation.inputs;
  const Affine src = affine_of(graph, in[Convert::src_scale], in[Convert::src_zero_point]);
  const Affine dst = affine_of(graph, in[Convert::dst_scale], in[Convert::dst_zero_point]);
  const auto multiplied = [&](float stored) {
    return quantize(dequantize(stored, src) * (1 / dst.scale), {.scale = 1, .zero_point = dst.zero_point},
                    convert->dst_type);
  };
  if (divided == op::Table::of(*graph.values[in[Convert::src]].type, convert->dst_type, multiplied)) {
    convert->rounding = Rounding::reciprocal_even;
  }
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

void drop_unread(std::vector<Operation>& operations, const std::vector<TensorId>& outputs) {
  std::set<TensorId> read(outputs.begin(), outputs.end());
  for (Operation& operation : std::views::reverse(operations)) {
    if (std::ranges::any_of(operation.outputs, [&](TensorId id) { return read.contains(id); })) {
      read.insert(operation.inputs.begin(), operation.inputs.end());
    } else {
      operation.outputs.clear();
    }
  }
  std::erase_if(operations, [](const Operation& operation) { return operation.outputs.empty(); });
}

/// Makes a convolution look up what it would have stored.
bool append_table(op::Convolve& convolve, const op::Table& table) {
  const DataType type = convolve.dst_type;
  const op::Clamp clamp = convolve.clamp.value_or(op::Clamp::none(type));
  if (table.dst_type != type || clamp.is_per_channel()) return false;
  const auto clamped = [&](float stored) { return std::clamp(stored, clamp.low[0], clamp.high[0]); };
  convolve.table = convolve.table.value_or(op::Table::of(type, type, clamped)).then(table);
  convolve.clamp.reset();
  return true;
}

void append_clamp(std::optional<op::Clamp>& first, DataType type, const op::Clamp& second) {
  if (!first) first = op::Clamp::none(type);
  first->then_at_least(second.low);
  first->then_at_most(second.high);
}

/// A convolution pads with its source's zero point, and only the spatial axes.
bool prepend_pad(const Graph& graph, const Operation& padded, Operation& operation) {
  const auto& pad = std::get<op::Pad>(padded.kind);
  const std::optional<Dims>& pads = graph.values[padded.inputs[1]].indices;
  auto* convolve = std::get_if<op::Convolve>(&operation.kind);
  if (convolve == nullptr || !convolve->window || convolve->window->same || convolve->spread ||
      pad.mode != op::Pad::Mode::constant || !pads)
    return false;
  const TensorId zero_point = operation.inputs[op::Convolve::src_zero_point];
  if (zero_point != no_tensor && !graph.values[zero_point].constant) return false;
  if (pad.value != (zero_point == no_tensor ? 0 : numbers_of<std::int32_t>(graph, zero_point).at(0))) return false;

  const std::span begin = std::span(*pads).first(pads->size() / 2);
  const std::span end = std::span(*pads).last(begin.size());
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
      if (operation.outputs.empty()) continue;
      if (std::holds_alternative<op::Pad>(operation.kind)) {
        Operation* next = only_reader_of(operation);
        if (next == nullptr || next->inputs[0] != operation.outputs[0] || !prepend_pad(graph_, operation, *next))
          continue;
        next->inputs[0] = operation.inputs[0];
        operation.outputs.clear();
        continue;
      }
      for (Operation* next = only_reader_of(operation); next && append(operation, *next);
           next = only_reader_of(operation)) {
        operation.outputs = std::exchange(next->outputs, {});
      }
    }
    // Of two convolutions that meet in a sum, the later one has its operand ready.
    for (Operation& operation : std::views::reverse(operations_)) join_sum(operation);
    std::erase_if(operations_, [](const Operation& operation) { return operation.outputs.empty(); });
  }

 private:
  Operation* only_reader_of(const Operation& operation) {
    const std::vector<Operation*>& readers = readers_[operation.outputs[0]];
    return readers.size() == 1 ? readers[0] : nullptr;
  }

  bool append(Operation& operation, const Operation& next) {
    if (next.inputs[0] != operation.outputs[0]) return false;
    if (auto* convolve = std::get_if<op::Convolve>(&operation.kind)) return append(*convolve, next);
    const auto* clamp = std::get_if<op::Clamp>(&next.kind);
    if (clamp == nullptr || clamp->is_per_channel()) return false;
    const auto append_to = [&](auto* first) {
      if (first != nullptr) append_clamp(first->clamp, first->dst_type, *clamp);
      return first != nullptr;
    };
    return append_to(std::get_if<op::Combine>(&operation.kind)) ||
           append_to(std::get_if<op::ScaleShift>(&operation.kind));
  }

  bool append(op::Convolve& convolve, const Operation& next) {
    if (const auto* clamp = std::get_if<op::Clamp>(&next.kind); clamp && !convolve.table) {
      if (clamp->is_per_channel() && !convolve.window) return false;
      append_clamp(convolve.clamp, convolve.dst_type, *clamp);
      return true;
    }
    // The copy into a concatenation requantizes as it goes, and sooner than a table.
    const Operation* reader = only_reader_of(next);
    if (std::holds_alternative<op::Convert>(next.kind) && reader && std::holds_alternative<op::Concat>(reader->kind))
      return false;
    const std::optional<op::Table> table = as_table(graph_, next);
    return table && append_table(convolve, *table);
  }

  /// The convolution moves to the sum's place, by which the other operand has been computed.
  void join_sum(Operation& operation) {
    auto* convolve = std::get_if<op::Convolve>(&operation.kind);
    Operation* next = convolve != nullptr && !operation.outputs.empty() ? only_reader_of(operation) : nullptr;
    const auto* sum = next != nullptr ? std::get_if<op::Combine>(&next->kind) : nullptr;
    if (sum == nullptr || sum->kind != ElementwiseKind::add || sum->dst_type != convolve->dst_type ||
        convolve->spread || convolve->is_batched)
      return;
    const bool comes_first = next->inputs[1] == operation.outputs[0];
    convolve->residual = {.sum = *sum, .comes_first = comes_first, .partial = operation.outputs[0]};
    operation.inputs[op::Convolve::addend] = next->inputs[comes_first ? 0 : 1];
    operation.outputs = next->outputs;
    *next = std::exchange(operation, {});
  }

  const Graph& graph_;
  std::vector<Operation>& operations_;
  std::map<TensorId, std::vector<Operation*>> readers_;  ///< Null stands for the partition's caller.
};

}  // namespace

void fold(Graph& graph, std::vector<Operation>& operations, std::vector<TensorId>& outputs, const Engine& engine) {
  drop_identities(graph, operations, outputs);
  tabulate(graph, operations, outputs, engine);
  drop_identities(graph, operations, outputs);
  nest_concatenations(graph, operations);
  drop_unread(operations, outputs);
  Merger(graph, operations, outputs).run();
  make_unsigned(graph, operations, outputs);
  drop_identities(graph, operations, outputs);
  for (Operation& operation : operations) avoid_division(graph, operation);
}

}  // namespace qkiln::ort
