#pragma once

#include <compare>
#include <cstddef>
#include <optional>

#include "kernels/output/stage.h"
#include "kernels/product/format.h"

namespace qkiln::kernels::product {

struct MultiplySpec {
  Format format{};
  Index pixel_pitch = 0;  ///< Source bytes from one pixel to the next.
  int channels = 0;       ///< In each panel.
  /// Without one, the bare products are stored as s32, and there is no bias.
  std::optional<OutputSpec> output{};

  auto operator<=>(const MultiplySpec&) const = default;

  /// In a whole tile.
  [[nodiscard]] int pixels(const isa::Target& target) const;
};

struct MultiplyArguments {
  const std::byte* src = nullptr;
  const Index* run_offsets = nullptr;  ///< From a pixel's start, for each run. Unused with a single run.
  Index pixels = 0;
  Index panels = 0;
  const std::byte* weights = nullptr;

  std::byte* dst = nullptr;
  Index dst_pitch = 0;
  const std::byte* residual = nullptr;
  Index residual_pitch = 0;
  StageArguments stage{};
};

/// Emits a function that, for each tile of pixels, passes over the panels.
void emit_multiply(isa::Emitter& emit, isa::Entry<MultiplyArguments> entry, const MultiplySpec& spec);

}  // namespace qkiln::kernels::product
