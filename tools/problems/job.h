#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "problems/problem.h"
#include "qkiln/engine.h"
#include "qkiln/executor.h"

namespace qkiln::tools {

using Microseconds = std::chrono::duration<double, std::micro>;

/// What a job writes.
struct Output {
  Tensor dst{};
  Tensor compensation{.type = DataType::s32};  ///< Empty, but for a reorder that asks for it.
  Tensor scales{.type = DataType::f32};        ///< Empty, but for dynamic quantization.
  Tensor zero_points{.type = DataType::s32};   ///< Likewise.
};

/// A problem that is packed, planned and prepared on one engine, so that running it is the library's `run` alone.
class Job {
 public:
  Job() = default;
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  [[nodiscard]] virtual const std::string& kernel_name() const = 0;
  /// A reorder's is its whole buffer, flat.
  [[nodiscard]] virtual Dims output_shape() const = 0;
  /// Buffers that hold junk, or what the problem says they held before.
  [[nodiscard]] virtual Output make_output() const = 0;

  virtual void run(Output& output, Executor* executor) = 0;
  virtual void run_part(Output& output, Part part) = 0;

  /// Plans once more, and returns the time of the plan's constructor alone.
  [[nodiscard]] virtual Microseconds time_planning() const = 0;
};

/// `problem` must outlive the job. `concurrency` is the most that an executor given to `run` will have.
/// Throws `Error` if the problem is illegal.
std::unique_ptr<Job> prepare(const Problem& problem, const Engine& engine, int concurrency = 1);

}  // namespace qkiln::tools
