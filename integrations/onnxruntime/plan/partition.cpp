#include "plan/partition.h"

#include <algorithm>

#include "plan/lower.h"
#include "plan/planner.h"

namespace qkiln::ort {
namespace {

/// Plans may take a fixed amount of memory, or half as much as the weights do.
std::size_t plans_to_keep(const Program& program, const Plan& plan) {
  constexpr std::size_t step_bytes = 2 << 10;
  constexpr std::size_t least_room = 8 << 20;
  constexpr std::size_t least_plans = 16;
  constexpr std::size_t most_plans = 128;
  const std::size_t room = std::max(least_room, program.packed_bytes / 2);
  return std::clamp(room / step_bytes / std::max<std::size_t>(plan.entries.size(), 1), least_plans, most_plans);
}

Plan make_plan(const Program& program, const Call& call, Memos& memos) {
  Planner planner(program, call, memos);
  for (const Operation& operation : program.operations) {
    planner.begin(operation);
    std::visit([&](const auto& kind) { lower(planner, kind, operation); }, operation.kind);
  }
  return std::move(planner).finish();
}

}  // namespace

void Partition::run(Call& call, Profile* profile) {
  // Splicing moves a workspace without allocating. One whose run fails is dropped.
  std::list<Workspace> borrowed;
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) borrowed.splice(borrowed.begin(), idle_, idle_.begin());
  plan_for(call, borrowed.empty() ? borrowed.emplace_back() : borrowed.front()).run(call, profile);
  const std::scoped_lock lock(mutex_);
  idle_.splice(idle_.begin(), borrowed);
}

Plan& Partition::plan_for(const Call& call, Workspace& workspace) const {
  auto& plans = workspace.plans;
  Dims& shapes = workspace.shapes;
  shapes.clear();
  const auto append = [&](std::span<const std::int64_t> list) {
    shapes.push_back(std::ssize(list));
    shapes.insert(shapes.end(), list.begin(), list.end());
  };
  for (const Program::Input& input : program_.inputs) append(call.input_dims(input.index));
  for (const auto& [id, index] : program_.size_inputs) append(call.input_sizes(index));
  if (const auto found = std::ranges::find(plans, shapes, &std::pair<Dims, Plan>::first); found != plans.end()) {
    plans.splice(plans.begin(), plans, found);
  } else {
    plans.emplace_front(shapes, make_plan(program_, call, workspace.memos));
    if (plans.size() > plans_to_keep(program_, plans.front().second)) plans.pop_back();
  }
  return plans.front().second;
}

}  // namespace qkiln::ort
