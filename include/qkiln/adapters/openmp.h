#pragma once

#ifndef _OPENMP
#error "qkiln/adapters/openmp.h needs OpenMP: compile with -fopenmp, or link OpenMP::OpenMP_CXX in CMake"
#endif

#include <omp.h>

#include "qkiln/executor.h"

namespace qkiln {

/// Runs work in an OpenMP parallel region. The thread count is fixed at construction, so scratch sizes stay valid.
class OpenMpExecutor final : public Executor {
 public:
  /// With 0 or less, `omp_get_max_threads()`.
  explicit OpenMpExecutor(int threads = 0) : threads_(threads > 0 ? threads : omp_get_max_threads()) {}

  [[nodiscard]] int concurrency() const override { return threads_; }

  using Executor::parallel_for;
  void parallel_for(int count, Task task) override {
    // The team keeps its size even for few tasks, since GNU OpenMP ends the threads that a region leaves out.
#pragma omp parallel for schedule(static, 1) num_threads(threads_) if (count > 1)
    for (int index = 0; index < count; ++index) task(index);
  }

 private:
  int threads_;
};

}  // namespace qkiln
