#include "kernels/output/narrow.h"

#include "isa/lanes.h"
#include "kernels/combination.h"

namespace qkiln::kernels {

using isa::Op;

void narrow_to_bytes(isa::Emitter& emit, isa::VectorSpan values, DataType type, const ByteNarrowing& narrowing) {
  const bool is_unsigned = type == DataType::u8;
  isa::pack(emit, values, type, narrowing.zero_point);
  if (narrowing.min) emit.apply(is_unsigned ? Op::max_u8 : Op::max_i8, values[0], *narrowing.min);
  if (narrowing.max) emit.apply(is_unsigned ? Op::min_u8 : Op::min_i8, values[0], *narrowing.max);
}

void round_to_bytes(isa::Emitter& emit, isa::VectorSpan values, DataType type, const ByteNarrowing& narrowing,
                    const std::optional<isa::Address>& may_overflow) {
  // The conversion turns every overflow into INT32_MIN, which would saturate large values the wrong way.
  const auto limit = [&] { emit.apply_to_all(Op::min_f32, values, emit.constant(isa::byte_limit)); };
  may_overflow ? emit.if_set(*may_overflow, limit) : limit();
  for (const isa::Vector value : values) emit.apply(isa::Unary::round_to_i32, value);
  narrow_to_bytes(emit, values, type, narrowing);
}

ByteNarrowing within_bounds(const isa::Address& bounds) {
  return {.min = isa::Broadcast{isa::Emitter::member(bounds, &ByteBounds::min)},
          .max = isa::Broadcast{isa::Emitter::member(bounds, &ByteBounds::max)}};
}

}  // namespace qkiln::kernels
