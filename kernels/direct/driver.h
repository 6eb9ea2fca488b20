#pragma once

#include <memory>

#include "kernels/direct/plan.h"

namespace qkiln::kernels::direct {

/// `code` is that of the plan's spec. The weights and the target must outlive the kernel.
[[nodiscard, gnu::cold]] std::unique_ptr<ConvolutionKernel> make_kernel(Plan plan, const PackedView& weights,
                                                                        const isa::Target& target,
                                                                        isa::SharedCode code);

}  // namespace qkiln::kernels::direct
