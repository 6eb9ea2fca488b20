#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "graph/program.h"
#include "plan/plan.h"
#include "plan/plan_room.h"
#include "plan/planner.h"

namespace qkiln::ort {

/// Runs a program for any number of callers at once. Each borrows a workspace, which keeps plans for the input shapes
/// that it has seen most recently, so a run in the steady state plans nothing.
class Partition {
 public:
  Partition(Program program, ReorderStore& reorders, PlanRoom& room)
      : program_(std::move(program)), reorders_(reorders), room_(room) {}

  /// The profile may be null.
  void run(Call& call, Profile* profile);

 private:
  struct KeptPlan {
    std::size_t hash = 0;  ///< Of the shapes, so that a search reads none that have left the cache.
    Dims shapes;           ///< The inputs' shapes and sizes, each after its length.
    std::unique_ptr<Plan> plan;
  };

  struct Workspace {
    Memos memos;
    std::vector<KeptPlan> plans;  ///< The most recently used first.
    Dims shapes;                  ///< Those of the current call.
  };

  [[nodiscard]] Plan& plan_for(const Call& call, Workspace& workspace);

  const Program program_;
  ReorderStore& reorders_;
  PlanRoom& room_;
  std::atomic<bool> has_room_ = false;
  std::mutex mutex_;
  std::list<Workspace> idle_;  ///< The most recently used first.
};

}  // namespace qkiln::ort
