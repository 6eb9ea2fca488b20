#pragma once

// Ways to move lanes about, built from the emitter's operations.

#include <optional>

#include "isa/emitter.h"

namespace qkiln::isa {

/// Floats beyond this saturate every 8-bit type, whatever zero point is added.
inline constexpr float byte_limit = 0x1p10F;

/// Narrows up to `4 / size_of(type)` vectors of s32 to u8, s8 or s16 with saturation, into the first of them. The
/// others are overwritten. For bytes, a vector of words may be added on the way.
///
/// Each segment of the result holds that segment of every vector in turn. With two segments and vectors a to d:
///
///     a0-3 b0-3 c0-3 d0-3 | a4-7 b4-7 c4-7 d4-7
void pack(Emitter& emit, VectorSpan values, DataType type, const std::optional<Operand>& add_to_words = {});

/// The inverse of `pack` for bytes, which it takes from the first vector.
void unpack(Emitter& emit, VectorSpan values, DataType type);

/// Puts packed elements of 1, 2 or 4 bytes in their natural order: a0-7 b0-7 | c0-7 d0-7.
void order_packed(Emitter& emit, Vector packed, int element_bytes);

/// Likewise for a writer of that vector, in the cheapest way for stores of up to `run` elements.
void order_for_writing(Emitter& emit, ByteWriter& writer, Vector packed, int element_bytes, int run);

/// The inverse of `order_packed` for bytes, after which interleaving within segments gives four vectors in natural
/// order.
void order_for_unpacking(Emitter& emit, Vector bytes);

/// Loads fewer bytes than a vector has, in that order. The others are unspecified.
void load_for_unpacking(Emitter& emit, Vector to, const Address& from, int bytes);

/// Transposes the 4 x 4 lanes in each segment of four vectors, and returns the registers in the order of the rows.
[[nodiscard]] std::array<Vector, 4> transpose_lanes(Emitter& emit, const std::array<Vector, 4>& rows);

/// Combines the first `count` lanes, into each of them. Those up to the next power of two join in.
void reduce(Emitter& emit, Op op, Vector value, int count);

/// A constant for `Op::shuffle_bytes`: byte `i` of each segment takes byte `source_of(i)`, or 0 if that is negative.
[[nodiscard]] Address byte_shuffle(Emitter& emit, FunctionRef<int(int)> source_of);

}  // namespace qkiln::isa
