#pragma once

#include "kernels/winograd/plan.h"

namespace qkiln::kernels::winograd {

/// Finds the addresses of some patches, so that the generated code knows no geometry. It writes them as
/// [subfilter][patch], and only those of the first subfilter have outputs.
void locate(const Plan& plan, const ConvolutionCall& call, Range patches, Patch* next);

}  // namespace qkiln::kernels::winograd
