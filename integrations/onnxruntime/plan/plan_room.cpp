#include "plan/plan_room.h"

#include <algorithm>

namespace qkiln::ort {
namespace {

/// Plans may take a fixed amount of memory, or half as much as the weights do.
std::size_t plans_fitting(PlanRoom::Need need, std::size_t least_room) {
  constexpr std::size_t step_bytes = 2 << 10;
  return std::max(least_room, need.packed_bytes / 2) / step_bytes / std::max<std::size_t>(need.steps, 1);
}

}  // namespace

void PlanRoom::add(Need need) {
  steps_ += need.steps;
  packed_bytes_ += need.packed_bytes;
}

std::size_t PlanRoom::plans_to_keep(Need own) const {
  constexpr std::size_t partition_room = 8 << 20;
  constexpr std::size_t session_room = 32 << 20;
  constexpr std::size_t least_plans = 16;
  constexpr std::size_t most_plans = 128;
  const std::size_t fitting =
      std::min(plans_fitting(own, partition_room), plans_fitting({steps_, packed_bytes_}, session_room));
  return std::clamp(fitting, least_plans, most_plans);
}

}  // namespace qkiln::ort
