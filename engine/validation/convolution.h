#pragma once

#include <string>

#include "engine/validation/common.h"
#include "kernels/convolution.h"
#include "qkiln/convolution.h"

namespace qkiln::engine {

/// The view refers to the descriptor and the weights.
[[nodiscard]] kernels::WeightsView validate(const WeightsDesc& desc, ConstBuffer weights, const InputHint& hint);

struct ValidConvolution {
  kernels::ConvolutionProblem problem{};  ///< With a batch of at least 1, so that an empty one can be planned.
  Rows src{};
  Rows dst{};
};

[[nodiscard]] ValidConvolution validate(const ConvolutionDesc& desc, const kernels::Filter& filter, std::size_t rank);

void validate(const QuantizationValues& values, const kernels::ConvolutionProblem& problem);

/// The problem as one line of text.
[[nodiscard]] std::string describe(const WeightsDesc& weights, const ConvolutionDesc& desc);

}  // namespace qkiln::engine
