#pragma once

#include <vector>

#include "kernels/direct/generator.h"
#include "kernels/regions.h"

namespace qkiln::kernels::direct {

/// A region, and how its taps are walked. The weights are counted in taps, since the last panel may be narrower.
struct WalkedRegion : Region {
  std::array<TapLoop, 3> loops{};
  Index first_tap = 0;
};

struct Plan {
  Spec spec{};
  ConvolutionProblem problem{};
  Work work{};
  std::vector<WalkedRegion> regions{};
  Bunches bunches{};
  Index box_pixels = 0;
  Index lead_rows = 0;
  Index panel_bytes = 0;
};

[[nodiscard]] Plan make_plan(const ConvolutionProblem& problem, const Format& format, const isa::Target& target);

}  // namespace qkiln::kernels::direct
