#pragma once

// docs/numerics.md, transcribed without regard to speed, to check portable itself.

#include <gtest/gtest.h>

#include <cstdint>
#include <vector>

#include "support/convolution_case.h"

namespace qkiln::testing {

/// The windows that a convolution or a pooling slides over one image.
struct Windows {
  Dims input{};
  Dims kernel{};
  Dims stride{};
  Dims dilation{};
  Padding padding{};

  static constexpr std::int64_t in_padding = -1;

  [[nodiscard]] Dims output() const;
  /// For each output pixel, the input pixel under each tap, or `in_padding`. All count in row-major order.
  [[nodiscard]] std::vector<std::vector<std::int64_t>> pixels() const;
};

/// Whether `portable` computes the formulas, and leaves the gaps alone.
::testing::AssertionResult portable_follows_the_formulas(const ConvolutionCase& problem);

}  // namespace qkiln::testing
