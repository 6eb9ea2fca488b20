#pragma once

#include <compare>
#include <string>
#include <vector>

#include "kernels/cropped/format.h"
#include "kernels/product/multiply.h"
#include "kernels/product/staging.h"
#include "kernels/regions.h"

namespace qkiln::kernels::cropped {

/// Everything that changes the generated code, and nothing else. Also the cache key.
struct Spec {
  static constexpr isa::Entry<product::MultiplyArguments> multiply_panels{0};
  static constexpr isa::Entry<product::MultiplyArguments> multiply_tail{1};
  static constexpr isa::Entry<product::GatherArguments> gather{2};
  static constexpr isa::Entry<product::CopyArguments> mirror{3};

  product::MultiplySpec panels{};  ///< With 0 channels if a group has no whole panel.
  int tail_channels = 0;
  product::CopySpec taps{};

  auto operator<=>(const Spec&) const = default;
};

[[nodiscard]] isa::Assembly generate(const Spec& spec, const isa::Target& target);
[[nodiscard]] std::string kind_of(const Spec& spec);
[[nodiscard]] std::string name_of(const Spec& spec);

struct Region : kernels::Region {
  Range work_rows{};
  Index row_pixels = 0;  ///< More where there are fewer taps, so that all rows of the work cost about the same.
};

inline constexpr int most_box_pieces = 16;

struct Plan {
  Spec spec{};
  ConvolutionProblem problem{};
  std::vector<Region> regions{};
  Work work{};
  Index group_panels = 0;  ///< The tail included.
  Index panel_bytes = 0;
  Index panels_per_pass = 0;
  Index tile_pixels = 0;
  Index least_tile_pixels = 0;  ///< That keep the core busy. It is no more than a whole tile has.
  /// The most that a box holds: outputs, and a staged pixel for each of their taps.
  Index box_pixels = 0;
  Index box_staged_pixels = 0;

  // The scratch holds the sheets, and then these lists.
  Index pixels_offset = 0;
  Index runs_offset = 0;
  Index scratch_bytes = 0;
};

[[nodiscard]] Plan make_plan(const ConvolutionProblem& problem, const Format& format, const isa::Target& target);

}  // namespace qkiln::kernels::cropped
