#pragma once

// A filter's weights as panels of any size: the offset of each as `Index`, and then the panels of each group in turn.

#include <functional>

#include "kernels/packing.h"
#include "kernels/product/format.h"

namespace qkiln::kernels::product {

[[nodiscard]] Index count_panels(const Format& format, const Filter& filter, const isa::Target& target);
[[nodiscard]] Index table_bytes(const Format& format, const Filter& filter, const isa::Target& target);

/// Calls `body(outputs)` for each panel in turn.
void for_each_panel(const Format& format, const Filter& filter, const isa::Target& target,
                    const std::function<void(Range)>& body);

/// Panels are numbered through all groups.
[[nodiscard]] inline const std::byte* panel_in(const PackedView& packed, Index panel) {
  return &packed.bytes[array_at<Index>(packed.bytes.data())[panel]];
}

[[nodiscard]] Format listed_format(Arithmetic arithmetic, Index run_bytes, const isa::Target& target);

/// The listed steps that the first `run_bytes` weights of an output take, on average over a few panels.
[[nodiscard]] double sample_steps(const Format& format, const WeightReader& weights, const isa::Target& target);

}  // namespace qkiln::kernels::product
