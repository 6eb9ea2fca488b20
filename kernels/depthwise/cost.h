#pragma once

#include <optional>

#include "kernels/depthwise/format.h"

namespace qkiln::kernels::depthwise {

/// Of a layer's dot steps, those that are left once its lines skip the sweeps in the padding.
[[nodiscard]] double share_of_steps_taken(const Format& format, Window window);

/// The cost of a layer, where a row of the work is one output pixel and a panel is a band.
[[nodiscard]] Work estimate(const Format& format, const Filter& filter, Index batch, const isa::Target& target);
/// Likewise for `Schedule::cropped`, if that takes less than the estimate `by_lines`.
[[nodiscard]] std::optional<Work> estimate_cropped(const Format& format, const Filter& filter, Index batch,
                                                   const Work& by_lines, const isa::Target& target);

}  // namespace qkiln::kernels::depthwise
