#pragma once

#include <optional>

#include "match/pattern.h"

namespace qkiln::ort {

/// How the integer sums of a Conv, Gemm or the like in f32 become its result: `(sum + bias + float_bias) * multiplier`.
/// That includes any BatchNormalization and constants for each channel that follow it.
struct Rescaling {
  TensorId weight_zero_points = no_tensor;
  TensorId bias = no_tensor;
  TensorId float_bias = no_tensor;
  TensorId multipliers = no_tensor;
  TensorId real_result = no_tensor;
  std::optional<Ending> ending{};  ///< None if the result is needed in f32.
};

[[nodiscard]] Rescaling take_rescaling(Pattern& pattern, const op::Convolve& convolve, const Quantized& src,
                                       const Quantized& weights);

}  // namespace qkiln::ort
