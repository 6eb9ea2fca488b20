#pragma once

// What the jobs of all operations share.

#include <functional>

#include "problems/job.h"

namespace qkiln::tools {

inline constexpr std::uint8_t junk = 0xA5;

/// The part of a job that is the same for every operation. `make_plan` calls the plan's constructor and no more.
template <class Plan>
class PlannedJob : public Job {
 public:
  explicit PlannedJob(std::function<Plan()> make_plan) : make_plan_(std::move(make_plan)), plan_(make_plan_()) {}

  [[nodiscard]] const std::string& kernel_name() const final { return plan_.kernel_name(); }

  [[nodiscard]] Microseconds time_planning() const final {
    const auto start = std::chrono::steady_clock::now();
    const Plan again = make_plan_();
    return std::chrono::steady_clock::now() - start;
  }

 protected:
  [[nodiscard]] const Plan& plan() const { return plan_; }

 private:
  std::function<Plan()> make_plan_;
  Plan plan_;
};

template <class Plan>
Tensor make_scratch(const Plan& plan, int concurrency) {
  return Tensor::filled(DataType::u8, {static_cast<std::int64_t>(plan.scratch_bytes(concurrency))}, junk);
}

// matrix_jobs.cpp
std::unique_ptr<Job> prepare_matmul(const MatMulProblem& problem, const Engine& engine, int concurrency);
std::unique_ptr<Job> prepare_quantizer(const QuantizerProblem& problem, const Engine& engine);

}  // namespace qkiln::tools
