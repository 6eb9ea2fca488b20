#pragma once

// The output steps that touch a tensor.

#include <functional>

#include "kernels/output/tile.h"

namespace qkiln::kernels {

/// Where a tile's channels lie in one of its pixels. Pixels are asked for in ascending order, and an answer holds until
/// the next, so it may emit code that moves a pointer.
using PixelAt = std::function<isa::Address(int pixel)>;

/// For pixels at a constant pitch. It moves `pointer`, which must start at the tile's first pixel.
[[nodiscard]] PixelAt walk_pixels(isa::Emitter& emit, isa::Scalar pointer, const isa::Address& pitch);

/// For pixels whose addresses lie in a list, `pitch` apart, and have `channel` added. It overwrites `pointer`.
[[nodiscard]] PixelAt listed_pixels(isa::Emitter& emit, const isa::Address& list, Index pitch, isa::Scalar pointer,
                                    isa::Scalar channel);

/// For a tile of one pixel.
[[nodiscard]] inline PixelAt only_pixel(isa::Scalar pointer) {
  return [pointer](int /*pixel*/) { return at(pointer); };
}

/// These load the bytes that correspond to register `index` of a tile, as s32 or as f32.
void load_as_integers(isa::Emitter& emit, isa::Vector to, const Tile& tile, int index, DataType type,
                      const PixelAt& pixel_at);
void load_as_floats(isa::Emitter& emit, isa::Vector to, const Tile& tile, int index, DataType type,
                    const PixelAt& pixel_at);

/// Stores a bundle that has been narrowed into its first register.
void store(isa::Emitter& emit, const Bundle& bundle, DataType type, const PixelAt& pixel_at);

}  // namespace qkiln::kernels
