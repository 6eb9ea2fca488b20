#pragma once

// The part of a plan that says which outputs make a box, and where in the scratch their source is staged.

#include "kernels/dense/plan.h"

namespace qkiln::kernels::dense {

enum class Staging { none, sheets, strip };

/// The plan has its tile and its passes.
void cut_into_boxes(Plan& plan, const Format& format, const isa::Target& target, Staging staging);

}  // namespace qkiln::kernels::dense
