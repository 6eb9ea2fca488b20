#pragma once

// The part of a plan that says which outputs make a box, and where in the scratch their source is staged.

#include "kernels/dense/plan.h"

namespace qkiln::kernels::dense {

/// The plan has its staging, its tile and its passes.
void cut_into_boxes(Plan& plan, const Format& format, const isa::Target& target);

}  // namespace qkiln::kernels::dense
