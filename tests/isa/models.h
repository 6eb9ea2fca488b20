#pragma once

// What each of the emitter's enumerated operations computes, one lane at a time.

#include <functional>

#include "trial.h"

namespace qkiln::testing {

struct Model {
  /// Empty for a number beyond the enumeration. An operation with one operand ignores the second.
  std::function<Bits(const Bits& a, const Bits& b)> result{};
  bool takes_floats = false;
};

Model model_of(isa::Op op);
Model model_of(isa::Unary op);
/// Lanes where it holds are all ones.
Model model_of(isa::Comparison comparison);

/// The type of lane that a shift works on; none for a number beyond the enumeration.
std::optional<Lane> lane_of(isa::Shift op);
Index shifted(isa::Shift op, Index value, Index bits);

/// The sum of the products within one lane of `sum_bytes`.
Index dot(Lane first, const Bits& a, Lane second, const Bits& b, int sum_bytes, int lane);

}  // namespace qkiln::testing
