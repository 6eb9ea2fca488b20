#pragma once

#include <array>
#include <compare>
#include <string>
#include <vector>

#include "kernels/depthwise/multiply.h"
#include "kernels/regions.h"
#include "kernels/sliced_boxes.h"

namespace qkiln::kernels::depthwise {

/// Everything that changes the generated code, and nothing else. Also the cache key.
struct Spec {
  static constexpr isa::Entry<MultiplyArguments> multiply_bands{0};
  static constexpr isa::Entry<MultiplyArguments> multiply_tail{1};

  MultiplySpec bands{};   ///< With 0 channels if there is no whole band.
  int tail_channels = 0;  ///< 0 also if the code of the bands serves the tail.

  auto operator<=>(const Spec&) const = default;
};

[[nodiscard]] isa::Assembly generate(const Spec& spec, const isa::Target& target);
[[nodiscard]] std::string kind_of(const Spec& spec);
[[nodiscard]] std::string name_of(const Spec& spec);

struct Plan {
  Spec spec{};
  ConvolutionProblem problem{};
  /// In the format's order: planes, lines and columns. Only the columns have strands.
  std::array<CompactAxis, 3> axes{};
  std::array<Index, 3> src_pitches{};
  Index image_pitch = 0;
  /// The strands of all images, lines, columns of a strand, and planes. The last change fastest, since neighbouring
  /// planes read much the same source.
  SlicedBoxes boxes{};
  Work work{};  ///< The lines of the boxes, by the format's panels.
  Index lead_rows = 0;
  /// It follows the height and the batch, and so stays out of the spec.
  bool fetches_ahead = false;
  /// For `Schedule::cropped`, in place of the boxes and the table. The rows of the work are their pixels.
  std::vector<Region> regions{};
  Bunches bunches{};

  /// For `Schedule::rolling`, the boxes count so many even shares of a strand in place of its columns.
  int strand_shares = 1;

  /// For `Schedule::tiles`, the scratch holds the table, as [row][column]. After it come two more rows that describe
  /// the columns, and then the flags of a line's sweeps. For passes, it holds the parked sums.
  Index table_rows = 0;
  Index table_columns = 0;
  Index scratch_bytes = 0;
};

[[nodiscard]] Plan make_plan(const ConvolutionProblem& problem, const Format& format, const isa::Target& target);

}  // namespace qkiln::kernels::depthwise
