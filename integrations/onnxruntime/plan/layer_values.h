#pragma once

#include <optional>
#include <vector>

#include "graph/operations.h"
#include "plan/planner.h"
#include "qkiln/convolution.h"

namespace qkiln::ort {

using Input = op::Convolve::Input;

/// The scales, zero points and bias of a convolution or a product, read from the operands of its step. Those are in the
/// order of `op::Convolve::Input`.
class LayerValues {
 public:
  explicit LayerValues(const op::Convolve& convolve) : convolve_(convolve) {}

  /// Reads them for the first run, and for every run if they vary.
  template <class Kernel>
  [[nodiscard]] const Quantization& quantization(const Kernel& kernel, const StepContext& context, bool values_vary) {
    if (!quantization_) {
      quantization_.emplace(kernel, read(context));
    } else if (values_vary) {
      quantization_->update(read(context));
    }
    return *quantization_;
  }
  /// For `Rescale::dynamic`.
  [[nodiscard]] Affine source(const StepContext& context);
  /// For a kernel with other weights.
  void forget() { quantization_.reset(); }

 private:
  [[nodiscard]] QuantizationValues read(const StepContext& context);
  [[nodiscard]] float scale(const StepContext& context, Input input);
  [[nodiscard]] std::int32_t zero_point(const StepContext& context, Input input);
  void read_multipliers(const StepContext& context);
  void keep_bias_from_wrapping();

  const op::Convolve& convolve_;
  std::optional<Quantization> quantization_;
  // Kept so that reading values again allocates nothing.
  std::vector<float> multipliers_, float_bias_, reals_;
  std::vector<std::int32_t> bias_, integers_;
};

/// The operands of a layer's step, up to the addend.
struct LayerOperands {
  LayerOperands(Planner& planner, const op::Convolve& convolve, const Operation& operation, View src,
                std::optional<View> weights);

  std::vector<std::optional<View>> views;
  bool values_vary = false;  ///< Whether its `Quantization` can change from run to run.
};

[[nodiscard]] Activation activation_of(const op::Convolve& convolve);

}  // namespace qkiln::ort
