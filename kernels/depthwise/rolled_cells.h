#pragma once

// Which cells a rolling loop makes at some columns, and which outputs read them. Columns and outputs count from the
// oldest output under way.

#include <cstdint>
#include <vector>

#include "kernels/depthwise/rolled_sweeps.h"

namespace qkiln::kernels::depthwise {

/// Where in its line that output is. In the loop, both ends are out of reach.
struct LinePlace {
  bool has_all_rows = false;  ///< None lies in the padding.
  bool opens = false;
  Index outputs_left = INT32_MAX;  ///< With that one.

  /// 0 unless the column lies in a margin.
  [[nodiscard]] std::uint32_t margin_bit(const MultiplySpec& spec, Index column) const;
  /// Whether it lies in the padding in every line.
  [[nodiscard]] bool is_padding(const MultiplySpec& spec, Index column) const {
    return spec.walk.margins_are_padding && margin_bit(spec, column) != 0;
  }
};

struct RolledCell {
  /// By an output.
  struct Use {
    Index output;
    Index weight_index;  ///< Of the first channel step.
    bool starts_sums;
  };

  const PlacedSweep& sweep;
  Range columns;
  std::vector<Use> uses;  ///< The newest first.
  bool is_constant;       ///< All its columns are padding.
};

[[nodiscard]] std::vector<RolledCell> cells_at(const MultiplySpec& spec, const RolledSweeps& sweeps, Range columns,
                                               const LinePlace& place);

}  // namespace qkiln::kernels::depthwise
