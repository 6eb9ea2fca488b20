#pragma once

#include <cstddef>

#include "base/kernel.h"
#include "kernels/window.h"
#include "qkiln/pooling.h"

namespace qkiln::kernels {

/// Validated: every window has a tap inside the image. A global average's window is the image.
struct PoolingProblem {
  PoolingKind kind = PoolingKind::max;
  DataType type = DataType::u8;
  Index batch = 1;
  Index channels = 1;
  Window window{};
  Index src_pitch = 0;
  Index dst_pitch = 0;
};

struct PoolingCall {
  const std::byte* src = nullptr;
  std::byte* dst = nullptr;
  /// For a global average.
  std::int32_t src_zero_point = 0;
  std::int32_t dst_zero_point = 0;
  float multiplier = 1;
};

using PoolingKernel = Kernel<PoolingCall>;

}  // namespace qkiln::kernels
