#pragma once

#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "graph/graph.h"
#include "graph/operations.h"
#include "qkiln/engine.h"

namespace qkiln::ort {

/// The packed weights of a session. Nodes that read one constant in the same way share them, in any partition.
class WeightStore {
 public:
  explicit WeightStore(Engine engine) : engine_(std::move(engine)) {}

  [[nodiscard]] const Engine& engine() const { return engine_; }
  /// Two nested graphs may read one constant of an outer graph, or give one name to two of their own. Once there are
  /// any, constants are told apart by their contents too. Call it before any run.
  void expect_nested_graphs() { names_are_unique_ = false; }
  /// Any thread may call it.
  [[nodiscard]] PackedWeights packed(const op::Convolve& convolve, const Value& weights,
                                     std::vector<std::int32_t> zero_points, Executor* executor);

 private:
  struct Entry {
    bool is_transposed;
    PackedWeights weights;
  };

  [[nodiscard]] std::string key_of(const Value& weights) const;

  Engine engine_;
  bool names_are_unique_ = true;
  std::mutex mutex_;
  std::multimap<std::string, Entry> entries_;
};

}  // namespace qkiln::ort
