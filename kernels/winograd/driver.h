#pragma once

#include <memory>

#include "kernels/winograd/generator.h"

namespace qkiln::kernels::winograd {

struct Plan {
  Spec spec{};
  ConvolutionProblem problem{};
  TileGrid<3> patches{};   ///< Slices (batch and depth), and the rows and columns of outputs two at a time.
  TileGrid<2> boxes{};     ///< Runs of patches, and groups.
  Index most_patches = 0;  ///< In a box.
};

[[nodiscard]] Plan make_plan(const ConvolutionProblem& problem, const Weights& weights, const isa::Target& target);

/// `code` is that of the plan's spec. The weights must outlive the kernel.
[[nodiscard]] std::unique_ptr<ConvolutionKernel> make_kernel(const Plan& plan, const Weights& weights,
                                                             const isa::Target& target, isa::SharedCode code);

}  // namespace qkiln::kernels::winograd
