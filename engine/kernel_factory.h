#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "kernels/convolution.h"
#include "kernels/elementwise/problem.h"
#include "kernels/normalization/problem.h"
#include "kernels/pooling/problem.h"
#include "kernels/resize/problem.h"
#include "reorder/dynamic/problem.h"
#include "reorder/problem.h"

namespace qkiln::engine {

/// What happened while one plan was made, for the log.
struct PlanReport {
  bool is_logged = false;  ///< If not, no reason need be put into words.
  int cache_hits = 0;
  int cache_misses = 0;
  std::vector<std::string> declined{};  ///< Each names another kernel, and says why it was not chosen.
};

/// Weights in the form of the factory that packed them.
class Weights {
 public:
  Weights() = default;
  Weights(const Weights&) = delete;
  Weights& operator=(const Weights&) = delete;
  virtual ~Weights() = default;

  [[nodiscard]] virtual std::size_t size_bytes() const = 0;
};

/// A backend. It turns validated problems into kernels, and may be called from many threads.
///
/// Every backend takes every legal problem, so none falls back to another. Within a backend, the report says why other
/// kernels were not chosen. Only reorders can be empty.
class KernelFactory {
 public:
  KernelFactory() = default;
  KernelFactory(const KernelFactory&) = delete;
  KernelFactory& operator=(const KernelFactory&) = delete;
  virtual ~KernelFactory() = default;

  [[nodiscard]] virtual CacheStats cache_stats() const = 0;

  [[nodiscard]] virtual std::unique_ptr<Weights> pack(const kernels::WeightsView& weights) const = 0;
  /// Stands for a matrix that comes with each call. The view has no data, and its zero points outlive the result.
  [[nodiscard]] virtual std::unique_ptr<Weights> leave_unpacked(const kernels::WeightsView& layout) const = 0;

  /// The weights come from one of those. They and the factory outlive every kernel.
  [[nodiscard]] virtual std::unique_ptr<kernels::ConvolutionKernel> make(const kernels::ConvolutionProblem& problem,
                                                                         const Weights& weights,
                                                                         PlanReport& report) const = 0;
  [[nodiscard]] virtual std::unique_ptr<reorder::Kernel> make(const reorder::Problem& problem,
                                                              PlanReport& report) const = 0;
  [[nodiscard]] virtual std::unique_ptr<kernels::PoolingKernel> make(const kernels::PoolingProblem& problem,
                                                                     PlanReport& report) const = 0;
  [[nodiscard]] virtual std::unique_ptr<kernels::ElementwiseKernel> make(const kernels::ElementwiseProblem& problem,
                                                                         PlanReport& report) const = 0;
  [[nodiscard]] virtual std::unique_ptr<kernels::ChannelSumKernel> make(const kernels::ChannelSumProblem& problem,
                                                                        PlanReport& report) const = 0;
  [[nodiscard]] virtual std::unique_ptr<kernels::ResizeKernel> make(const kernels::ResizeProblem& problem,
                                                                    PlanReport& report) const = 0;
  [[nodiscard]] virtual std::unique_ptr<kernels::NormalizationKernel> make(const kernels::NormalizationProblem& problem,
                                                                           PlanReport& report) const = 0;
  [[nodiscard]] virtual std::unique_ptr<reorder::QuantizerKernel> make(const reorder::QuantizerProblem& problem,
                                                                       PlanReport& report) const = 0;
};

}  // namespace qkiln::engine
