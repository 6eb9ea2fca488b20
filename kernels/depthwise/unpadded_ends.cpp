#include "kernels/depthwise/unpadded_ends.h"

#include <algorithm>

namespace qkiln::kernels::depthwise {

UnpaddedEnds unpad_ends(const Format& format, const CompactAxis& columns, int tile_pixels,
                        const isa::DepthwiseTuning& tuning) {
  const Index width = columns.longest_strand();
  if (columns.outputs_under_way() == 1 || columns.shortest_strand() != width) return {};
  const Index before = columns.always_before();
  const Index after = columns.always_after();
  if (width > (before + after) * tuning.most_outputs_per_padded_column) return {};
  const Index opening = std::min(round_up(ceil_div(before, columns.stride), tile_pixels), width);
  const Index clear_of_the_end = std::max<Index>(width - ceil_div(after, columns.stride), 0);
  const Index closing = after == 0 ? 0 : width - std::max(clear_of_the_end / tile_pixels * tile_pixels, opening);
  // Sweeps of one shape are a loop.
  Index steps = 0;
  for (const Sweep& sweep : format.sweeps) steps += sweep.count > 0 ? sweep.steps * format.channel_steps() : 0;
  if (opening + closing > tuning.most_unpadded_steps / steps) return {};
  return {.opening = opening, .closing = closing, .before = before, .after = after};
}

}  // namespace qkiln::kernels::depthwise
