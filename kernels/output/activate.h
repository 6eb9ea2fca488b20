#pragma once

#include "kernels/output/records.h"

namespace qkiln::kernels {

/// The output step for activations that need 32-bit lanes. On the way to integers, bounds and tables are cheaper once
/// the values are narrow, and are left to that step.
void activate(const Records& records, const Tile& values, const OutputSpec& spec);

/// `value >= 0 ? value : value * slope`.
void leak(isa::Emitter& emit, isa::Vector value, const isa::Operand& slope);

/// `value = 2^value`, as curves.h defines it. Borrows two registers for each.
void raise_two(isa::Emitter& emit, isa::VectorSpan values);

}  // namespace qkiln::kernels
