#pragma once

#include <algorithm>
#include <compare>

#include "isa/base/aligned.h"
#include "isa/dot_product.h"
#include "kernels/output/stage.h"

namespace qkiln::kernels::dense {

/// How a matrix of weights is packed, and so how each pixel's source values must lie.
///
/// A pixel's values are one or more runs of bytes. Each step of the product broadcasts four bytes of a run and
/// multiplies them with a few vectors of weights, a panel, whose lanes are output channels.
struct Layout {
  isa::Operands operands = isa::Operands::words;
  Index runs = 1;
  Index run_bytes = 0;
  int panel_vectors = 1;
  /// Whether each panel has its own list of steps; see safe_steps.h. If not, the steps walk each run from its start,
  /// and the last is moved back so that it reads nothing beyond the end.
  bool listed = false;
  /// Where a copy of the run starts that has `255 - x` in its odd bytes; 0 for none. Only listed steps use one.
  Index mirror_offset = 0;
  /// Whether the weights were shifted to fit in bytes. A panel then starts with the shifts, which the kernel multiplies
  /// by the sum of the pixel's values.
  bool window_sums = false;

  auto operator<=>(const Layout&) const = default;

  static constexpr int step_bytes = 4;
  [[nodiscard]] Index steps_per_run() const { return ceil_div(run_bytes, step_bytes); }
  [[nodiscard]] Index step_offset(Index step) const {
    return std::min(step * step_bytes, std::max<Index>(run_bytes - step_bytes, 0));
  }
};

/// At such a pitch, the pixels of a tile fall into a few sets of the cache.
constexpr bool crowds_cache(Index pitch) { return pitch % 1024 == 0; }
constexpr Index spread_pitch(Index pitch) { return crowds_cache(pitch) ? pitch + cache_line : pitch; }

/// The most pixels whose sums fit in registers, beside a step's operands and the output stage's.
inline int tile_pixels(const isa::Target& target, isa::Operands operands, int vectors) {
  constexpr int most_streams = 16;
  const int for_step = vectors + 1 + isa::DotProduct::registers(target, operands);
  return std::min((target.registers - std::max(for_step, OutputStage::spare_registers)) / vectors, most_streams);
}

}  // namespace qkiln::kernels::dense
