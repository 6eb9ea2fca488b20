#pragma once

// The arithmetics that are exact on bytes with `Dot::paired`, as the dense and cropped families choose among them.

#include <algorithm>

#include "kernels/product/panels.h"

namespace qkiln::kernels::product {

/// Offers listed steps for the runs of `listed`, with a mirror too if that has one, and the family's format with signed
/// steps.
///
/// Each needs a look at the weights, which is taken only if it could beat the best and `rival_cycles`. `estimate` gives
/// the `Work` of one of the family's formats.
template <class FamilyFormat>
void consider_paired_bytes(Offer<FamilyFormat>& best, const WeightReader& weights, const isa::Target& target,
                           const Format& listed, const FamilyFormat& with_signs, double rival_cycles,
                           const auto& estimate) {
  const isa::ProductTuning& tuning = target.tuning.product;
  const int narrow = ceil_div(tuning.listed_channels, target.lanes());
  const Index wide_channels = std::min<Index>(tuning.wide_listed_channels, weights.filter().group_outputs);
  const int wide = wide_channels > target.lanes() ? 2 : narrow;
  const Index depth = listed.runs * listed.run_bytes;
  const double least = real(least_steps(weights, depth));
  const auto at_best = [&](Arithmetic arithmetic, int panel_vectors) {
    FamilyFormat format{listed, {.all = least, .doubled = least}};
    format.arithmetic = arithmetic;
    format.panel_vectors = panel_vectors;
    return format;
  };
  const auto could_win = [&](const FamilyFormat& format) {
    return estimate(format).cycles() < std::min(best.cycles, rival_cycles);
  };
  const auto consider = [&](FamilyFormat format) {
    format.steps = sample_steps(format, weights, target);
    best.consider(format, estimate(format));
    return format.steps.all;
  };
  if (could_win(at_best(Arithmetic::listed, wide))) {
    // Plain steps show how often pairs are unsafe, and so which of the others are worth a sample.
    const double growth = consider(at_best(Arithmetic::listed, narrow)) / real(listed.runs * listed.steps_per_run());
    const auto consider_if = [&](bool is_likely, Arithmetic arithmetic, int vectors) {
      if (arithmetic == Arithmetic::mirrored && listed.arithmetic != Arithmetic::mirrored) return;
      if (is_likely && could_win(at_best(arithmetic, vectors))) consider(at_best(arithmetic, vectors));
    };
    const bool may_widen = wide != narrow && growth <= tuning.most_steps_to_widen;
    const bool doubles_wide = may_widen && growth <= tuning.most_steps_to_double_wide;
    // A narrow tile is higher, and reads out of order what no longer stays in L1.
    const Index tile_bytes = 2 * depth * tile_pixels(target, isa::Operands::doubled_bytes, narrow, 0);
    const bool waits_for_l2 = tile_bytes > target.l1_bytes && !target.has_fast_l2();
    consider_if(doubles_wide, Arithmetic::listed, wide);
    consider_if(may_widen, Arithmetic::mirrored, wide);
    consider_if(!may_widen || !(doubles_wide || waits_for_l2), Arithmetic::mirrored, narrow);
  }
  if (could_win(with_signs) && weights.fits_in_bytes_with_either_sign())
    best.consider(with_signs, estimate(with_signs));
}

}  // namespace qkiln::kernels::product
