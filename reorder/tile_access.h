#pragma once

#include <span>
#include <vector>

#include "isa/emitter.h"
#include "reorder/spec.h"

namespace qkiln::reorder {

/// The part of a tile that one vector holds: some columns of a row, or all of several.
struct Slot {
  int row = 0;
  int column = 0;
  int count = 0;  ///< In each row.
  int rows = 1;
};

using Slots = std::span<const Slot>;

/// Emits the loads and stores of one stream within a tile. In registers, each element has a lane: an f32 if its type is
/// a floating-point one, else an s32. Stores saturate, and overwrite the registers.
class TileAccess {
 public:
  TileAccess(isa::Emitter& emit, const Spec& spec, int stream, isa::Scalar base);

  [[nodiscard]] isa::Address address_of(int row, int column) const {
    return at(base_, row / inner_rows_ * row_pitch_ + row % inner_rows_ * inner_row_pitch_ + column * column_pitch_);
  }
  [[nodiscard]] isa::Address address_of(const Slot& slot) const { return address_of(slot.row, slot.column); }

  /// Whether a vector that was loaded for one slot has all that the next needs.
  [[nodiscard]] bool repeats(const Slot& last, const Slot& next) const;

  void load_row(isa::Vector value, const Slot& slot) const;
  /// Up to four vectors.
  void store_rows(isa::VectorSpan values, Slots slots) const;

  /// One vector for each channel.
  void load_interleaved(isa::VectorSpan channels, int columns) const;
  void store_interleaved(isa::VectorSpan channels, int columns) const;

  /// A transposed tile passes through four "quarters": vectors in which each lane has four bytes of its column, so one
  /// to four rows. The result lists the quarters in order.
  [[nodiscard]] std::array<isa::Vector, 4> load_quarters(const isa::Vectors& registers, int first_row, int end_row,
                                                         int columns) const;
  /// For quarters of several rows, which it counts from their first.
  void take_row(isa::Vector value, const std::array<isa::Vector, 4>& quarters, int row) const;
  void make_quarter(isa::Vector quarter, isa::VectorSpan rows) const;
  /// Each segment has four columns. They start at `first_column`, and `segment_columns` later in the next segment.
  void store_quarters(const isa::Vectors& quarters, int rows, int columns, int first_column = 0,
                      int segment_columns = 4) const;

  [[nodiscard]] int rows_per_quarter() const { return 4 / bytes_; }

 private:
  [[nodiscard]] bool is_uniform() const { return row_pitch_ == 0 && inner_row_pitch_ == 0 && column_pitch_ == 0; }
  /// All of a slot's rows if they lie side by side in memory. If not, the largest power of two that cuts them into such
  /// runs, since `gather` takes no other size.
  [[nodiscard]] int rows_in_a_run(const Slot& slot, int row_bytes) const;
  void load_rows(isa::Vector value, const Slot& slot) const;
  void load_run(isa::Vector value, const isa::Address& first, int count) const;
  /// Lane `i` of each segment takes the element at byte `byte_of(i)` of that segment of the chunks, laid end to end.
  void pick(isa::Vector value, isa::VectorSpan chunks, FunctionRef<int(int)> byte_of) const;
  /// Byte `i` of each segment takes byte `byte_of(i)` likewise, or 0 if that is negative.
  void shuffle(isa::Vector result, isa::VectorSpan chunks, FunctionRef<int(int)> byte_of) const;
  /// From elements that lie side by side in the low part of the register.
  void expand(isa::Vector value) const;
  /// Narrows `rows_per_quarter()` vectors or fewer into the first, in the order of `isa::pack`.
  void narrow(isa::VectorSpan values) const;

  isa::Emitter& emit_;
  DataType type_;
  int bytes_;
  isa::Scalar base_;
  Index row_pitch_;
  Index inner_rows_;
  Index inner_row_pitch_;
  Index column_pitch_;
  bool has_slack_;  ///< Whether reading beyond the last element is safe.
};

}  // namespace qkiln::reorder
