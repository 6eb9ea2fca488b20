#pragma once

// Runs at a pitch that is a multiple of a large power of two all start in a few sets of L1. So do neighbours at a pitch
// that is just beside one: at 4,097 bytes, 64 in a row start in the same set. That costs a transpose in two ways:
//
// - More lines than a set has ways evict each other before they are used up.
// - Short runs that start in one set are slow even if each line is touched once. They must reach several more sets.

#include "base/aligned.h"
#include "reorder/plan.h"

namespace qkiln::reorder {

/// Whether even direct neighbours among these runs start in one set, and the runs are more than it holds.
[[nodiscard]] bool overfill_one_set(Index runs, Index pitch, const isa::Target& target);

/// Whether the rows of the side that is not transposed use only a few sets.
[[nodiscard]] bool has_crowded_rows(const NestPlan& planned, const isa::Target& target);
/// The columns that a box needs to spread the stores of such rows, or 0. Loads gain nothing by more columns.
[[nodiscard]] Index columns_that_spread(const NestPlan& planned, const isa::Target& target);
/// Whether the columns of a box's transposed side would evict each other.
[[nodiscard]] bool has_crowded_columns(const NestPlan& planned, const isa::Target& target);

/// Crowded columns pass through a buffer on the stack, which has a run for each.
struct BoxBuffer {
  static constexpr Index bytes = Index{40} * 1024;

  Index columns;
  Index run_bytes;

  /// An odd number of lines, which uses every set.
  [[nodiscard]] constexpr Index pitch() const { return run_bytes + cache_line; }
};

/// For a nest whose fetching is planned.
[[nodiscard]] BoxBuffer buffer_for(const NestPlan& planned, const isa::Target& target);

}  // namespace qkiln::reorder
