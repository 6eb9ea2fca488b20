#pragma once

#include <memory>

#include "qkiln/executor.h"
#include "qkiln/export.h"

namespace qkiln {

/// A small executor for programs that have none. The calling thread takes part, so `n` threads means `n - 1` workers.
///
/// Idle workers spin briefly and then sleep. A call that finds the pool busy (from inside a task, or from another
/// thread) runs its tasks on the calling thread, and so does every call in a forked child.
class QKILN_API ThreadPool final : public Executor {
 public:
  /// With 0, as many threads as the affinity mask and the cgroup's CPU quota allow.
  explicit ThreadPool(int threads = 0);
  ~ThreadPool() override;

  [[nodiscard]] int concurrency() const override;
  using Executor::parallel_for;
  void parallel_for(int count, Task task) override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace qkiln
