#pragma once

// How a kernel's work is shared out between threads.

#include <algorithm>
#include <array>
#include <atomic>

#include "base/aligned.h"
#include "base/function_ref.h"
#include "base/kernel.h"
#include "qkiln/executor.h"

namespace qkiln::engine {

/// Who runs a job: an executor's threads, or else the calling thread, which takes one part of it.
struct Workers {
  Executor* executor = nullptr;
  Part part{};
  /// Asked once, since the scratch is checked against it.
  int concurrency = executor != nullptr ? std::max(executor->concurrency(), 1) : 1;

  /// How many of the threads the work is worth, at least 1.
  [[nodiscard]] int threads_for(const Work& work) const;
};

void require_part(Part part);

/// A work, cut into a grid of shares so that the largest costs least. That may leave some of the tasks without one.
class Division {
 public:
  Division(const Work& work, int most_tasks);

  [[nodiscard]] int tasks() const { return row_cuts_ * panel_cuts_; }
  /// Empty from `tasks()` on.
  [[nodiscard]] Share share(int task) const;

 private:
  const Work& work_;
  int row_cuts_ = 1;
  int panel_cuts_ = 1;
};

/// The end of each task's share, in leftovers that go to whoever comes first: work stealing. Cores differ in speed, by
/// design or because they have other work, and equal shares would leave the fast ones waiting.
class Leftovers {
 public:
  /// With more tasks, the others keep their shares whole.
  static constexpr int most_owners = 32;

  Leftovers(const Work& work, const Division& division);

  /// Runs the start of the task's share, then its leftovers, then those that others have not reached.
  template <class Run>
  void work(int task, const Run& run) {
    if (task >= owners_) {
      run(division_.share(task));
      return;
    }
    run(between_cuts(task, 0));
    for (int turn = 0; turn < owners_; ++turn) {
      const int owner = (task + turn) % owners_;
      for (std::size_t next = ++taken_[owner].count; next + 1 < cuts.size(); next = ++taken_[owner].count) {
        run(between_cuts(owner, next));
      }
    }
  }

 private:
  /// In sixteenths of a share.
  static constexpr std::array cuts{0, 10, 12, 14, 15, 16};

  struct alignas(cache_line) Counter {
    std::atomic<unsigned> count = 0;
  };

  [[nodiscard]] Share between_cuts(int owner, std::size_t first) const;

  const Division& division_;
  Range Share::* side_ = &Share::rows;  ///< The one that is cut.
  Index unit_ = 1;                      ///< Of the cuts.
  int owners_ = 0;
  std::array<Counter, most_owners> taken_;
};

/// Calls `body(task, share)` so that the calls cover the workers' part of the work once. A task may get several calls,
/// one after another. Tasks are numbered below `workers.threads_for(work)`.
void share_out(const Work& work, const Workers& workers, FunctionRef<void(int, const Share&)> body);

}  // namespace qkiln::engine
