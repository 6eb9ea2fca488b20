#pragma once

#include <memory>
#include <vector>

#include "isa/target.h"
#include "kernels/transposed/phases.h"

namespace qkiln::kernels::transposed {

struct PlannedPhase {
  Phase phase;
  std::unique_ptr<ConvolutionKernel> kernel;
};

/// A kernel that runs all the phases of the problem.
[[nodiscard]] std::unique_ptr<ConvolutionKernel> make_kernel(const ConvolutionProblem& problem,
                                                             std::vector<PlannedPhase> phases,
                                                             const isa::Target& target);

}  // namespace qkiln::kernels::transposed
