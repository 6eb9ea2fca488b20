#pragma once

// Exact byte products on targets without a fused dot product.
//
// There, bytes are a quarter faster than words, but two neighbouring products saturate if their weights are large and
// of one sign. The packer sees the weights, so it can cut them into steps that are all safe:
//
//  - A step may start at any byte. What an unsafe pair cannot take is left to the next step, which starts there.
//  - A step may read a mirror of the source, whose odd bytes hold 255 - x. That negates every other weight, and a pair
//    that is unsafe with one sign is safe with the other.
//  - Weights that are all 0 need no step.

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/weight_matrix.h"

namespace qkiln::kernels::dense {

struct SafeSteps {
  std::vector<std::int32_t> offsets{};   ///< Of each step's four source bytes. There is at least one.
  std::vector<std::int8_t> weights{};    ///< [step][lane][4].
  std::vector<std::uint32_t> missing{};  ///< What the mirror leaves out of each lane's sum.
};

/// For one panel: the rows `outputs`, padded with zeros to `lanes`. `mirror_offset` is that of the layout.
[[nodiscard]] SafeSteps find_safe_steps(const WeightMatrix& matrix, Range outputs, int lanes, Index mirror_offset);

}  // namespace qkiln::kernels::dense
