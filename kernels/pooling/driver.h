#pragma once

#include <memory>

#include "kernels/pooling/generator.h"

namespace qkiln::kernels::pooling {

[[nodiscard]] Spec spec_for(const PoolingProblem& problem, const isa::Target& target);

/// `code` is that of the problem's spec.
[[nodiscard, gnu::cold]] std::unique_ptr<PoolingKernel> make_kernel(const PoolingProblem& problem,
                                                                    const isa::Target& target, isa::SharedCode code);

}  // namespace qkiln::kernels::pooling
