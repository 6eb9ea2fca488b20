#pragma once

// The arithmetics that are exact on bytes with `Dot::paired`, as the dense and cropped families choose among them.

#include <algorithm>

#include "kernels/product/panels.h"

namespace qkiln::kernels::product {

/// Offers listed and mirrored steps for runs of `run_bytes`, and the family's format with signed steps.
///
/// Each needs a look at the weights, which is taken only if it could beat `rival_cycles`. `estimate` gives the `Work`
/// of one of the family's formats.
template <class FamilyFormat>
void consider_paired_bytes(Offer<FamilyFormat>& best, const WeightReader& weights, const isa::Target& target,
                           Index run_bytes, const FamilyFormat& with_signs, double rival_cycles, const auto& estimate) {
  for (const Arithmetic arithmetic : {Arithmetic::listed, Arithmetic::mirrored}) {
    FamilyFormat listed{listed_format(arithmetic, run_bytes, target), 1};
    if (estimate(listed).cycles() > rival_cycles) continue;
    listed.steps = sample_steps(listed, weights, target);
    best.consider(listed, estimate(listed));
  }
  const Work work = estimate(with_signs);
  if (work.cycles() < std::min(best.cycles, rival_cycles) && weights.fits_in_bytes_with_either_sign()) {
    best.consider(with_signs, work);
  }
}

}  // namespace qkiln::kernels::product
