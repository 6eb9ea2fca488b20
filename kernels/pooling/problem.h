#pragma once

#include <atomic>
#include <cstddef>
#include <span>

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

constexpr bool sums_reals(PoolingKind kind) {
  return kind == PoolingKind::rescaled_average || kind == PoolingKind::rescaled_average_with_padding;
}

struct PoolingCall {
  const std::byte* src = nullptr;
  std::byte* dst = nullptr;
  PoolingValues values{};
  float multiplier = 1;  ///< For a global average.
};

using PoolingKernel = Kernel<PoolingCall>;

/// The first half of a large global average: the sum of each channel of one image. Any number of threads can add their
/// pixels to the same totals.
struct ChannelSumProblem {
  static constexpr Index most_channels = 256;

  DataType type = DataType::u8;
  Index pixels = 1;
  Index channels = 1;  ///< The most in one call.
  Index pitch = 0;
};

struct ChannelSumCall {
  const std::byte* src = nullptr;
  std::span<std::atomic<std::int64_t>> totals{};  ///< One for each channel to sum, and 0 at first.
};

using ChannelSumKernel = Kernel<ChannelSumCall>;

}  // namespace qkiln::kernels
