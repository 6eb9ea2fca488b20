#pragma once

// Softmax and layer normalization. Their sums are of integers, so the order of adding cannot show in a result.

#include <cmath>
#include <cstddef>

#include "base/kernel.h"
#include "qkiln/normalization.h"

namespace qkiln::kernels {

/// A validated descriptor that is not empty, with both pixel strides given.
using NormalizationProblem = NormalizationDesc;

struct NormalizationCall {
  const std::byte* src = nullptr;
  std::byte* dst = nullptr;
  const NormalizationValues& values;
  float rate = 1;  ///< For softmax: the power of two that one step of the source stands for.
  float dst_reciprocal = 1;
};

using NormalizationKernel = Kernel<NormalizationCall>;

/// Softmax sums its powers, which are at most 1, as multiples of the reciprocal of this.
inline constexpr float softmax_unit = 0x1p30F;

/// What a pixel's statistics come to: each value has `centre` taken off, and is later multiplied by `factor`.
struct PixelFactors {
  float centre = 0;
  float factor = 1;

  [[nodiscard]] static PixelFactors of_softmax(std::int32_t largest, std::int64_t sum_of_powers) {
    return {static_cast<float>(largest), static_cast<float>(softmax_unit / real(sum_of_powers))};
  }

  [[nodiscard]] static PixelFactors of_layer_norm(Index count, std::int64_t sum, std::int64_t sum_of_squares,
                                                  const NormalizationValues& values) {
    const __int128_t spread = __int128_t{count} * sum_of_squares - __int128_t{sum} * sum;
    const double scale = values.src.scale;
    const double variance = static_cast<double>(spread) / (real(count) * real(count)) * scale * scale;
    return {static_cast<float>(real(sum) / real(count)),
            spread == 0 ? 0 : static_cast<float>(scale / std::sqrt(variance + values.epsilon))};
  }
};

}  // namespace qkiln::kernels
