#pragma once

#include <memory>

#include "kernels/add/generator.h"

namespace qkiln::kernels::add {

[[nodiscard]] inline Spec spec_for(const AddProblem& problem) { return {.type = problem.type}; }

/// `code` is that of the problem's spec.
[[nodiscard]] std::unique_ptr<AddKernel> make_kernel(const AddProblem& problem, isa::SharedCode code);

}  // namespace qkiln::kernels::add
