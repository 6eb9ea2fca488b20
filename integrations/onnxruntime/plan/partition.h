#pragma once

#include <list>
#include <mutex>
#include <utility>

#include "graph/program.h"
#include "plan/plan.h"
#include "plan/planner.h"

namespace qkiln::ort {

/// Runs a program for any number of callers at once. Each borrows a workspace, which keeps plans for the input shapes
/// that it has seen most recently, so a run in the steady state plans nothing.
class Partition {
 public:
  explicit Partition(Program program) : program_(std::move(program)) {}

  /// The profile may be null.
  void run(Call& call, Profile* profile);

 private:
  struct Workspace {
    Memos memos;
    std::list<std::pair<Dims, Plan>> plans;  ///< By their inputs' shapes and sizes. The most recently used first.
    Dims shapes;                             ///< Those of the current call, each after its length.
  };

  [[nodiscard]] Plan& plan_for(const Call& call, Workspace& workspace) const;

  const Program program_;
  std::mutex mutex_;
  std::list<Workspace> idle_;  ///< The most recently used first.
};

}  // namespace qkiln::ort
