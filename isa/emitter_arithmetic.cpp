// The emitter's integer and simple floating-point operations.

#include "isa/emitter.h"
#include "isa/encoder.h"

namespace qkiln::isa {
namespace {

/// Whether the instruction works on lanes of 32 bits, and so can broadcast its operand under EVEX.
bool has_broadcast(Op op) {
  switch (op) {
    case Op::add_i32:
    case Op::subtract_i32:
    case Op::multiply_i32:
    case Op::min_i32:
    case Op::max_i32:
    case Op::bit_and:
    case Op::bit_or:
    case Op::bit_xor:
    case Op::bit_not_and:
    case Op::add_f32:
    case Op::subtract_f32:
    case Op::multiply_f32:
    case Op::divide_f32:
    case Op::min_f32:
    case Op::max_f32:
      return true;
    default:
      return false;
  }
}

/// On a legacy target, `result` is `a`.
void encode(Encoder& x86, Op op, const xbyak::Xmm& result, const xbyak::Xmm& a, const xbyak::Operand& b) {
#define QKILN_PLAIN(name, mnemonic)                                       \
  case Op::name:                                                          \
    x86.legacy ? x86.mnemonic(result, b) : x86.v##mnemonic(result, a, b); \
    return
#define QKILN_BITWISE(name, mnemonic)                                                    \
  case Op::name:                                                                         \
    if (x86.evex) x86.v##mnemonic##d(result, a, b);                                      \
    if (!x86.evex) x86.legacy ? x86.mnemonic(result, b) : x86.v##mnemonic(result, a, b); \
    return
  switch (op) {
    QKILN_PLAIN(subtract_i8, psubb);
    QKILN_PLAIN(add_i16, paddw);
    QKILN_PLAIN(add_i32, paddd);
    QKILN_PLAIN(add_i64, paddq);
    QKILN_PLAIN(subtract_i16, psubw);
    QKILN_PLAIN(subtract_i32, psubd);
    QKILN_PLAIN(subtract_i64, psubq);
    QKILN_PLAIN(subtract_saturating_i8, psubsb);
    QKILN_PLAIN(add_saturating_i16, paddsw);
    QKILN_PLAIN(multiply_i32, pmulld);
    QKILN_PLAIN(multiply_even_i32, pmuldq);
    QKILN_PLAIN(dot_i16, pmaddwd);
    QKILN_PLAIN(dot_u8_i8, pmaddubsw);
    QKILN_PLAIN(min_u8, pminub);
    QKILN_PLAIN(max_u8, pmaxub);
    QKILN_PLAIN(min_i8, pminsb);
    QKILN_PLAIN(max_i8, pmaxsb);
    QKILN_PLAIN(min_u16, pminuw);
    QKILN_PLAIN(min_i32, pminsd);
    QKILN_PLAIN(max_i32, pmaxsd);
    QKILN_PLAIN(pack_i32_to_i16, packssdw);
    QKILN_PLAIN(pack_i32_to_u16, packusdw);
    QKILN_PLAIN(pack_i16_to_i8, packsswb);
    QKILN_PLAIN(pack_i16_to_u8, packuswb);
    QKILN_PLAIN(interleave_low_8, punpcklbw);
    QKILN_PLAIN(interleave_high_8, punpckhbw);
    QKILN_PLAIN(interleave_low_16, punpcklwd);
    QKILN_PLAIN(interleave_high_16, punpckhwd);
    QKILN_PLAIN(interleave_low_32, punpckldq);
    QKILN_PLAIN(interleave_high_32, punpckhdq);
    QKILN_PLAIN(interleave_low_64, punpcklqdq);
    QKILN_PLAIN(interleave_high_64, punpckhqdq);
    QKILN_PLAIN(shuffle_bytes, pshufb);
    QKILN_PLAIN(add_f32, addps);
    QKILN_PLAIN(subtract_f32, subps);
    QKILN_PLAIN(multiply_f32, mulps);
    QKILN_PLAIN(divide_f32, divps);
    QKILN_PLAIN(min_f32, minps);
    QKILN_PLAIN(max_f32, maxps);
    QKILN_BITWISE(bit_and, pand);
    QKILN_BITWISE(bit_or, por);
    QKILN_BITWISE(bit_xor, pxor);
    QKILN_BITWISE(bit_not_and, pandn);
  }
#undef QKILN_PLAIN
#undef QKILN_BITWISE
}

void round_f32(Encoder& x86, const xbyak::Xmm& result, const xbyak::Xmm& a, std::uint8_t direction) {
  if (x86.evex) {
    x86.vrndscaleps(result, a, direction);
  } else {
    x86.legacy ? x86.roundps(result, a, direction) : x86.vroundps(result, a, direction);
  }
}

}  // namespace

void Emitter::apply(Op op, Vector result, Vector a, const Operand& b) {
  if (std::holds_alternative<Broadcast>(b) && !(x86().evex && has_broadcast(op))) {
    in_register(b, [&](Vector second) { apply(op, result, a, second); });
    return;
  }
  if (x86().legacy && result != a) {
    if (b == Operand(result)) {
      // The instruction overwrites its first operand, and the second must survive until then.
      const auto second = vector();
      move(second, b);
      apply(op, result, a, second);
      return;
    }
    move(result, a);
  }
  x86().with(b, [&](const xbyak::Operand& second) { encode(x86(), op, x86().of(result), x86().of(a), second); });
}

void Emitter::apply_unaligned(Op op, Vector value, const Address& b) {
  x86().legacy ? in_register(b, [&](Vector second) { apply(op, value, second); }) : apply(op, value, b);
}

void Emitter::apply_to_all(Op op, VectorSpan results, VectorSpan values, const Operand& b) {
  if (values.size() == 1) {
    apply(op, results[0], values[0], b);
    return;
  }
  in_register(b, [&](Vector second) {
    for (std::size_t each = 0; each < values.size(); ++each) apply(op, results[each], values[each], second);
  });
}

void Emitter::apply(Unary op, Vector result, Vector a) {
  Encoder& x = x86();
  const xbyak::Xmm to = x.of(result);
  const xbyak::Xmm from = x.of(a);
  switch (op) {
    case Unary::i32_to_f32:
      x.legacy ? x.cvtdq2ps(to, from) : x.vcvtdq2ps(to, from);
      break;
    case Unary::round_to_i32:
      x.legacy ? x.cvtps2dq(to, from) : x.vcvtps2dq(to, from);
      break;
    case Unary::truncate_to_i32:
      x.legacy ? x.cvttps2dq(to, from) : x.vcvttps2dq(to, from);
      break;
    case Unary::round_f32:
      round_f32(x, to, from, 0);
      break;
    case Unary::floor_f32:
      round_f32(x, to, from, 1);
      break;
    case Unary::truncate_f32:
      round_f32(x, to, from, 3);
      break;
    case Unary::absolute_i32:
      x.legacy ? x.pabsd(to, from) : x.vpabsd(to, from);
      break;
  }
}

void Emitter::apply(Shift op, Vector result, Vector a, int bits) {
  Encoder& x = x86();
  if (x.legacy || bits == 0) move(result, a);
  if (bits == 0) return;
  const xbyak::Xmm to = x.of(result);
  const xbyak::Xmm from = x.of(a);
  switch (op) {
    case Shift::left_16:
      x.legacy ? x.psllw(to, bits) : x.vpsllw(to, from, bits);
      break;
    case Shift::left_32:
      x.legacy ? x.pslld(to, bits) : x.vpslld(to, from, bits);
      break;
    case Shift::right_u32:
      x.legacy ? x.psrld(to, bits) : x.vpsrld(to, from, bits);
      break;
    case Shift::right_i32:
      x.legacy ? x.psrad(to, bits) : x.vpsrad(to, from, bits);
      break;
    case Shift::left_64:
      x.legacy ? x.psllq(to, bits) : x.vpsllq(to, from, bits);
      break;
    case Shift::right_u64:
      x.legacy ? x.psrlq(to, bits) : x.vpsrlq(to, from, bits);
      break;
  }
}

void Emitter::shift_each(Shift op, Vector value, const Address& counts) {
  ensure(op == Shift::right_i32 || op == Shift::right_u64, "a shift that exists per lane");
  Encoder& x = x86();
  const bool wide = op == Shift::right_u64;
  if (!x.legacy) {
    wide ? x.vpsrlvq(x.of(value), x.of(value), x.of(counts)) : x.vpsravd(x.of(value), x.of(value), x.of(counts));
    return;
  }
  // Shift the whole vector by each lane's count in turn, and keep that lane.
  const auto count = vector();
  const auto shifted = vector();
  const int lane_bytes = wide ? 8 : 4;
  for (int offset = 0; offset < segment_bytes; offset += lane_bytes) {
    load_partial(count, counts + offset, lane_bytes);
    move(shifted, value);
    wide ? x.psrlq(x.of(shifted), x.of(count)) : x.psrad(x.of(shifted), x.of(count));
    x.pblendw(x.of(value), x.of(shifted), (wide ? 0xF : 0x3) << (offset / 2));
  }
}

void Emitter::shift_all(Shift op, Vector value, const Address& counts) {
  Encoder& x = x86();
  if (x.legacy && op == Shift::right_u64) {
    x.psrlq(x.of(value), x.of(counts));
  } else if (x.legacy && op == Shift::right_i32) {
    const auto count = vector();
    load_partial(count, counts, 4);
    x.psrad(x.of(value), x.of(count));
  } else {
    shift_each(op, value, counts);
  }
}

void Emitter::move(Vector to, const Operand& from) {
  if (from == Operand(to)) return;
  Encoder& x = x86();
  const auto* broadcast = std::get_if<Broadcast>(&from);
  if (broadcast == nullptr) {
    x.with(from,
           [&](const xbyak::Operand& source) { x.legacy ? x.movups(x.of(to), source) : x.vmovups(x.of(to), source); });
  } else if (x.legacy) {
    x.movd(x.of(to), x.of(broadcast->from));
    x.pshufd(x.of(to), x.of(to), 0);
  } else {
    x.vpbroadcastd(x.of(to), x.of(broadcast->from));
  }
}

void Emitter::in_register(const Operand& operand, FunctionRef<void(Vector)> body) {
  if (const auto* held = std::get_if<Vector>(&operand)) {
    body(*held);
    return;
  }
  const auto loaded = vector();
  move(loaded, operand);
  body(loaded);
}

void Emitter::zero(Vector value) { apply(Op::bit_xor, value, value); }

void Emitter::permute(Vector result, Vector a, FunctionRef<int(int)> source_of) {
  std::array<std::int32_t, 16> sources{};
  bool moves = false;
  bool segments_move_alike = true;
  for (int lane = 0; lane < lanes(); ++lane) {
    sources[lane] = source_of(lane) % lanes();
    moves = moves || sources[lane] != lane;
    segments_move_alike = segments_move_alike && sources[lane] == lane / 4 * 4 + sources[lane % 4] % 4;
  }
  if (!moves) {
    move(result, a);
    return;
  }
  Encoder& x = x86();
  if (segments_move_alike) {
    const auto order = static_cast<std::uint8_t>(sources[0] | sources[1] << 2 | sources[2] << 4 | sources[3] << 6);
    x.legacy ? x.pshufd(x.of(result), x.of(a), order) : x.vpshufd(x.of(result), x.of(a), order);
    return;
  }
  const auto indices = vector();
  load(indices, constant(sources));
  x.vpermd(x.wide(result), x.wide(indices), x.wide(a));
}

void Emitter::fused_dot(int element_bytes, Vector sum, Vector source, const Operand& weights) {
  ensure(target().dot == Dot::fused, "a target with a fused dot product");
  Encoder& x = x86();
  if (!x.evex && std::holds_alternative<Broadcast>(weights)) {
    in_register(weights, [&](Vector loaded) { fused_dot(element_bytes, sum, source, loaded); });
    return;
  }
  const auto encoding = x.evex ? xbyak::EvexEncoding : xbyak::VexEncoding;
  x.with(weights, [&](const xbyak::Operand& second) {
    element_bytes == 1 ? x.vpdpbusd(x.of(sum), x.of(source), second, encoding)
                       : x.vpdpwssd(x.of(sum), x.of(source), second, encoding);
  });
}

}  // namespace qkiln::isa
