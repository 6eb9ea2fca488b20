#pragma once

#include <memory>

#include "isa/target.h"
#include "kernels/convolution.h"

namespace qkiln::kernels {

/// Padding holds the source's zero point. Where that comes with each call, this writes it into the scratch before the
/// kernel runs. Any other kernel is returned as it is.
[[nodiscard]] std::unique_ptr<ConvolutionKernel> with_dynamic_padding(std::unique_ptr<ConvolutionKernel> kernel,
                                                                      const ConvolutionProblem& problem,
                                                                      const isa::Target& target);

}  // namespace qkiln::kernels
