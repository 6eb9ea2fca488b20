#include "isa/lanes.h"

#include <algorithm>
#include <bit>

namespace qkiln::isa {

void pack(Emitter& emit, VectorSpan values, DataType type, const std::optional<Operand>& add_to_words) {
  for (std::size_t first = 0; first < values.size(); first += 2) {
    emit.apply(Op::pack_i32_to_i16, values[first], values[std::min(first + 1, values.size() - 1)]);
    if (add_to_words) emit.apply(Op::add_saturating_i16, values[first], *add_to_words);
  }
  if (type == DataType::s16) return;
  emit.apply(type == DataType::u8 ? Op::pack_i16_to_u8 : Op::pack_i16_to_i8, values[0],
             values[values.size() > 2 ? 2 : 0]);
}

void unpack(Emitter& emit, VectorSpan values, DataType type) {
  // A signed byte goes to the top of its lane, and is shifted down from there.
  const int place = type == DataType::s8 ? 3 : 0;
  for (auto index = static_cast<int>(values.size()); index-- > 0;) {
    emit.apply(Op::shuffle_bytes, values[index], values[0],
               byte_shuffle(emit, [&](int byte) { return byte % 4 == place ? 4 * index + byte / 4 : -1; }));
    if (place > 0) emit.apply(Shift::right_i32, values[index], 8 * place);
  }
}

void order_packed(Emitter& emit, Vector packed, int element_bytes) {
  // Four elements of one vector take `element_bytes` lanes, and move together.
  emit.permute(packed, [&](int lane) {
    const int run = lane / element_bytes;
    return run % emit.segments() * 4 + run / emit.segments() * element_bytes + lane % element_bytes;
  });
}

void order_for_writing(Emitter& emit, ByteWriter& writer, Vector packed, int element_bytes, int run) {
  if (element_bytes == 1 && emit.segments() == 2 && run < emit.vector_bytes()) {
    writer.interleave_segments();
  } else {
    order_packed(emit, packed, element_bytes);
  }
}

void order_for_unpacking(Emitter& emit, Vector bytes) {
  emit.permute(bytes, [&](int lane) { return lane % 4 * emit.segments() + lane / 4; });
}

void load_for_unpacking(Emitter& emit, Vector to, const Address& from, int bytes) {
  if (emit.segments() == 1 || segment_bytes % bytes != 0) {
    emit.load_partial(to, from, bytes);
    order_for_unpacking(emit, to);
    return;
  }
  // Once each segment has all the bytes, none needs to cross into another, which is slow on some cores.
  emit.broadcast_segment(to, from, bytes);
  if (bytes <= 4) return;
  std::array<std::uint8_t, 4 * segment_bytes> sources{};
  for (int byte = 0; byte < emit.vector_bytes(); ++byte) {
    const int lane = byte / 4 % 4 * emit.segments() + byte / segment_bytes;
    sources[byte] = static_cast<std::uint8_t>(lane % 4 * 4 + byte % 4);
  }
  emit.apply(Op::shuffle_bytes, to, emit.constant(sources));
}

std::array<Vector, 4> transpose_lanes(Emitter& emit, const std::array<Vector, 4>& rows) {
  const auto [a, b, c, d] = rows;
  const auto low_ab = emit.vector();
  const auto low_cd = emit.vector();
  emit.apply(Op::interleave_low_32, low_ab, a, b);
  emit.apply(Op::interleave_high_32, a, b);
  emit.apply(Op::interleave_low_32, low_cd, c, d);
  emit.apply(Op::interleave_high_32, c, d);
  emit.apply(Op::interleave_low_64, b, low_ab, low_cd);
  emit.apply(Op::interleave_high_64, d, low_ab, low_cd);
  emit.apply(Op::interleave_high_64, low_ab, a, c);
  emit.apply(Op::interleave_low_64, a, c);
  emit.move(c, low_ab);
  return {b, d, a, c};
}

void reduce(Emitter& emit, Op op, Vector value, int count) {
  const auto other = emit.vector();
  for (int distance = static_cast<int>(std::bit_ceil<unsigned>(count)) / 2; distance > 0; distance /= 2) {
    emit.move(other, value);
    emit.permute(other, [=](int lane) { return lane ^ distance; });
    emit.apply(op, value, other);
  }
}

Address byte_shuffle(Emitter& emit, FunctionRef<int(int)> source_of) {
  std::array<std::int8_t, segment_bytes> sources{};
  for (int byte = 0; byte < segment_bytes; ++byte)
    sources[byte] = static_cast<std::int8_t>(std::max(source_of(byte), -1));
  return emit.constant(sources);
}

}  // namespace qkiln::isa
