#include "plan/partition.h"

#include <algorithm>
#include <functional>
#include <string_view>

#include "plan/lower.h"
#include "plan/planner.h"

namespace qkiln::ort {
namespace {

std::size_t hash_of(const Dims& shapes) {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(shapes.data()), std::span(shapes).size_bytes()});
}

Plan make_plan(const Program& program, const Call& call, Memos& memos, ReorderStore& reorders) {
  Planner planner(program, call, memos, reorders);
  auto output = program.outputs.begin();
  const auto deliver_after = [&](std::size_t done) {
    for (; output != program.outputs.end() && output->operations_before == done; ++output) planner.deliver(*output);
  };
  deliver_after(0);
  for (std::size_t done = 0; const Operation& operation : program.operations) {
    planner.begin(operation);
    std::visit([&](const auto& kind) { lower(planner, kind, operation); }, operation.kind);
    deliver_after(++done);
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

Plan& Partition::plan_for(const Call& call, Workspace& workspace) {
  std::vector<KeptPlan>& plans = workspace.plans;
  Dims& shapes = workspace.shapes;
  shapes.clear();
  const auto append = [&](std::span<const std::int64_t> list) {
    shapes.push_back(std::ssize(list));
    shapes.insert(shapes.end(), list.begin(), list.end());
  };
  for (const Program::Input& input : program_.inputs) append(call.input_dims(input.index));
  for (const auto& [id, index] : program_.size_inputs) append(call.input_sizes(index));
  const std::size_t hash = hash_of(shapes);
  const auto found =
      std::ranges::find_if(plans, [&](const KeptPlan& kept) { return kept.hash == hash && kept.shapes == shapes; });
  if (found != plans.end()) {
    std::rotate(plans.begin(), found, found + 1);
    return *plans.front().plan;
  }
  auto plan = std::make_unique<Plan>(make_plan(program_, call, workspace.memos, reorders_));
  const PlanRoom::Need need{.steps = plan->entries.size(), .packed_bytes = program_.packed_bytes};
  if (!has_room_.exchange(true)) room_.add(need);
  plans.resize(std::min(plans.size(), room_.plans_to_keep(need) - 1));
  return *plans.insert(plans.begin(), {.hash = hash, .shapes = shapes, .plan = std::move(plan)})->plan;
}

}  // namespace qkiln::ort
