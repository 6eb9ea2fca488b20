#pragma once

#include "base/aligned.h"
#include "reorder/plan.h"

namespace qkiln::reorder {

/// Where a transpose's columns would evict each other from L1, that side of a box passes through a buffer on the stack.
struct BoxBuffer {
  static constexpr Index columns = 128;
  static constexpr Index run_bytes = 4 * cache_line;
  static constexpr Index pitch = run_bytes + cache_line;  ///< An odd number of lines, which uses every set.
};

/// For a nest whose rows, columns and tile are chosen. It orders the other loops, picks the planes among them, and
/// decides whether boxes are fetched or buffered.
void cut_into_boxes(NestPlan& planned, const isa::Target& target);

}  // namespace qkiln::reorder
