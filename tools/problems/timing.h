#pragma once

#include <functional>
#include <vector>

#include "problems/job.h"

namespace qkiln::tools {

struct Timing {
  Microseconds best{};
  Microseconds median{};
};

/// `samples` must not be empty.
Timing summarize(std::vector<Microseconds> samples);

/// Times each call alone, over and over until `duration` has passed, and at least three times.
Timing time_calls(const std::function<void()>& call, Microseconds duration = std::chrono::milliseconds(45));

}  // namespace qkiln::tools
