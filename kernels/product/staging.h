#pragma once

// The copies that bring source pixels into the form that the matrix product reads.

#include <compare>
#include <cstddef>
#include <optional>

#include "kernels/product/format.h"

namespace qkiln::kernels::product {

struct CopySpec {
  Index bytes = 0;               ///< In each item of the source.
  DataType type = DataType::u8;  ///< s8 has 128 added.
  isa::Operands operands = isa::Operands::bytes;
  bool mirrors = false;  ///< Whether it makes the mirror of whole vectors that are staged; see safe_steps.h.
  /// If not 0, each item's mirror is stored too, so far after it. Items must then start at even offsets.
  Index mirror_offset = 0;

  auto operator<=>(const CopySpec&) const = default;
};

/// Loads as many source bytes as fit in a vector at most, in the form that the product reads. A loop that has a
/// register to spare holds the bits to flip in `flips`.
void load_staged(isa::Emitter& emit, const CopySpec& spec, isa::Vector to, const isa::Address& from, int count,
                 std::optional<isa::Vector> flips = {});

/// One dimension of a copy.
struct CopyLoop {
  Index count = 1;
  Index src_pitch = 0;
  Index dst_pitch = 0;
};

struct CopyArguments {
  const std::byte* src = nullptr;
  std::byte* dst = nullptr;
  CopyLoop outer{};
  CopyLoop inner{};
};

/// Neighbouring groups that are copied together, each to a place of its own. They share the loads of a pixel, and each
/// stores a whole vector of pixels:
///
///     source  | a0 b0 c0 .. | a1 b1 c1 .. | a2 b2 c2 .. |      staged  | a0 a1 a2 .. | b0 b1 b2 .. | c0 c1 c2 .. |
struct Bundle {
  Index groups = 1;
  Index src_pitch = 0;    ///< Of the pixels.
  Index group_pitch = 0;  ///< Of the copies.

  auto operator<=>(const Bundle&) const = default;
};

/// One segment holds one such group, or two. They stay bytes.
[[nodiscard]] inline bool can_bundle(Index inputs) {
  return inputs == isa::segment_bytes || 2 * inputs == isa::segment_bytes;
}

/// Emits a function that copies a grid of items, with counts of at least 1. With a bundle, `spec` is for one pixel of
/// one group, and an item has as many pixels as fill a vector.
void emit_copy(isa::Emitter& emit, isa::Entry<CopyArguments> entry, const CopySpec& spec, const Bundle& bundle = {});

struct GatherArguments {
  const ListedPixel* pixels = nullptr;
  Index count = 0;
  Index offset = 0;  ///< From each pixel's `src`.
  std::byte* dst = nullptr;
  Index dst_pitch = 0;
};

/// Emits a function that copies an item for each of a list of pixels.
void emit_gather(isa::Emitter& emit, isa::Entry<GatherArguments> entry, const CopySpec& spec);

}  // namespace qkiln::kernels::product
