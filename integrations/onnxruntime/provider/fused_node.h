#pragma once

#include "graph/program.h"
#include "plan/partition.h"
#include "provider/ort_api.h"
#include "provider/thread_census.h"

namespace qkiln::ort {

/// A partition, as ONNX Runtime calls it.
class FusedNode : public OrtNodeComputeInfo {
 public:
  explicit FusedNode(Program program);

 private:
  Partition partition_;
  ThreadCensus census_;
};

}  // namespace qkiln::ort
