#pragma once

#include "kernels/winograd/generator.h"

namespace qkiln::kernels::winograd {

struct Plan {
  Spec spec{};
  ConvolutionProblem problem{};
  Format format{};
  std::vector<Subfilter> subfilters{};
  Index patch_rows = 0;  ///< In a slice.
  Index patch_columns = 0;
  /// The work's rows are patches, and its panels are the format's.
  Work work{};
  Index tile_patches = 0;
  Index most_patches = 0;  ///< In a box.

  // The scratch holds the transformed patches, and then these.
  Index products_offset = 0;
  Index addresses_offset = 0;
  Index discard_offset = 0;  ///< A pixel that takes the outputs beyond the image.
  Index scratch_bytes = 0;
};

[[nodiscard]] Plan make_plan(const ConvolutionProblem& problem, const Format& format, const isa::Target& target);

}  // namespace qkiln::kernels::winograd
