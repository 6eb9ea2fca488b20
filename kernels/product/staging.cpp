#include "kernels/product/staging.h"

#include <algorithm>
#include <bit>

namespace qkiln::kernels::product {
namespace {

using isa::Emitter;
using isa::Op;
using isa::Scalar;

constexpr int unroll = 4;
constexpr std::uint16_t odd_byte = 0xFF00;
constexpr std::uint16_t even_byte = 0x00FF;

/// In each word that is stored.
std::uint16_t flipped_bits(const CopySpec& spec) {
  if (spec.mirrors) return odd_byte;
  if (spec.type != DataType::s8) return 0;
  return spec.operands == isa::Operands::words ? 0x0080 : 0x8080;
}

/// It overwrites the values if they have a mirror.
void store_staged(Emitter& emit, const CopySpec& spec, Scalar item, Index offset, isa::Vector values, int bytes) {
  emit.store_partial(at(item, offset), values, bytes);
  if (spec.mirror_offset == 0) return;
  emit.apply(Op::bit_xor, values, emit.constant(offset % 2 == 0 ? odd_byte : even_byte));
  emit.store_partial(at(item, offset + spec.mirror_offset), values, bytes);
}

/// Covers an item with moves whose sizes are powers of two. The last one overlaps its neighbour, so that nothing beyond
/// the item is read or written.
void emit_item(Emitter& emit, const CopySpec& spec, Scalar item_src, Scalar item_dst, isa::Vector flips) {
  const int growth = element_bytes(spec.operands);
  const auto size =
      static_cast<int>(std::bit_floor<std::uint64_t>(std::min<Index>(emit.vector_bytes() / growth, spec.bytes)));
  const auto emit_move = [&](Scalar src, Scalar dst, Index offset, int count) {
    const auto values = emit.vector();
    load_staged(emit, spec, values, at(src, offset), count, flips);
    store_staged(emit, spec, dst, offset * growth, values, count * growth);
  };
  const auto emit_moves = [&](Scalar src, Scalar dst, Index bytes) {
    for (Index offset = 0; offset + size <= bytes; offset += size) emit_move(src, dst, offset, size);
    if (bytes % size == 0) return;
    const auto last = std::min(size, static_cast<int>(std::bit_ceil<std::uint64_t>(std::max<Index>(bytes % size, 4))));
    emit_move(src, dst, bytes - last, last);
  };

  const Index round_bytes = unroll * size;
  if (spec.bytes < 2 * round_bytes) {
    emit_moves(item_src, item_dst, spec.bytes);
    return;
  }
  const auto src = emit.copy_of(item_src);
  const auto dst = emit.copy_of(item_dst);
  emit.repeat(spec.bytes / round_bytes, [&] {
    emit_moves(src, dst, round_bytes);
    emit.add(src, round_bytes);
    emit.add(dst, round_bytes * growth);
  });
  emit_moves(src, dst, spec.bytes % round_bytes);
}

void emit_bundle_item(Emitter& emit, const CopySpec& spec, const Bundle& bundle, Scalar src, Scalar dst,
                      isa::Vector flips) {
  const Index segment_groups = isa::segment_bytes / spec.bytes;
  const auto load = [&](isa::Vector to, Index first_pixel, Index first_group) {
    emit.load_segments(to, at(src, first_pixel * bundle.src_pitch + first_group * spec.bytes),
                       segment_groups * bundle.src_pitch, emit.segments());
  };
  const auto even_pixels = emit.vector();
  const auto odd_pixels = emit.vector();
  const auto pixels = emit.vector();
  for (Index group = 0; group < bundle.groups; ++group) {
    if (segment_groups == 1) {
      load(pixels, 0, group);
    } else {
      // A last group without a partner is loaded with the one before it.
      const Index first = std::min(group - group % 2, bundle.groups - 2);
      if (group % 2 == 0) {
        load(even_pixels, 0, first);
        load(odd_pixels, 1, first);
      }
      emit.apply(group == first ? Op::interleave_low_64 : Op::interleave_high_64, pixels, even_pixels, odd_pixels);
    }
    if (flipped_bits(spec) != 0) emit.apply(Op::bit_xor, pixels, flips);
    store_staged(emit, spec, dst, group * bundle.group_pitch, pixels, emit.vector_bytes());
  }
}

void emit_loop(Emitter& emit, CopyLoop CopyArguments::* field, Scalar src, Scalar dst, Emitter::Body body) {
  const isa::Address loop = emit.argument(field);
  const auto src_pitch = emit.scalar(loop + offsetof(CopyLoop, src_pitch));
  const auto dst_pitch = emit.scalar(loop + offsetof(CopyLoop, dst_pitch));
  emit.repeat(loop + offsetof(CopyLoop, count), [&] {
    body();
    emit.add(src, src_pitch);
    emit.add(dst, dst_pitch);
  });
}

isa::Scoped<isa::Vector> load_flips(Emitter& emit, const CopySpec& spec) {
  auto flips = emit.vector();
  if (flipped_bits(spec) != 0) emit.load(flips, emit.constant(flipped_bits(spec)));
  return flips;
}

}  // namespace

void load_staged(Emitter& emit, const CopySpec& spec, isa::Vector to, const isa::Address& from, int count,
                 std::optional<isa::Vector> flips) {
  if (const int growth = element_bytes(spec.operands); growth == 1) {
    emit.load_partial(to, from, count);
  } else {
    emit.load_widened(to, from, DataType::u8, growth, count);
  }
  if (flipped_bits(spec) == 0) return;
  emit.apply(Op::bit_xor, to, flips ? isa::Operand(*flips) : emit.constant(flipped_bits(spec)));
}

void emit_copy(Emitter& emit, isa::Entry<CopyArguments> entry, const CopySpec& spec, const Bundle& bundle) {
  emit.function(entry, [&] {
    const auto flips = load_flips(emit, spec);
    const auto row_src = emit.scalar(&CopyArguments::src);
    const auto row_dst = emit.scalar(&CopyArguments::dst);
    emit_loop(emit, &CopyArguments::outer, row_src, row_dst, [&] {
      const auto src = emit.copy_of(row_src);
      const auto dst = emit.copy_of(row_dst);
      emit_loop(emit, &CopyArguments::inner, src, dst, [&] {
        bundle.groups > 1 ? emit_bundle_item(emit, spec, bundle, src, dst, flips)
                          : emit_item(emit, spec, src, dst, flips);
      });
    });
  });
}

void emit_gather(Emitter& emit, isa::Entry<GatherArguments> entry, const CopySpec& spec) {
  emit.function(entry, [&] {
    const auto flips = load_flips(emit, spec);
    const auto pixel = emit.scalar(&GatherArguments::pixels);
    const auto dst = emit.scalar(&GatherArguments::dst);
    emit.repeat(emit.argument(&GatherArguments::count), [&] {
      const auto src = emit.scalar(Emitter::member(at(pixel), &ListedPixel::src));
      emit.add(src, emit.argument(&GatherArguments::offset));
      emit_item(emit, spec, src, dst, flips);
      emit.add(pixel, Index{sizeof(ListedPixel)});
      emit.add(dst, emit.argument(&GatherArguments::dst_pitch));
    });
  });
}

}  // namespace qkiln::kernels::product
