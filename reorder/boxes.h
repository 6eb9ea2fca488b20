#pragma once

#include "reorder/plan.h"

namespace qkiln::reorder {

/// For a nest whose rows, columns and tile are chosen. It orders the other loops, picks the planes among them, and
/// decides whether boxes are fetched or buffered.
void cut_into_boxes(NestPlan& planned, const isa::Target& target);

}  // namespace qkiln::reorder
