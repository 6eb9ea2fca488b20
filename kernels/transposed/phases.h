#pragma once

// A transposed convolution as several ordinary ones, none of which multiplies an inserted zero.
//
// Input `i` and tap `k` meet at position `i * stride + k * dilation`. Positions that are equal modulo the stride, a
// phase, are reached by the same taps. So a phase is a convolution with stride 1, by those taps in reverse, whose
// outputs lie a stride apart. With a stride of 2 and three taps:
//
//     position   0       1       2               3       4
//     phase 0    x0 w0           x0 w2 + x1 w0           x1 w2        filter [w2 w0]
//     phase 1            x0 w1                   x1 w1                filter [w1]
//
// Phases depend on the filter alone, so they are packed once. Padding only decides where each starts and ends.
//
// Few output channels fill more lanes if the phases along the width are folded into one filter; see folding.h.

#include <vector>

#include "kernels/folding.h"

namespace qkiln::kernels::transposed {

/// The weights of each phase, in row-major order of the phases. They refer to the same memory as `weights`.
[[nodiscard]] std::vector<WeightsView> phase_weights(const WeightsView& weights);

/// In the same order.
[[nodiscard]] std::vector<Component> phases_of(const ConvolutionProblem& problem);

/// Those of the phases along the other axes. Each is a filter over inputs that are spread along the width by the
/// stride. There are none unless taps reach all of them.
[[nodiscard]] std::vector<WeightsView> row_weights(WeightsView weights);

/// Those rows folded, and then the phases of the columns that they leave.
[[nodiscard]] std::vector<Component> phases_of(const ConvolutionProblem& problem, Fold fold);

}  // namespace qkiln::kernels::transposed
