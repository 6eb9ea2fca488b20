#pragma once

#include <pthreadpool.h>

#include <cstddef>

#include "qkiln/executor.h"

namespace qkiln {

/// Runs work on a pthreadpool, which it does not own. With a null pool, work runs on the calling thread.
/// The thread count is fixed at construction, so scratch sizes stay valid.
/// pthreadpool cannot nest: inside one of the pool's own tasks, use `run_part`.
class PthreadpoolExecutor final : public Executor {
 public:
  explicit PthreadpoolExecutor(pthreadpool_t pool)
      : pool_(pool), threads_(static_cast<int>(pthreadpool_get_threads_count(pool))) {}

  [[nodiscard]] int concurrency() const override { return threads_; }

  using Executor::parallel_for;
  void parallel_for(int count, Task task) override {
    if (count <= 0) return;
    const pthreadpool_task_1d_t call = [](void* erased, std::size_t index) {
      (*static_cast<const Task*>(erased))(static_cast<int>(index));
    };
    pthreadpool_parallelize_1d(pool_, call, &task, static_cast<std::size_t>(count), 0);
  }

 private:
  pthreadpool_t pool_;
  int threads_;
};

}  // namespace qkiln
