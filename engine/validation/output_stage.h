#pragma once

// Checks of the output stage, which convolutions and matrix products share.

#include <string>

#include "engine/validation/common.h"
#include "kernels/convolution.h"

namespace qkiln::engine {

void validate(const char* subject, const kernels::OutputSpec& output);
void validate(const char* subject, const QuantizationValues& values, const kernels::ConvolutionProblem& problem);

/// The end of a problem's line of text.
[[nodiscard]] std::string describe(Rescale rescale, Activation activation);

}  // namespace qkiln::engine
