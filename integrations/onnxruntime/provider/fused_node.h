#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "graph/graph.h"
#include "plan/partition.h"
#include "provider/ort_api.h"
#include "provider/session.h"
#include "provider/thread_census.h"

namespace qkiln::ort {

/// A partition, as ONNX Runtime calls it.
///
/// The graph that a provider is shown has the file's constants. Those that the caller supplies in their place arrive
/// only as inputs, so a partition is compiled in its first run, unless the options drop the constants.
class FusedNode : public OrtNodeComputeInfo {
 public:
  FusedNode(std::shared_ptr<Session> session, const Ort::ConstGraph& source, const Ort::ConstNode& fused);

 private:
  void compute(const Ort::KernelContext& context);
  void compile(Executor* executor);

  std::shared_ptr<Session> session_;
  std::vector<TensorId> inputs_;
  std::vector<TensorId> outputs_;
  ThreadCensus census_;

  std::mutex mutex_;  ///< Guards the first run, which sets these.
  Graph graph_;       ///< Until it is compiled.
  std::optional<Partition> partition_;
  Ort::Allocator allocator_{nullptr};
};

}  // namespace qkiln::ort
