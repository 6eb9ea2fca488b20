#pragma once

#include "engine/kernel_factory.h"

namespace qkiln::engine::portable {

inline constexpr std::string_view backend_name = "portable";

/// For the engine's estimates: plain loops take a cycle or two for each element that they read.
inline Work plain_work(Index rows, double elements_each) { return {.rows = rows, .cycles_each = 2 * elements_each}; }

/// Plain loops over the defining formulas, for processors and systems that cannot run generated code. It shares no
/// planner, packer or driver with the other backends, so it is also the tests' oracle.
class Factory final : public KernelFactory {
 public:
  explicit Factory(std::size_t cache_budget) : cache_budget_(cache_budget) {}

  CacheStats cache_stats() const override { return {.budget = cache_budget_}; }
  std::unique_ptr<Weights> pack(const kernels::WeightsView& weights) const override;
  std::unique_ptr<Weights> leave_unpacked(const kernels::WeightsView& layout) const override;
  std::unique_ptr<kernels::ConvolutionKernel> make(const kernels::ConvolutionProblem& problem, const Weights& weights,
                                                   PlanReport& report) const override;
  [[gnu::cold]] std::unique_ptr<reorder::Kernel> make(const reorder::Problem& problem,
                                                      PlanReport& report) const override;
  std::unique_ptr<kernels::PoolingKernel> make(const kernels::PoolingProblem& problem,
                                               PlanReport& report) const override;
  std::unique_ptr<kernels::ElementwiseKernel> make(const kernels::ElementwiseProblem& problem,
                                                   PlanReport& report) const override;
  std::unique_ptr<kernels::ChannelSumKernel> make(const kernels::ChannelSumProblem& problem,
                                                  PlanReport& report) const override;
  std::unique_ptr<kernels::ResizeKernel> make(const kernels::ResizeProblem& problem, PlanReport& report) const override;
  std::unique_ptr<kernels::NormalizationKernel> make(const kernels::NormalizationProblem& problem,
                                                     PlanReport& report) const override;
  std::unique_ptr<reorder::QuantizerKernel> make(const reorder::QuantizerProblem& problem,
                                                 PlanReport& report) const override;

 private:
  std::size_t cache_budget_;
};

}  // namespace qkiln::engine::portable
