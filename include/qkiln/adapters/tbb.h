#pragma once

#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/partitioner.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include "qkiln/executor.h"

namespace qkiln {

/// Runs work on oneTBB. The concurrency is fixed at construction, so scratch sizes stay valid.
class TbbExecutor final : public Executor {
 public:
  /// Runs in whichever arena the caller is in.
  TbbExecutor() : concurrency_(tbb::this_task_arena::max_concurrency()) {}
  /// Runs in `arena`, which must outlive this.
  explicit TbbExecutor(tbb::task_arena& arena) : arena_(&arena), concurrency_(arena.max_concurrency()) {}

  [[nodiscard]] int concurrency() const override { return concurrency_; }

  using Executor::parallel_for;
  void parallel_for(int count, Task task) override {
    const auto loop = [&] {
      // Cancelling the caller's group must not skip tasks, which would leave the output half written.
      tbb::task_group_context uncancellable(tbb::task_group_context::isolated);
      // While it waits, this thread must not pick up an outer task, which might use the same thread-local scratch.
      tbb::this_task_arena::isolate(
          [&] { tbb::parallel_for(0, count, task, tbb::static_partitioner(), uncancellable); });
    };
    if (arena_ != nullptr) {
      arena_->execute(loop);
    } else {
      loop();
    }
  }

 private:
  tbb::task_arena* arena_ = nullptr;
  int concurrency_;
};

}  // namespace qkiln
