#pragma once

// A convolution as several others, each of which writes some of its outputs with weights of its own.

#include <memory>
#include <string_view>
#include <vector>

#include "isa/target.h"
#include "kernels/convolution.h"

namespace qkiln::kernels {

struct Component {
  ConvolutionProblem problem{};
  Index first_pixel = 0;  ///< Of the destination.
  /// Whether it has no outputs. The problem still has some, since its values must serve any size.
  bool is_empty = false;
};

struct PlannedComponent {
  Component component;
  std::unique_ptr<ConvolutionKernel> kernel;
};

/// A kernel that runs all the components. If one has more output channels than the whole, the values repeat.
[[nodiscard]] std::unique_ptr<ConvolutionKernel> make_composite(std::string_view prefix,
                                                                const ConvolutionProblem& whole,
                                                                std::vector<PlannedComponent> components,
                                                                const isa::Target& target);

}  // namespace qkiln::kernels
