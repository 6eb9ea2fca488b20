#include "kernels/output/access.h"

#include <algorithm>
#include <utility>

#include "isa/lanes.h"

namespace qkiln::kernels {

PixelAt walk_pixels(isa::Emitter& emit, isa::Scalar pointer, const isa::Address& pitch) {
  return [&emit, pointer, pitch, reached = 0](int pixel) mutable {
    for (; reached < pixel; ++reached) emit.add(pointer, pitch);
    return at(pointer);
  };
}

PixelAt listed_pixels(isa::Emitter& emit, const isa::Address& list, Index pitch, isa::Scalar pointer,
                      isa::Scalar channel) {
  return [&emit, list, pitch, pointer, channel, loaded = -1](int pixel) mutable {
    if (std::exchange(loaded, pixel) != pixel) emit.load(pointer, list + pixel * pitch);
    return isa::Address{.base = pointer, .index = channel};
  };
}

void load_as_integers(isa::Emitter& emit, isa::Vector to, const Tile& tile, int index, DataType type,
                      const PixelAt& pixel_at) {
  const int channel = index % tile.vectors() * emit.lanes();
  emit.load_widened(to, pixel_at(index / tile.vectors()) + channel, type, 4,
                    std::min(emit.lanes(), tile.channels() - channel));
}

void load_as_floats(isa::Emitter& emit, isa::Vector to, const Tile& tile, int index, DataType type,
                    const PixelAt& pixel_at) {
  load_as_integers(emit, to, tile, index, type, pixel_at);
  emit.apply(isa::Unary::i32_to_f32, to);
}

void store(isa::Emitter& emit, const Bundle& bundle, DataType type, const PixelAt& pixel_at) {
  const Tile& tile = bundle.tile;
  const int element_bytes = size_of(type);
  const int register_bytes = emit.lanes() * element_bytes;
  isa::ByteWriter writer(emit, bundle.registers()[0]);
  isa::order_for_writing(emit, writer, bundle.registers()[0], element_bytes, tile.channels());
  for (int done = 0; done < bundle.count;) {
    const int pixel = (bundle.first + done) / tile.vectors();
    const int vector = (bundle.first + done) % tile.vectors();
    const int vectors = std::min(bundle.count - done, tile.vectors() - vector);
    const int bytes = std::min(vectors * register_bytes, tile.channels() * element_bytes - vector * register_bytes);
    const int skipped = std::max(tile.unstored() * element_bytes - vector * register_bytes, 0);
    writer.store(pixel_at(pixel) + vector * register_bytes + skipped, done * register_bytes + skipped, bytes - skipped);
    done += vectors;
  }
}

}  // namespace qkiln::kernels
