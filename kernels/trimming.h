#pragma once

// A tap that lies in the padding for every output adds nothing, so a smaller filter without it gives the same sums.
// Five taps with a padding of 2, on two pixels:
//
//     output 0    .  .  x0 x1 .
//     output 1    .  x0 x1 .  .           three taps, with a padding of 1
//
// The trimmed filter is an ordinary one, of any family. The whole one serves inputs that reach further taps.

#include <array>
#include <optional>
#include <vector>

#include "kernels/composite.h"

namespace qkiln::kernels {

/// The taps that are kept along each axis.
using Trim = std::array<Range, 3>;

/// From the first tap that meets the image to the last, unless those are all.
[[nodiscard]] std::optional<Trim> trim_of(const Window& window);

[[nodiscard]] WeightsView trimmed(WeightsView weights, const Trim& trim);

/// The trimmed component and the whole one. One of them is empty.
[[nodiscard]] std::vector<Component> components_of(const ConvolutionProblem& problem, const Trim& trim);

}  // namespace qkiln::kernels
