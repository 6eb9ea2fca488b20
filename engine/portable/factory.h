#pragma once

#include "engine/kernel_factory.h"

namespace qkiln::engine::portable {

/// Plain loops over the defining formulas, for processors and systems that cannot run generated code. It shares no
/// planner, packer or driver with the other backends, so it is also the tests' oracle.
class Factory final : public KernelFactory {
 public:
  explicit Factory(std::size_t cache_budget) : cache_budget_(cache_budget) {}

  CacheStats cache_stats() const override { return {.budget = cache_budget_}; }
  std::unique_ptr<Weights> pack(const kernels::WeightsView& weights) const override;
  std::unique_ptr<kernels::ConvolutionKernel> make(const kernels::ConvolutionProblem& problem, const Weights& weights,
                                                   PlanReport& report) const override;
  std::unique_ptr<reorder::Kernel> make(const reorder::Problem& problem, PlanReport& report) const override;
  std::unique_ptr<kernels::PoolingKernel> make(const kernels::PoolingProblem& problem,
                                               PlanReport& report) const override;
  std::unique_ptr<kernels::AddKernel> make(const kernels::AddProblem& problem, PlanReport& report) const override;

 private:
  std::size_t cache_budget_;
};

}  // namespace qkiln::engine::portable
