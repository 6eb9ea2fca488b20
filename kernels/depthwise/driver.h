#pragma once

#include <memory>

#include "kernels/depthwise/plan.h"

namespace qkiln::kernels::depthwise {

/// `code` is that of the plan's spec. The weights must outlive the kernel.
[[nodiscard]] std::unique_ptr<ConvolutionKernel> make_kernel(const Plan& plan, const Weights& weights,
                                                             const isa::Target& target, isa::SharedCode code);

}  // namespace qkiln::kernels::depthwise
