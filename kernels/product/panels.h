#pragma once

// A filter's weights as panels of any size: the offset of each as `Index`, and then the panels of each group in turn.

#include "kernels/product/packer.h"

namespace qkiln::kernels::product {

/// The one that takes these weights in regular steps, whatever their neighbours are.
[[nodiscard]] inline Arithmetic plain_arithmetic(const WeightReader& weights, const isa::Target& target) {
  if (target.dot != isa::Dot::fused) return Arithmetic::words;
  return weights.fits_in_bytes() ? Arithmetic::bytes : Arithmetic::shifted;
}

[[nodiscard]] Index count_panels(const Format& format, const Filter& filter, const isa::Target& target);

/// Calls `body` with each panel selected in a packer, its number, and the numbers that the same thread takes.
void for_each_panel(const Format& format, const WeightReader& weights, const isa::Target& target,
                    FunctionRef<void(PanelPacker&, Index number, Range share)> body);

/// `sampled` is what `sample_steps` gave, for a format of listed steps.
[[nodiscard]] PackedBlock pack_panels(const Format& format, const WeightReader& weights, const isa::Target& target,
                                      StepCount sampled);

/// Panels are numbered through all groups.
[[nodiscard]] inline const std::byte* panel_in(const PackedView& packed, Index panel) {
  return &packed.bytes[array_at<Index>(packed.bytes.data())[panel]];
}

/// A quick guess at the fewest steps that can take the first `run_bytes` weights: those of one output that are not 0.
[[nodiscard]] Index least_steps(const WeightReader& weights, Index run_bytes);

/// The listed steps that the first `run_bytes` weights of an output take, on average over a few panels.
[[nodiscard]] StepCount sample_steps(const Format& format, const WeightReader& weights, const isa::Target& target);

}  // namespace qkiln::kernels::product
