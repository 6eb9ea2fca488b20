#pragma once

#include <memory>

#include "isa/target.h"
#include "kernels/convolution.h"

namespace qkiln::kernels {

/// For large tensors, this aims the streams of a `Lookahead`, and gives it to the kernel's calls. If that would gain
/// nothing, the kernel is returned as it is.
[[nodiscard]] std::unique_ptr<ConvolutionKernel> with_lookahead(std::unique_ptr<ConvolutionKernel> kernel,
                                                                const ConvolutionProblem& problem,
                                                                const isa::Target& target);

}  // namespace qkiln::kernels
