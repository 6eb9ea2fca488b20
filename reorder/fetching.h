#pragma once

#include "reorder/plan.h"

namespace qkiln::reorder {

/// Whether the nest is too large for the caches that a core can count on.
[[nodiscard]] bool comes_from_memory(const NestPlan& planned, const isa::Target& target);

/// For a transpose whose rows, columns and tile are chosen. It decides whether the driver fetches each box first, or
/// each tile a later one's lines, and from how far ahead.
void plan_fetching(NestPlan& planned, const isa::Target& target);
/// For a nest of another kind, whose planes are chosen. Between blocks and pixels, each plane takes a little more of
/// the same scattered rows, which are then too many streams for the hardware.
void plan_fetching_of_blocks(NestPlan& planned, const isa::Target& target);

}  // namespace qkiln::reorder
