#pragma once

#include <array>
#include <compare>
#include <string>
#include <vector>

#include "kernels/cropped/format.h"
#include "kernels/product/multiply.h"
#include "kernels/product/staging.h"
#include "kernels/sliced_boxes.h"

namespace qkiln::kernels::cropped {

/// Everything that changes the generated code, and nothing else. Also the cache key.
struct Spec {
  static constexpr isa::Entry<product::MultiplyArguments> accumulate_panels{0};
  static constexpr isa::Entry<product::MultiplyArguments> accumulate_tail{1};
  static constexpr isa::Entry<product::MultiplyArguments> finish_panels{2};
  static constexpr isa::Entry<product::MultiplyArguments> finish_tail{3};
  static constexpr isa::Entry<product::GatherArguments> gather{4};

  product::MultiplySpec panels{};  ///< With 0 channels if a group has no whole panel.
  int tail_channels = 0;
  product::CopySpec taps{};
  Index sums_pitch = 0;
  OutputSpec output{};

  auto operator<=>(const Spec&) const = default;
};

[[nodiscard]] isa::Assembly generate(const Spec& spec, const isa::Target& target);
[[nodiscard]] std::string kind_of(const Spec& spec);
[[nodiscard]] std::string name_of(const Spec& spec);

struct Plan {
  Spec spec{};
  ConvolutionProblem problem{};
  SlicedBoxes boxes{};
  std::optional<std::size_t> shared_axis{};  ///< Of the boxes.
  /// For each tap along each axis, the outputs at which it lies inside the image.
  std::array<std::vector<Range>, 3> reach{};
  Work work{};             ///< Its rows are the slices of the boxes.
  Index group_panels = 0;  ///< The tail included.
  Index block_panels = 0;
  Index panel_bytes = 0;  ///< Of one tap.
  Index panels_per_pass = 0;
  Index tile_pixels = 0;

  // The scratch holds the sheet, and then these.
  Index sums_offset = 0;
  Index list_offset = 0;
  Index scratch_bytes = 0;
};

[[nodiscard]] Plan make_plan(const ConvolutionProblem& problem, const Format& format, const isa::Target& target);

}  // namespace qkiln::kernels::cropped
