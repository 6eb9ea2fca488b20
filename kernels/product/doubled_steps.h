#pragma once

// Two byte steps can share the multiplication that widens them, if their sum fits in 16 bits too:
//
//     single     sum += widen(dot(a, v));  sum += widen(dot(b, w))      four multiplications
//     doubled    sum += widen(dot(a, v) + dot(b, w))                    three
//
// A word's *load* is the sum of its positive weights, and that of its negative ones. It bounds the word for any source.
// Two steps can be doubled if their loads add up to less than `safe_pair_sum`, in every word of the panel. With large
// weights few can. But listed steps may come in any order, and each may read the source or its mirror, so a step has
// dozens of choices.

#include "kernels/product/safe_steps.h"

namespace qkiln::kernels::product {

/// Moves the steps that can be doubled to the front, each beside its partner, and returns their number. `weights` are
/// those of all the steps. A step that changes to the mirror or from it changes its weights, its offset and the sums.
[[nodiscard]] Index double_steps(const SafeSteps& steps, std::span<std::byte> weights, const StepRules& rules);

}  // namespace qkiln::kernels::product
