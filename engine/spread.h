#pragma once

#include <algorithm>

#include "isa/base/float_mode.h"
#include "isa/base/tiled_kernel.h"
#include "qkiln/executor.h"

namespace qkiln::engine {

/// Who runs a job: an executor's threads, or else the calling thread, which takes one part of it.
struct Workers {
  Executor* executor = nullptr;
  Part part{};

  [[nodiscard]] int concurrency() const { return executor != nullptr ? std::max(executor->concurrency(), 1) : 1; }
};

/// The most threads that a job is worth. Its cost is counted in bytes moved, or in eight multiply-adds for a byte;
/// a thread's share should take a few microseconds, or waking it costs more than it gains.
[[nodiscard]] inline Index useful_threads(double cost) {
  constexpr double least_share = 48 * 1024;
  return static_cast<Index>(std::clamp(cost / least_share, 1.0, double{INT32_MAX}));
}

/// Calls `body(task, tiles)` so that the calls cover the workers' tiles once. Tasks are numbered below `most_tasks`.
template <class Body>
void spread(const TiledKernel& kernel, const Workers& workers, Index most_tasks, const Body& body) {
  const auto run = [&](int task, Part part) {
    const Range tiles = share_of(kernel.tile_count(), part);
    if (tiles.size() > 0) in_standard_float_mode([&] { body(task, tiles); });
  };
  const auto tasks = static_cast<int>(std::min({Index{workers.concurrency()}, most_tasks, kernel.tile_count()}));
  if (tasks <= 1) {
    run(0, workers.part);
  } else {
    workers.executor->parallel_for(tasks, [&](int task) { run(task, {.index = task, .count = tasks}); });
  }
}

}  // namespace qkiln::engine
