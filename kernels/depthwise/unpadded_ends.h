#pragma once

// With a zero point of 0, columns in the padding add nothing. So the tiles at the ends of a short line are written out
// once more, without them. For three taps, a padding of 1 and tiles of three outputs:
//
//     column     pad 0 1 2 | 3 4 5 | 6 7 8 | 9 10 pad
//                opening     loop            closing

#include <compare>

#include "kernels/depthwise/format.h"

namespace qkiln::kernels::depthwise {

/// It leaves out the loop, so that lines of many widths share their code.
struct UnpaddedEnds {
  // Outputs.
  Index opening = 0;
  Index closing = 0;
  // Columns in the padding, in every line.
  Index before = 0;
  Index after = 0;

  auto operator<=>(const UnpaddedEnds&) const = default;

  [[nodiscard]] Index outputs() const { return opening + closing; }
};

/// It has no outputs where the code would not repay itself. If it has any, the lines must not be cut.
[[nodiscard]] UnpaddedEnds unpad_ends(const Format& format, const CompactAxis& columns, int tile_pixels,
                                      const isa::DepthwiseTuning& tuning);

}  // namespace qkiln::kernels::depthwise
