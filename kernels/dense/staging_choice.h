#pragma once

// Whether a strip or sheets stage the source, and what each costs. format.h has a diagram of both.

#include <optional>

#include "kernels/dense/format.h"

namespace qkiln::kernels::dense {

/// Whether the image is one column, under a filter that packs as the same filter along a row would. That stages faster.
[[nodiscard]] bool can_lie_down(const Format& format, const Window& window);

/// Lays out the runs of a format as a strip holds them, if one can stage this filter and beats sheets.
[[nodiscard]] std::optional<Format> for_strip(Format format, const Filter& filter, const isa::Target& target);
/// The image's height and the batch have no say.
[[nodiscard]] bool takes_strip(const Format& format, const Filter& filter, const isa::Target& target);

/// From one output's window to the next one's.
[[nodiscard]] inline Index window_pitch(const Format& format, const Filter& filter) {
  return filter.window[2].stride * filter.group_inputs * element_bytes(format.operands());
}
/// The groups whose strips lie side by side, and are copied together.
[[nodiscard]] Index bundle_groups(const Format& format, const Filter& filter, const isa::Target& target);
/// What each of so many groups has of a row.
[[nodiscard]] Index group_row_bytes(const Format& format, const isa::Target& target, Index groups);
/// Of outputs, if so many groups share the rows. They are at least a tile, or the image's width.
[[nodiscard]] Index most_strip_columns(const Format& format, const Filter& filter, const isa::Target& target,
                                       Index groups);

/// For one pixel of one group.
[[nodiscard]] double sheet_cycles(const Format& format, const Filter& filter, const isa::Target& target);
/// Likewise, with what the product loses by starting anew in each row.
[[nodiscard]] double strip_cycles(const Format& format, const Filter& filter, const isa::Target& target);

}  // namespace qkiln::kernels::dense
