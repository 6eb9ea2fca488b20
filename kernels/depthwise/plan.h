#pragma once

#include <array>
#include <compare>
#include <string>

#include "kernels/depthwise/multiply.h"
#include "kernels/depthwise/staging.h"

namespace qkiln::kernels::depthwise {

/// Everything that changes the generated code, and nothing else. Also the cache key.
struct Spec {
  static constexpr isa::Entry<StagingArguments> stage_band{0};
  static constexpr isa::Entry<StagingArguments> stage_tail{1};
  static constexpr isa::Entry<MultiplyArguments> multiply_panel{2};
  static constexpr isa::Entry<MultiplyArguments> multiply_tail{3};

  Format format{};
  /// Channels in a whole band or panel and in the last one; 0 where there is none.
  int band_channels = 0;
  int band_tail = 0;
  int panel_channels = 0;
  int panel_tail = 0;
  int source_bytes = 0;
  DataType src_type = DataType::u8;
  int tile_pixels = 0;
  std::uint32_t tile_widths = 0;
  OutputSpec output{};

  auto operator<=>(const Spec&) const = default;
};

[[nodiscard]] isa::Assembly generate(const Spec& spec, const isa::Target& target);
[[nodiscard]] std::string kind_of(const Format& format);
[[nodiscard]] std::string name_of(const Spec& spec);

/// A spatial axis, cut into the sides of boxes.
///
/// The generated code knows no dilation. Outputs that lie `spacing` apart read only every `dilation`-th input, so they
/// are an undilated problem of their own: a strand. With a dilation of 2, and boxes of 3 outputs:
///
///     output   0 1 2 3 4 5 6 7 8
///     strand   0 1 0 1 0 1 0 1 0
///     box      0 1 0 1 0 1 2 3 2
struct Axis {
  WindowAxis window{};
  Index spacing = 1;
  Index stride = 1;         ///< Within a strand.
  Index staged_stride = 1;  ///< Less than `stride` if the windows leave gaps.
  Index box_outputs = 1;
  Index src_pitch = 0;    ///< Bytes from one input to the next.
  Index dst_spacing = 0;  ///< The destination's pixels from one output to the next.

  [[nodiscard]] Index strands() const { return std::min(spacing, window.output); }
  [[nodiscard]] Index longest_strand() const { return ceil_div(window.output, spacing); }
  [[nodiscard]] Index boxes() const { return strands() * ceil_div(longest_strand(), box_outputs); }
  [[nodiscard]] Index staged_for(Index outputs) const { return (outputs - 1) * staged_stride + window.kernel; }
};

struct Plan {
  Spec spec{};
  ConvolutionProblem problem{};
  std::array<Axis, 3> axes{};  ///< In the format's order.
  TileGrid<4> boxes{};         ///< Images, and the boxes along each axis.
  Work work{};                 ///< Boxes by bands.
  /// The scratch holds the staged cells, then the table of rows, then that of columns.
  Index staged_bytes = 0;
  Index most_rows = 0;
  Index scratch_bytes = 0;
};

[[nodiscard]] Plan make_plan(const ConvolutionProblem& problem, const Format& format, const isa::Target& target);

}  // namespace qkiln::kernels::depthwise
