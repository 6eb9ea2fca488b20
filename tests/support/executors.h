#pragma once

#include "qkiln/executor.h"

namespace qkiln::testing {

/// Claims any concurrency and runs the tasks last to first, so that work is cut as for many threads, repeatably.
class BackwardExecutor final : public Executor {
 public:
  explicit BackwardExecutor(int concurrency) : concurrency_(concurrency) {}

  [[nodiscard]] int concurrency() const override { return concurrency_; }

  void parallel_for(int count, Task task) override {
    tasks_run_ += count;
    while (count-- > 0) task(count);
  }

  [[nodiscard]] int tasks_run() const { return tasks_run_; }

 private:
  int concurrency_;
  int tasks_run_ = 0;
};

}  // namespace qkiln::testing
