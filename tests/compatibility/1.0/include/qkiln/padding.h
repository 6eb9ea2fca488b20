#pragma once

#include "qkiln/types.h"

namespace qkiln {

/// Pixels added before and after each spatial axis. An empty list means none.
struct Padding {
  Dims begin{};
  Dims end{};

  bool operator==(const Padding&) const = default;
};

/// No padding: every window lies inside the image.
[[nodiscard]] inline Padding valid_padding() { return {}; }

/// The side that takes the odd pixel: `end` for TensorFlow and ONNX's SAME_UPPER, `begin` for SAME_LOWER.
enum class OddPixel { end, begin };

/// The least padding that gives `ceil(input / stride)` outputs on each axis. An empty stride or dilation means 1.
[[nodiscard]] QKILN_API Padding same_padding(const Dims& input, const Dims& kernel, const Dims& stride = {},
                                             const Dims& dilation = {}, OddPixel odd_pixel = OddPixel::end);

}  // namespace qkiln
