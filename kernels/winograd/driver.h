#pragma once

#include <memory>

#include "kernels/winograd/plan.h"

namespace qkiln::kernels::winograd {

/// `code` is that of the plan's spec. The weights must outlive the kernel.
[[nodiscard]] std::unique_ptr<ConvolutionKernel> make_kernel(const Plan& plan, const Weights& weights,
                                                             const isa::Target& target, isa::SharedCode code);

}  // namespace qkiln::kernels::winograd
