#include "plan/partition.h"

#include <algorithm>

#include "plan/lower.h"
#include "plan/planner.h"

namespace qkiln::ort {
namespace {

constexpr std::size_t most_plans = 16;

Plan make_plan(const Program& program, const Call& call) {
  Planner planner(program, call);
  for (const Operation& operation : program.operations) {
    std::visit([&](const auto& kind) { lower(planner, kind, operation); }, operation.kind);
  }
  return std::move(planner).finish();
}

}  // namespace

void Partition::run(Call& call) {
  // Splicing moves a workspace without allocating. One whose run fails is dropped.
  std::list<Workspace> borrowed;
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) borrowed.splice(borrowed.begin(), idle_, idle_.begin());
  run_in(borrowed.empty() ? borrowed.emplace_back() : borrowed.front(), call);
  const std::scoped_lock lock(mutex_);
  idle_.splice(idle_.begin(), borrowed);
}

void Partition::run_in(Workspace& workspace, Call& call) const {
  std::list<Plan>& plans = workspace.plans;
  const auto found = std::ranges::find_if(plans, [&](const Plan& plan) { return plan.fits(call); });
  if (found != plans.end()) {
    plans.splice(plans.begin(), plans, found);
  } else {
    plans.push_front(make_plan(program_, call));
    if (plans.size() > most_plans) plans.pop_back();
  }
  plans.front().run(call, workspace.arena, workspace.scratch);
}

}  // namespace qkiln::ort
