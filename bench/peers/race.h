#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "files/shape_list.h"
#include "problems/job.h"

namespace qkiln::bench {

struct Result {
  std::string entrant{};
  tools::Microseconds best = tools::Microseconds::max();
  /// Of a peer's outputs, those that are more than one step from the exact value.
  std::optional<double> wrong_percent{};
};

// Each of these times rivals on one row, in turns, and gives the best turn of each. A peer that cannot do the row is
// left out.

/// qkiln and every peer on one thread; for a reorder, memcpy too.
std::vector<Result> race_speed(const tools::ListRow& row, Isa isa, int rounds);
/// qkiln with a cold and a warm cache, and oneDNN without its cache.
std::vector<Result> race_planning(const tools::ListRow& row, Isa isa, int rounds);
/// qkiln and oneDNN, each on one thread and on two.
std::vector<Result> race_threads(const tools::ListRow& row, Isa isa, int rounds);

}  // namespace qkiln::bench
