#pragma once

#include "reorder/plan.h"

namespace qkiln::reorder {

/// For a transpose whose rows, columns and tile are chosen. It decides whether the driver fetches each box first, or
/// each tile a later one's lines, and from how far ahead.
void plan_fetching(NestPlan& planned, const isa::Target& target);

}  // namespace qkiln::reorder
