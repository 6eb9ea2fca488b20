#pragma once

// The matrix product at the heart of every dense convolution.

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>

#include "kernels/dense/layout.h"

namespace qkiln::kernels::dense {

struct MultiplySpec {
  Layout layout{};
  Index pixel_pitch = 0;  ///< Source bytes from one pixel to the next.
  int channels = 0;       ///< In each panel. With 0, the function is empty.
  bool has_bias = true;
  OutputSpec output{};

  auto operator<=>(const MultiplySpec&) const = default;
};

struct MultiplyArguments {
  const std::byte* src = nullptr;
  const Index* run_offsets = nullptr;  ///< From a pixel's start, for each run. Unused with a single run.
  Index pixels = 0;
  std::byte* dst = nullptr;
  Index dst_pitch = 0;

  Index panels = 0;
  const std::byte* weights = nullptr;
  const std::int32_t* steps = nullptr;
  const std::byte* ones = nullptr;
  const std::byte* channel_values = nullptr;
  const std::byte* shared_values = nullptr;

  mutable std::array<std::int32_t, 16> window_sums{};  ///< The function's own, for one tile.
};

/// Emits a function that takes `MultiplyArguments`. For each tile of pixels, it passes over the panels.
void emit_multiply(isa::Emitter& emit, const MultiplySpec& spec);

}  // namespace qkiln::kernels::dense
