#pragma once

#include <cstdint>
#include <optional>

#include "kernels/depthwise/band.h"

namespace qkiln::kernels::depthwise {

/// The registers that walk.h describes. Columns count from the window of the oldest output under way.
class Walker {
 public:
  explicit Walker(const Band& band)
      : emit_(band.emit),
        walk_(band.spec.walk),
        pixel_(emit_.scalar(&MultiplyArguments::origin)),
        padding_(emit_.scalar(&MultiplyArguments::padding)),
        state_(emit_.scalar(&MultiplyArguments::state)),
        column_pitch_(pitch_along(2)),
        line_pitch_(pitch_along(1)),
        lists_sources_(band.spec.format.lists_sources()) {
    if (walk_.plane_taps > 1) plane_pitch_.emplace(pitch_along(0));
    if (!lists_sources_) emit_.add(pixel_, band.first_channel);
  }

  [[nodiscard]] isa::Scalar state() const { return state_; }
  [[nodiscard]] isa::Scalar padding() const { return padding_; }
  /// Leaves a bit in `bits` for each row that lies inside the image.
  [[nodiscard]] isa::Scalar rows_inside(isa::Scalar bits) const {
    emit_.move(bits, state_);
    emit_.invert_bits(bits);
    return bits;
  }

  void move_to(Index column) {
    for (; column_ < column; ++column_) emit_.add(pixel_, column_pitch_);
    for (; column_ > column; --column_) emit_.subtract(pixel_, column_pitch_);
  }
  void renumber(Index columns_done) { column_ -= columns_done; }

  /// Returns a register with the address as if there were no padding: `pointer`, or the walker's own. The column is not
  /// behind the walker.
  [[nodiscard]] isa::Scalar point(isa::Scalar pointer, Index row, Index column) const {
    if (row == 0 && column == column_) return pixel_;
    emit_.sum(pointer, pixel_,
              {{plane_pitch_ ? *plane_pitch_ : line_pitch_, row % walk_.plane_taps},
               {line_pitch_, row / walk_.plane_taps},
               {column_pitch_, column - column_}});
    return pointer;
  }
  /// Likewise as an address, with the padding instead if the state has any of these bits.
  [[nodiscard]] isa::Address address(isa::Scalar pointer, Index row, Index column, std::uint32_t bits) const {
    if (bits != 0) {
      const isa::Scalar inside = point(pointer, row, column);
      if (inside != pointer) emit_.move(pointer, inside);
      emit_.move_if_any(pointer, padding_, state_, bits);
      return at(pointer);
    }
    if (row == 0 || lists_sources_) return at(point(pointer, row, column));
    // The address's own index saves an instruction.
    const bool takes_lines = row >= walk_.plane_taps;
    const Index rows_each = takes_lines ? walk_.plane_taps : 1;
    const int scale = isa::largest_scale_in(row / rows_each);
    return {.base = point(pointer, row - scale * rows_each, column),
            .index = takes_lines ? line_pitch_ : *plane_pitch_,
            .scale = scale};
  }

 private:
  [[nodiscard]] isa::Scoped<isa::Scalar> pitch_along(int axis) const {
    return emit_.scalar(emit_.argument(&MultiplyArguments::tap_pitches) + axis * entry_bytes);
  }

  isa::Emitter& emit_;
  const Walk& walk_;
  isa::Scoped<isa::Scalar> pixel_;  ///< In row 0.
  isa::Scoped<isa::Scalar> padding_;
  isa::Scoped<isa::Scalar> state_;
  isa::Scoped<isa::Scalar> column_pitch_;
  isa::Scoped<isa::Scalar> line_pitch_;
  std::optional<isa::Scoped<isa::Scalar>> plane_pitch_;
  bool lists_sources_;  ///< They take the index of each address.
  Index column_ = 0;
};

}  // namespace qkiln::kernels::depthwise
