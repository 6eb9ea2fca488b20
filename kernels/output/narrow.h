#pragma once

// The output step from s32 lanes to the destination's elements.

#include <optional>

#include "isa/emitter.h"

namespace qkiln::kernels {

/// What happens on the way to 8 bits, in this order. Each may be left out.
struct ByteNarrowing {
  std::optional<isa::Operand> zero_point{};  ///< Words.
  std::optional<isa::Operand> min{};         ///< Stored bytes.
  std::optional<isa::Operand> max{};
};

/// Saturates up to four vectors to u8 or s8, into the first, in the order of `isa::pack`.
void narrow_to_bytes(isa::Emitter& emit, isa::VectorSpan values, DataType type, const ByteNarrowing& narrowing = {});

/// The same from f32, which it first rounds to nearest even. While the flag `may_overflow` is 0, it skips the
/// limit that keeps the values within s32.
void round_to_bytes(isa::Emitter& emit, isa::VectorSpan values, DataType type, const ByteNarrowing& narrowing = {},
                    const std::optional<isa::Address>& may_overflow = std::nullopt);

/// The bounds of the `ByteBounds` at an address.
[[nodiscard]] ByteNarrowing within_bounds(const isa::Address& bounds);

}  // namespace qkiln::kernels
