#include "graph/weight_store.h"

#include <functional>
#include <string_view>
#include <tuple>

namespace qkiln::ort {
namespace {

auto reading_of(const WeightsDesc& desc) {
  return std::tie(desc.type, desc.out_channels, desc.in_channels, desc.groups, desc.kernel, desc.stride, desc.dilation,
                  desc.order);
}

}  // namespace

std::string WeightStore::key_of(const Value& weights) const {
  if (names_are_unique_) return weights.name;
  const std::string_view bytes(static_cast<const char*>(weights.constant.value().data), weights.constant->bytes);
  return weights.name + " " + std::to_string(std::hash<std::string_view>()(bytes));
}

PackedWeights WeightStore::packed(const op::Convolve& convolve, const Value& weights,
                                  std::vector<std::int32_t> zero_points, Executor* executor) {
  const std::string key = key_of(weights);
  const bool is_transposed = convolve.spread.has_value();
  {
    const std::scoped_lock lock(mutex_);
    for (auto [each, end] = entries_.equal_range(key); each != end; ++each) {
      const Entry& entry = each->second;
      if (entry.is_transposed == is_transposed && entry.weights.desc().zero_points == zero_points &&
          reading_of(entry.weights.desc()) == reading_of(convolve.weights_desc)) {
        return entry.weights;
      }
    }
  }
  // Unlocked, since the executor's threads may be running other partitions that wait here.
  PackedWeights result =
      convolve.pack(weights.constant.value(), std::move(zero_points), convolve.hint, engine_, executor);
  const std::scoped_lock lock(mutex_);
  entries_.emplace(key, Entry{is_transposed, result});
  return result;
}

}  // namespace qkiln::ort
