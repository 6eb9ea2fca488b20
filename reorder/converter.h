#pragma once

#include <array>
#include <optional>

#include "reorder/tile_access.h"

namespace qkiln::reorder {

/// The streams that a spec reads or writes.
using Streams = std::array<std::optional<TileAccess>, Stream::count>;

/// Emits a reorder's arithmetic, on up to four vectors between `TileAccess`'s loads and its stores.
class Converter {
 public:
  Converter(isa::Emitter& emit, const Conversion& conversion, const Streams& streams, isa::VectorSpan values,
            Slots slots)
      : emit_(emit), conversion_(conversion), streams_(streams), values_(values), slots_(slots) {}

  void convert() const;

 private:
  /// Emits what happens to vector `index`, given a register with its values of a stream.
  using WithOperand = FunctionRef<void(std::size_t index, isa::Vector operand)>;

  /// The operand has the values for the vector before, if there is one.
  void load_unless_held(isa::Vector operand, int stream, std::size_t index) const;
  void with_stream(int stream, WithOperand body) const;
  /// Does nothing if the conversion does not read the stream.
  void apply_stream(isa::Op op, int stream) const;
  void add_old_values() const;
  void apply_dst_scale() const;
  void multiply_and_add_zero_point() const;
  void estimate_quotients() const;
  /// Emits a body that runs at least if a value is NaN or beyond 2^16 in size.
  void if_any_is_wild(isa::Emitter::Body body) const;
  void round_to_narrow_integers() const;
  void round_to_s32(isa::Vector value, std::size_t index) const;
  void add_saturating(isa::Vector whole, isa::Vector zero_point) const;
  void round(isa::Vector value, isa::Unary to_even, isa::Unary truncating) const;

  isa::Emitter& emit_;
  const Conversion& conversion_;
  const Streams& streams_;
  isa::VectorSpan values_;
  Slots slots_;
};

}  // namespace qkiln::reorder
