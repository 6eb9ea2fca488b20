#pragma once

#include <list>
#include <mutex>
#include <utility>

#include "graph/program.h"
#include "plan/plan.h"

namespace qkiln::ort {

/// Runs a program for any number of callers at once. Each borrows a workspace, which keeps plans for the input shapes
/// that it has seen most recently, so a run in the steady state plans nothing and allocates nothing.
class Partition {
 public:
  explicit Partition(Program program) : program_(std::move(program)) {}

  void run(Call& call);

 private:
  struct Workspace {
    std::list<Plan> plans;  ///< The most recently used first.
    Block arena;
    Block scratch;
  };

  void run_in(Workspace& workspace, Call& call) const;

  const Program program_;
  std::mutex mutex_;
  std::list<Workspace> idle_;  ///< The most recently used first.
};

}  // namespace qkiln::ort
