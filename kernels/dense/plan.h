#pragma once

#include <compare>
#include <string>
#include <vector>

#include "kernels/dense/format.h"
#include "kernels/product/multiply.h"
#include "kernels/product/staging.h"

namespace qkiln::kernels::dense {

/// Everything that changes the generated code, and nothing else. Also the cache key.
struct Spec {
  static constexpr isa::Entry<product::MultiplyArguments> multiply_panels{0};
  static constexpr isa::Entry<product::MultiplyArguments> multiply_tail{1};
  static constexpr isa::Entry<product::CopyArguments> copy_rows{2};
  static constexpr isa::Entry<product::CopyArguments> copy_taps{3};
  static constexpr isa::Entry<product::CopyArguments> mirror{4};

  product::MultiplySpec panels{};  ///< With 0 channels if a group has no whole panel.
  int tail_channels = 0;
  product::CopySpec taps{};  ///< With 0 bytes if the source is read in place.
  /// If the source's pixels are contiguous, those that are copied as one: a row of the window, or some of a strip's.
  Index row_bytes = 0;
  product::Bundle bundle{};  ///< With several groups, `copy_rows` copies those of a strip.

  auto operator<=>(const Spec&) const = default;

  /// Whether the mirror takes a pass of its own over what is staged.
  [[nodiscard]] bool mirrors_afterwards() const {
    return panels.format.arithmetic == product::Arithmetic::mirrored && taps.mirror_offset == 0;
  }
};

[[nodiscard]] isa::Assembly generate(const Spec& spec, const isa::Target& target);
[[nodiscard]] std::string name_of(const Spec& spec);

/// With none, the source is read in place.
enum class Staging { none, sheets, strip };

struct Sheet {
  Index depth_tap = 0;
  Index row_tap = 0;     ///< The first that reads it.
  Index extra_rows = 0;  ///< Beyond one for each output row.
  Index offset = 0;      ///< In the scratch.
};

struct Box {
  Range slices;
  Range rows;
  Range columns;
  Index row_step = 1;  ///< A strip may take only every so many of the rows.

  [[nodiscard]] Index pixels() const { return slices.size() * ceil_div(rows.size(), row_step) * columns.size(); }
};

/// The largest box. With sheets it has several rows only if they are whole, and several slices likewise.
struct BoxSize {
  Index slices = 1;
  Index rows = 1;
  Index columns = 1;

  [[nodiscard]] bool is_one_row() const { return slices * rows == 1; }
};

struct Plan {
  Spec spec{};
  /// With all pixels in one row, if it is pointwise and they are adjacent, or if it can lie down.
  ConvolutionProblem problem{};
  BoxSize box{};
  /// The work's rows are whole rows of the output, or pixels where a box has only one.
  Work work{};
  Index tile_pixels = 0;
  Index group_panels = 0;     ///< The tail included.
  Index panels_per_pass = 0;  ///< As many as stay in the cache while the box's pixels pass by.
  Index panel_bytes = 0;
  Staging staging = Staging::none;
  std::vector<Sheet> sheets{};
  Range whole_windows{};  ///< For sheets: the output columns whose windows lie inside the image.
  Index strip_pitch = 0;  ///< Of its rows.
  Index item_pixels = 0;  ///< Those of a strip that `copy_rows` takes as one; 0 if it takes none.
  Index mirror_offset = 0;
  Aligned<Index> run_offsets{};
  Index scratch_bytes = 0;

  /// The product reads and stores at one pitch each. Where a box has no such pitches, each of its rows is a call.
  [[nodiscard]] bool calls_each_row() const { return staging == Staging::strip || !problem.outputs_are_adjacent(); }
};

/// Weights that come with a call are packed into the scratch, one pass at a time.
enum class Packing { beforehand, in_each_pass };

[[nodiscard]] Plan make_plan(const ConvolutionProblem& problem, const Format& format, const isa::Target& target,
                             Packing packing = Packing::beforehand);

}  // namespace qkiln::kernels::dense
