#pragma once

#include <algorithm>
#include <array>
#include <atomic>

#include "isa/base/aligned.h"
#include "isa/base/float_mode.h"
#include "isa/base/tiled_kernel.h"
#include "qkiln/executor.h"

namespace qkiln::engine {

/// Who runs a job: an executor's threads, or else the calling thread, which takes one part of it.
struct Workers {
  Executor* executor = nullptr;
  Part part{};
  /// Asked once, since the scratch is checked against it.
  int concurrency = executor != nullptr ? std::max(executor->concurrency(), 1) : 1;
};

/// The most threads that a job is worth. Its cost is counted in bytes moved, or in eight multiply-adds for a byte;
/// a thread's share should take a few microseconds, or waking it costs more than it gains.
[[nodiscard]] inline Index useful_threads(double cost) {
  constexpr double least_share = 48 * 1024;
  return static_cast<Index>(std::clamp(cost / least_share, 1.0, double{INT32_MAX}));
}

/// The end of each task's share, in pieces that go to whoever comes first. Cores differ in speed, by design or because
/// they have other work, and equal shares would leave the fast ones waiting.
class Leftovers {
 public:
  /// With more tasks, the others keep their shares whole.
  static constexpr int most_owners = 32;

  Leftovers(Index tiles, int tasks, bool worthwhile)
      : tiles_(tiles), tasks_(tasks), owners_(worthwhile ? std::min(tasks, most_owners) : 0) {}

  /// Runs the start of the task's share, then its pieces, then those that others have not reached.
  template <class Run>
  void work(int task, const Run& run) {
    if (task >= owners_) {
      run(share_of(tiles_, {.index = task, .count = tasks_}));
      return;
    }
    run(piece(task, 0));
    for (int turn = 0; turn < owners_; ++turn) {
      const int owner = (task + turn) % owners_;
      for (std::size_t next = ++taken_[owner].count; next + 1 < cuts.size(); next = ++taken_[owner].count) {
        run(piece(owner, next));
      }
    }
  }

 private:
  /// In sixteenths of a share.
  static constexpr std::array cuts{0, 10, 12, 14, 15, 16};

  struct alignas(cache_line) Counter {
    std::atomic<unsigned> count = 0;
  };

  [[nodiscard]] Range piece(int owner, std::size_t number) const {
    const Range share = share_of(tiles_, {.index = owner, .count = tasks_});
    const auto cut = [&](std::size_t at) { return share.begin + share.size() * cuts[at] / cuts.back(); };
    return {cut(number), cut(number + 1)};
  }

  Index tiles_;
  int tasks_;
  int owners_;
  std::array<Counter, most_owners> taken_;
};

/// Calls `body(task, tiles)` so that the calls cover the workers' tiles once. A task may get several calls, one after
/// another. Tasks are numbered below the workers' concurrency and below `most_tasks`, which is what the job is worth.
template <class Body>
void spread(const TiledKernel& kernel, const Workers& workers, Index most_tasks, const Body& body) {
  const auto run = [&](int task, Range tiles) {
    if (tiles.size() > 0) in_standard_float_mode([&] { body(task, tiles); });
  };
  const auto tasks = static_cast<int>(std::min({Index{workers.concurrency}, most_tasks, kernel.tile_count()}));
  if (tasks <= 1) {
    run(0, share_of(kernel.tile_count(), workers.part));
    return;
  }
  // The smallest piece must outweigh the cost of claiming it.
  Leftovers leftovers(kernel.tile_count(), tasks, most_tasks >= 4 * tasks);
  workers.executor->parallel_for(tasks,
                                 [&](int task) { leftovers.work(task, [&](Range tiles) { run(task, tiles); }); });
}

}  // namespace qkiln::engine
