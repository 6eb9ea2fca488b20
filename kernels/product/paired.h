#pragma once

// The arithmetics that are exact on bytes with `Dot::paired`, as the dense and cropped families choose among them.

#include <algorithm>
#include <cmath>

#include "kernels/product/panels.h"

namespace qkiln::kernels::product {

/// Offers listed, doubled and mirrored steps for runs of `run_bytes`, and the family's format with signed steps.
///
/// Each needs a look at the weights, which is taken only if it could beat `rival_cycles`. `estimate` gives the `Work`
/// of one of the family's formats.
template <class FamilyFormat>
void consider_paired_bytes(Offer<FamilyFormat>& best, const WeightReader& weights, const isa::Target& target,
                           Index run_bytes, const FamilyFormat& with_signs, double rival_cycles, const auto& estimate) {
  const isa::ProductTuning& tuning = target.tuning.product;
  const int narrow = ceil_div(tuning.listed_channels, target.lanes());
  const Index wide_channels = std::min<Index>(tuning.wide_listed_channels, weights.filter().group_outputs);
  const int wide = wide_channels > target.lanes() ? 2 : narrow;
  const auto consider = [&](Arithmetic arithmetic, int panel_vectors) {
    FamilyFormat listed{{.arithmetic = arithmetic, .run_bytes = run_bytes, .panel_vectors = panel_vectors}, 1};
    if (estimate(listed).cycles() > rival_cycles) return HUGE_VAL;
    listed.steps = sample_steps(listed, weights, target);
    best.consider(listed, estimate(listed));
    return listed.steps;
  };
  // Plain steps show how often pairs are unsafe, and so which one of the others is worth a sample.
  const double growth = consider(Arithmetic::listed, narrow) / real(ceil_div(run_bytes, step_bytes));
  if (growth <= tuning.most_steps_to_double) consider(Arithmetic::doubled, wide);
  if (best.format->arithmetic != Arithmetic::doubled) {
    consider(Arithmetic::mirrored, growth <= tuning.most_steps_to_widen ? wide : narrow);
  }
  const Work work = estimate(with_signs);
  if (work.cycles() < std::min(best.cycles, rival_cycles) && weights.fits_in_bytes_with_either_sign()) {
    best.consider(with_signs, work);
  }
}

}  // namespace qkiln::kernels::product
