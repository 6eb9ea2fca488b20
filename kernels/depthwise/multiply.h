#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/depthwise/format.h"
#include "kernels/output/stage.h"

namespace qkiln::kernels::depthwise {

struct MultiplySpec {
  Format format{};
  int channels = 0;  ///< In the panel.
  int tile_pixels = 0;
  std::uint32_t tile_widths = 0;  ///< Bit `n` is set if a row may need a tile of `n` pixels.
  OutputSpec output{};
};

struct MultiplyArguments {
  const std::byte* staged = nullptr;  ///< The panel's first vector in the first cell.
  Index rows = 0;
  Index pixels = 0;            ///< In each row.
  Index staged_row_pitch = 0;  ///< From one output row to the next.
  Index filter_row_pitch = 0;  ///< From one row of the filter to the next.
  Index filter_plane_gap = 0;  ///< From just after the last row of one of its planes, to the first of the next.
  const std::byte* weights = nullptr;

  std::byte* dst = nullptr;
  Index dst_pitch = 0;
  Index dst_row_pitch = 0;
  const std::byte* residual = nullptr;
  Index residual_pitch = 0;
  Index residual_row_pitch = 0;
  StageArguments stage{};
};

/// Emits a function that computes rows of outputs for one panel of channels.
void emit_multiply(isa::Emitter& emit, isa::Entry<MultiplyArguments> entry, const MultiplySpec& spec);

}  // namespace qkiln::kernels::depthwise
