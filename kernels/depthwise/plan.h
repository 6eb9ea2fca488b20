#pragma once

#include <array>
#include <compare>
#include <string>

#include "kernels/depthwise/weights.h"

namespace qkiln::kernels::depthwise {

/// Everything that changes the generated code, and nothing else. Also the cache key.
struct Spec {
  /// The functions, in order.
  enum Function { stage_block, stage_tail, multiply_panel, multiply_tail };

  Layout layout{};
  /// Channels in a whole block or panel and in the last one; 0 where there is none.
  int block_channels = 0;
  int block_tail = 0;
  int panel_channels = 0;
  int panel_tail = 0;
  int window_bytes = 0;
  bool is_signed = false;
  int tile_pixels = 0;
  std::uint32_t tile_widths = 0;
  OutputSpec output{};

  auto operator<=>(const Spec&) const = default;
};

[[nodiscard]] isa::Assembly generate(const Spec& spec, const isa::Target& target);
[[nodiscard]] std::string name_of(const Spec& spec);

/// A spatial axis, cut into segments. Outputs that lie `spacing` apart form an undilated problem of their own over
/// every `dilation`-th input, and each such strand is cut into pieces of `piece` outputs.
struct Axis {
  WindowAxis window{};
  Index spacing = 1;
  Index stride = 1;         ///< Within a strand.
  Index staged_stride = 1;  ///< Less than `stride` if the windows leave gaps.
  Index piece = 1;
  Index src_step = 0;  ///< Bytes from one pixel to the next.
  Index dst_step = 0;

  [[nodiscard]] Index strands() const { return std::min(spacing, window.output); }
  [[nodiscard]] Index longest_strand() const { return ceil_div(window.output, spacing); }
  [[nodiscard]] Index segments() const { return strands() * ceil_div(longest_strand(), piece); }
  [[nodiscard]] Index staged_for(Index outputs) const { return (outputs - 1) * staged_stride + window.kernel; }
};

struct Plan {
  Spec spec{};
  ConvolutionProblem problem{};
  std::array<Axis, 3> axes{};
  TileGrid<4> boxes{};  ///< Images, and the segments of each axis.
  Index panels = 0;
  /// The scratch holds the staged cells, then the table of rows, then that of columns.
  Index staged_bytes = 0;
  Index most_rows = 0;
  Index scratch_bytes = 0;
};

[[nodiscard]] Plan make_plan(const ConvolutionProblem& problem, const Weights& weights, const isa::Target& target);

}  // namespace qkiln::kernels::depthwise
