#include "problems/timing.h"

#include <algorithm>

namespace qkiln::tools {

Timing summarize(std::vector<Microseconds> samples) {
  std::ranges::sort(samples);
  return {.best = samples.front(), .median = samples[samples.size() / 2]};
}

Timing time_calls(const std::function<void()>& call, Microseconds duration) {
  using Clock = std::chrono::steady_clock;
  std::vector<Microseconds> samples;
  const auto begin = Clock::now();
  for (auto end = begin; samples.size() < 3 || end - begin < duration;) {
    const auto start = Clock::now();
    call();
    end = Clock::now();
    samples.emplace_back(end - start);
  }
  return summarize(std::move(samples));
}

}  // namespace qkiln::tools
