#pragma once

// What convolutions and matrix products share: a kernel with weights, the values of its output stage, and a scratch.

#include <memory>

#include "engine/operation.h"
#include "engine/validation/common.h"
#include "qkiln/convolution.h"

namespace qkiln {
namespace engine {

/// Weights, and the engine whose factory made them.
struct OwnedWeights {
  Engine engine;
  std::unique_ptr<const Weights> weights{};
};

class Layer {
 public:
  /// `subject` starts each message.
  template <class Describe>
  Layer(const char* subject, std::shared_ptr<const OwnedWeights> weights, const kernels::ConvolutionProblem& problem,
        const Describe& describe)
      : subject_(subject),
        weights_(std::move(weights)),
        problem_(problem),
        operation_(weights_->engine, describe, problem, *weights_->weights),
        scratch_per_task_(round_up(kernel().scratch_bytes(), cache_line)) {}

  [[nodiscard]] const kernels::ConvolutionKernel& kernel() const { return operation_.kernel(); }
  /// The same for any batch, so that one scratch serves them all.
  [[nodiscard]] Index scratch_bytes(int concurrency) const;

  /// Refuses values that were made for another layer, or hold nothing yet.
  [[nodiscard]] const Prepared<QuantizationValues>* values_of(const Quantization& quantization) const;
  /// The caller's scratch, of which a run needs as much as its tasks do.
  [[nodiscard]] Tensor scratch(Buffer buffer, const Work& work, const Workers& workers) const;

  /// Calls `body(call, share)`, where the call has the task's own scratch.
  template <class Body>
  void share_out(const Work& work, const Workers& workers, const kernels::ConvolutionCall& call,
                 const Body& body) const {
    engine::share_out(work, workers, [&](int task, const Share& share) {
      kernels::ConvolutionCall own = call;
      own.scratch = next_line(call.scratch) + task * scratch_per_task_;
      body(own, share);
    });
  }

 private:
  friend struct LayerValues;

  const char* subject_;
  std::shared_ptr<const OwnedWeights> weights_;
  kernels::ConvolutionProblem problem_;
  Operation<kernels::ConvolutionKernel> operation_;
  Index scratch_per_task_;
};

struct LayerValues {
  explicit LayerValues(const Layer& layer)
      : subject(layer.subject_),
        weights(layer.weights_),
        problem(layer.problem_),
        values(layer.kernel().make_values()) {}

  const char* subject;
  std::shared_ptr<const OwnedWeights> weights;
  kernels::ConvolutionProblem problem;
  std::unique_ptr<Prepared<QuantizationValues>> values;
  bool is_filled = false;
};

}  // namespace engine

struct Quantization::State : engine::LayerValues {
  using LayerValues::LayerValues;
};

}  // namespace qkiln
