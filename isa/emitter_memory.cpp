// The emitter's loads and stores.

#include <algorithm>
#include <bit>

#include "base/data_type.h"
#include "isa/emitter.h"
#include "isa/encoder.h"

namespace qkiln::isa {
namespace {

int floor_power_of_two(int value) { return static_cast<int>(std::bit_floor(static_cast<unsigned>(value))); }
bool is_power_of_two(int value) { return floor_power_of_two(value) == value; }

void extend(Encoder& x, const xbyak::Xmm& to, const xbyak::Operand& from, DataType type, int lane_bytes) {
  if (type == DataType::u8 && lane_bytes == 2) {
    x.legacy ? x.pmovzxbw(to, from) : x.vpmovzxbw(to, from);
  } else if (type == DataType::s8 && lane_bytes == 2) {
    x.legacy ? x.pmovsxbw(to, from) : x.vpmovsxbw(to, from);
  } else if (type == DataType::u8) {
    x.legacy ? x.pmovzxbd(to, from) : x.vpmovzxbd(to, from);
  } else if (type == DataType::s8) {
    x.legacy ? x.pmovsxbd(to, from) : x.vpmovsxbd(to, from);
  } else {
    x.legacy ? x.pmovsxwd(to, from) : x.vpmovsxwd(to, from);
  }
}

/// Stores one element of up to 8 bytes.
void extract(Encoder& x, const xbyak::Address& to, const xbyak::Xmm& low, int size, int element) {
  if (size == 8 && element == 0) x.legacy ? x.movlps(to, low) : x.vmovlps(to, low);
  if (size == 8 && element == 1) x.legacy ? x.movhps(to, low) : x.vmovhps(to, low);
  if (size == 4 && element == 0) x.legacy ? x.movd(to, low) : x.vmovd(to, low);
  if (size == 4 && element > 0) x.legacy ? x.pextrd(to, low, element) : x.vpextrd(to, low, element);
  if (size == 2) x.legacy ? x.pextrw(to, low, element) : x.vpextrw(to, low, element);
  if (size == 1) x.legacy ? x.pextrb(to, low, element) : x.vpextrb(to, low, element);
}

}  // namespace

/// Into the first segment, at a multiple of the size. Eight bytes go into its upper half.
void Emitter::insert(Vector to, int offset, const Address& from, int bytes) {
  Encoder& x = x86();
  const xbyak::Xmm low(to.number);
  const int element = offset / bytes;
  if (bytes == 1 && to.number >= 16) {
    // Bochs 3.0 misreads the displacement in the EVEX form of vpinsrb. Avoiding it keeps what ships testable there.
    const auto only = mask();
    x.kmovw(Encoder::of(only), x.of(constant(1 << element)));
    x.vpbroadcastb(low | Encoder::of(only), x.of(from));
    return;
  }
  if (bytes == 1) x.legacy ? x.pinsrb(low, x.of(from), element) : x.vpinsrb(low, low, x.of(from), element);
  if (bytes == 2) x.legacy ? x.pinsrw(low, x.of(from), element) : x.vpinsrw(low, low, x.of(from), element);
  if (bytes == 4) x.legacy ? x.pinsrd(low, x.of(from), element) : x.vpinsrd(low, low, x.of(from), element);
  if (bytes == 8) x.legacy ? x.movhps(low, x.of(from)) : x.vmovhps(low, low, x.of(from));
}

void Emitter::insert_segment(Vector to, int segment, const Operand& from) {
  Encoder& x = x86();
  const auto encode = [&](const xbyak::Operand& source) {
    x.evex ? x.vinserti32x4(x.wide(to), x.wide(to), source, segment)
           : x.vinserti128(x.wide(to), x.wide(to), source, segment);
  };
  if (const auto* address = std::get_if<Address>(&from)) {
    encode(x.of(*address));
  } else {
    encode(Encoder::of(std::get<Vector>(from), segment_bytes));
  }
}

void Emitter::load_partial(Vector to, const Address& from, int bytes) {
  Encoder& x = x86();
  const xbyak::Xmm narrowest = Encoder::of(to, bytes);
  if (x.evex && (bytes < 4 || !is_power_of_two(bytes))) {
    with_first_bytes(bytes, [&](Mask mask) { x.vmovdqu8(narrowest | Encoder::of(mask) | x.T_z, x.of(from)); });
    return;
  }
  int loaded = bytes < 4 ? 0 : floor_power_of_two(bytes);
  if (loaded == 0) zero(to);
  if (loaded == 4) x.legacy ? x.movd(narrowest, x.of(from)) : x.vmovd(narrowest, x.of(from));
  if (loaded == 8) x.legacy ? x.movq(narrowest, x.of(from)) : x.vmovq(narrowest, x.of(from));
  if (loaded >= segment_bytes) {
    x.legacy ? x.movups(narrowest, x.of(from)) : x.vmovups(Encoder::of(to, loaded), x.of(from));
    if (loaded == bytes) return;
    const auto rest = vector();
    load_partial(rest, from + loaded, bytes - loaded);
    insert_segment(to, 1, rest);
    return;
  }
  while (loaded < bytes) {
    const int next = floor_power_of_two(bytes - loaded);
    insert(to, loaded, from + loaded, next);
    loaded += next;
  }
}

void Emitter::load_widened(Vector to, const Address& from, DataType type, int lane_bytes, int count) {
  if (count * lane_bytes == vector_bytes()) {
    extend(x86(), x86().of(to), x86().of(from), type, lane_bytes);
  } else {
    load_partial(to, from, count * size_of(type));
    widen(to, type, lane_bytes);
  }
}

void Emitter::widen(Vector value, DataType type, int lane_bytes) {
  extend(x86(), x86().of(value), Encoder::of(value, vector_bytes() / lane_bytes * size_of(type)), type, lane_bytes);
}

void Emitter::broadcast_segment(Vector to, const Address& from, int bytes) {
  Encoder& x = x86();
  if (!x.legacy && bytes < segment_bytes && is_power_of_two(bytes)) {
    if (bytes == 1) x.vpbroadcastb(x.wide(to), x.of(from));
    if (bytes == 2) x.vpbroadcastw(x.wide(to), x.of(from));
    if (bytes == 4) x.vpbroadcastd(x.wide(to), x.of(from));
    if (bytes == 8) x.vpbroadcastq(x.wide(to), x.of(from));
  } else if (x.legacy || bytes < segment_bytes) {
    load_partial(to, from, bytes);
    permute(to, [](int lane) { return lane % 4; });
  } else {
    x.evex ? x.vbroadcasti32x4(x.wide(to), x.of(from)) : x.vbroadcasti128(x.wide(to), x.of(from));
  }
}

void Emitter::load_segments(Vector to, const Address& from, Index stride, int count, int bytes) {
  if (stride == segment_bytes && bytes == segment_bytes) {
    load_partial(to, from, count * segment_bytes);
    return;
  }
  load_partial(to, from, bytes);
  for (int segment = 1; segment < count; ++segment) {
    if (bytes == segment_bytes) {
      insert_segment(to, segment, from + segment * stride);
    } else {
      const auto loaded = vector();
      load_partial(loaded, from + segment * stride, bytes);
      insert_segment(to, segment, loaded);
    }
  }
}

void Emitter::gather(Vector to, int count, int piece_bytes, FunctionRef<Address(int)> address_of) {
  const int per_segment = std::max(segment_bytes / piece_bytes, 1);
  const auto gather_segment = [&](Vector into, int first) {
    load_partial(into, address_of(first), piece_bytes);
    for (int piece = first + 1; piece < std::min(count, first + per_segment); ++piece) {
      insert(into, (piece - first) * piece_bytes, address_of(piece), piece_bytes);
    }
  };
  gather_segment(to, 0);
  for (int first = per_segment; first < count; first += per_segment) {
    if (piece_bytes > segment_bytes) {
      const xbyak::Zmm whole(to.number);
      x86().vinserti64x4(whole, whole, x86().of(address_of(first)), 1);
    } else if (piece_bytes == segment_bytes) {
      insert_segment(to, first, address_of(first));
    } else {
      const auto gathered = vector();
      gather_segment(gathered, first);
      insert_segment(to, first / per_segment, gathered);
    }
  }
}

void Emitter::store(const Address& to, Vector from) {
  x86().legacy ? x86().movups(x86().of(to), x86().of(from)) : x86().vmovups(x86().of(to), x86().of(from));
}

void Emitter::store_partial(const Address& to, Vector from, int bytes) {
  bytes == vector_bytes() ? store(to, from) : ByteWriter(*this, from).store(to, 0, bytes);
}

void ByteWriter::interleave_segments() {
  ensure(emit_.segments() == 2, "two segments");
  const auto upper = emit_.vector();
  emit_.x86().vextracti128(Encoder::of(upper, segment_bytes), emit_.x86().wide(from_), 1);
  emit_.apply(Op::interleave_high_32, spare_, from_, upper);
  emit_.apply(Op::interleave_low_32, from_, upper);
  spare_segment_ = 1;
  segments_lie_apart_ = true;
}

void ByteWriter::store(const Address& to, int offset, int bytes) {
  for (int stored = 0; stored < bytes;) stored += store_some(to + stored, offset + stored, bytes - stored);
}

Vector ByteWriter::segment(int number) {
  if (number == 0) return from_;
  if (std::exchange(spare_segment_, number) != number) {
    Encoder& x = emit_.x86();
    const xbyak::Xmm low = Encoder::of(spare_, segment_bytes);
    x.evex ? x.vextracti32x4(low, x.wide(from_), number) : x.vextracti128(low, x.wide(from_), number);
  }
  return spare_;
}

int ByteWriter::store_some(const Address& to, int offset, int bytes) {
  Encoder& x = emit_.x86();
  const int number = offset / segment_bytes;
  const int within = offset % segment_bytes;
  if (x.evex && within == 0 && !is_power_of_two(bytes) && (offset == 0 || bytes < segment_bytes)) {
    const Vector source = segment(number);
    emit_.with_first_bytes(bytes,
                           [&](Mask mask) { x.vmovdqu8(x.of(to) | Encoder::of(mask), Encoder::of(source, bytes)); });
    return bytes;
  }

  const int size = std::min(floor_power_of_two(bytes), offset == 0 ? bytes : offset & -offset);
  if (size >= segment_bytes && segments_lie_apart_) {
    x.vmovups(x.of(to), Encoder::of(segment(number), segment_bytes));
    return segment_bytes;
  }
  if (size >= segment_bytes) {
    if (offset == 0) {
      x.legacy ? x.movups(x.of(to), x.of(from_)) : x.vmovups(x.of(to), Encoder::of(from_, size));
    } else if (size > segment_bytes) {
      x.vextracti64x4(x.of(to), xbyak::Zmm(from_.number), 1);
    } else {
      x.evex ? x.vextracti32x4(x.of(to), x.wide(from_), number) : x.vextracti128(x.of(to), x.wide(from_), number);
    }
    return size;
  }

  const xbyak::Xmm low(segment(number).number);
  extract(x, x.of(to), low, size, within / size);
  return size;
}

}  // namespace qkiln::isa
