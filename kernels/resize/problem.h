#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "base/kernel.h"
#include "qkiln/types.h"

namespace qkiln::kernels {

/// Where one output lies along one axis: `weight` of the way from input `first` to input `second`.
struct Sample {
  std::int32_t first = 0;
  std::int32_t second = 0;
  float weight = 0;
};

struct ResizeAxis {
  Index input = 1;
  std::vector<Sample> samples{Sample{}};  ///< One for each output.

  [[nodiscard]] Index output() const { return std::ssize(samples); }
};

/// Validated, and with the coordinates resolved.
struct ResizeProblem {
  bool is_linear = false;  ///< Otherwise each output is a copy of its `first`.
  DataType type = DataType::u8;
  Index batch = 1;
  Index channels = 1;
  std::array<ResizeAxis, 3> axes{};  ///< Depth, height and width. Problems of lower rank have leading axes of size 1.
  Index src_pitch = 0;
  Index dst_pitch = 0;

  [[nodiscard]] Index output_pixels() const { return batch * axes[0].output() * axes[1].output() * axes[2].output(); }
};

struct ResizeCall {
  const std::byte* src = nullptr;
  std::byte* dst = nullptr;
  std::int32_t src_zero_point = 0;
  float ratio = 1;  ///< Of the source's scale to the destination's.
  std::int32_t dst_zero_point = 0;
};

using ResizeKernel = Kernel<ResizeCall>;

}  // namespace qkiln::kernels
