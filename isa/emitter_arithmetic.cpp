// The emitter's operations on registers.

#include "isa/emitter.h"
#include "isa/encoder.h"

namespace qkiln::isa {
namespace {

/// Calls `encode` with Xbyak's form of the operand.
template <class Encode>
void with_operand(Encoder& x86, const Operand& operand, const Encode& encode) {
  std::visit([&](const auto& known) { encode(x86.of(known)); }, operand);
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
#define QKILN_COMPARISON(name, mnemonic)                                                 \
  case Op::name:                                                                         \
    if (!x86.evex) x86.legacy ? x86.mnemonic(result, b) : x86.v##mnemonic(result, a, b); \
    if (x86.evex) x86.v##mnemonic(x86.k1, a, b);                                         \
    if (x86.evex) x86.vpmovm2d(result, x86.k1);                                          \
    return
  switch (op) {
    QKILN_PLAIN(add_i8, paddb);
    QKILN_PLAIN(add_i16, paddw);
    QKILN_PLAIN(add_i32, paddd);
    QKILN_PLAIN(add_i64, paddq);
    QKILN_PLAIN(subtract_i16, psubw);
    QKILN_PLAIN(subtract_i32, psubd);
    QKILN_PLAIN(subtract_i64, psubq);
    QKILN_PLAIN(add_saturating_u8, paddusb);
    QKILN_PLAIN(add_saturating_i16, paddsw);
    QKILN_PLAIN(subtract_saturating_u16, psubusw);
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
    QKILN_COMPARISON(greater_i32, pcmpgtd);
    QKILN_COMPARISON(less_f32, cmpltps);
    QKILN_COMPARISON(ordered_f32, cmpordps);
  }
#undef QKILN_PLAIN
#undef QKILN_BITWISE
#undef QKILN_COMPARISON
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
  with_operand(x86(), b,
               [&](const xbyak::Operand& second) { encode(x86(), op, x86().of(result), x86().of(a), second); });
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

void Emitter::move(Vector to, const Operand& from) {
  if (from == Operand(to)) return;
  Encoder& x = x86();
  with_operand(x, from, [&](const xbyak::Operand& source) {
    x.legacy ? x.movups(x.of(to), source) : x.vmovups(x.of(to), source);
  });
}

void Emitter::replace_where(Vector mask, Vector value, const Operand& other) {
  const auto difference = vector();
  apply(Op::bit_xor, difference, value, other);
  apply(Op::bit_and, difference, mask);
  apply(Op::bit_xor, value, difference);
}

void Emitter::zero(Vector value) { apply(Op::bit_xor, value, value); }

void Emitter::permute(Vector value, const std::function<int(int)>& source_of) {
  std::array<std::int32_t, 16> sources{};
  bool moves = false;
  for (int lane = 0; lane < lanes(); ++lane) {
    sources[lane] = source_of(lane) % lanes();
    moves = moves || sources[lane] != lane;
  }
  if (!moves) return;
  Encoder& x = x86();
  if (x.legacy) {
    x.pshufd(x.of(value), x.of(value), sources[0] | sources[1] << 2 | sources[2] << 4 | sources[3] << 6);
    return;
  }
  const auto indices = vector();
  load(indices, constant(sources));
  x.vpermd(x.wide(value), x.wide(indices), x.wide(value));
}

void Emitter::fused_multiply_add(Vector value, Vector factor, Vector addend) {
  Encoder& x = x86();
  x.legacy ? emulate_fused_multiply_add(value, factor, addend) : x.vfmadd213ps(x.of(value), x.of(factor), x.of(addend));
}

/// In f64 the product is exact but the sum may not be, and rounding it again to f32 could then go the wrong way. So the
/// sum is rounded to odd, which keeps the knowledge that it was inexact: Knuth's two-sum gives its error.
void Emitter::emulate_fused_multiply_add(Vector value, Vector factor, Vector addend) {
  Encoder& x = x86();
  const Vectors spare = vectors(5);
  const xbyak::Xmm product = x.of(spare[0]);
  const xbyak::Xmm term = x.of(spare[1]);
  const xbyak::Xmm sum = x.of(spare[2]);
  const xbyak::Xmm part = x.of(spare[3]);
  const xbyak::Xmm other_part = x.of(spare[4]);
  for (const bool upper : {false, true}) {
    for (const auto& [wide, narrow] : {std::pair(product, value), std::pair(term, factor), std::pair(sum, addend)}) {
      x.pshufd(wide, x.of(narrow), upper ? 0xEE : 0x44);
      x.cvtps2pd(wide, wide);
    }
    x.mulpd(product, term);
    x.movaps(term, sum);
    x.addpd(sum, product);

    x.movaps(part, sum);
    x.subpd(part, product);
    x.movaps(other_part, sum);
    x.subpd(other_part, part);
    x.subpd(term, part);
    x.subpd(product, other_part);
    x.addpd(product, term);

    const xbyak::Xmm& error = product;
    const xbyak::Xmm& inexact = part;
    x.xorps(inexact, inexact);
    x.cmpneqpd(inexact, error);
    x.psrlq(inexact, 63);
    x.xorps(error, sum);
    x.psrlq(error, 63);
    x.pand(error, inexact);
    x.psubq(sum, error);  // Towards zero, if it was rounded away from it.
    x.por(sum, inexact);
    x.cvtpd2ps(sum, sum);
    upper ? x.movlhps(x.of(value), sum) : x.movsd(x.of(value), sum);
  }
}

void Emitter::estimate_multiply_add(Vector result, Vector a, Vector factor, Vector addend) {
  move(result, a);
  if (x86().legacy) {
    apply(Op::multiply_f32, result, factor);
    apply(Op::add_f32, result, addend);
  } else {
    fused_multiply_add(result, factor, addend);
  }
}

void Emitter::fused_dot(int element_bytes, Vector sum, Vector source, const Operand& weights) {
  ensure(target().fused_dot, "a target with a fused dot product");
  Encoder& x = x86();
  const auto encoding = target().dot_encoding == Encoding::vex ? xbyak::VexEncoding : xbyak::EvexEncoding;
  with_operand(x, weights, [&](const xbyak::Operand& second) {
    element_bytes == 1 ? x.vpdpbusd(x.of(sum), x.of(source), second, encoding)
                       : x.vpdpwssd(x.of(sum), x.of(source), second, encoding);
  });
}

void Emitter::f16_to_f32(Vector value) {
  if (!x86().legacy) {
    x86().vcvtph2ps(x86().of(value), Encoder::of(value, vector_bytes() / 2));
    return;
  }
  // Moved into place, the bits read as a float that is 2^112 times too small, denormals included.
  const auto special = vector();
  widen(value, DataType::s16, 4);
  apply(Shift::left_32, value, 13);
  apply(Op::bit_and, value, constant(0x8FFFE000U));
  apply(Op::bit_and, special, value, constant(0x0F800000U));
  apply(Op::greater_i32, special, constant(0x0F7FFFFFU));
  apply(Op::bit_and, special, constant(0x7F800000U));
  apply(Op::multiply_f32, value, constant(0x1p112F));
  apply(Op::bit_or, value, special);
}

void Emitter::f32_to_f16(Vector value) {
  if (!x86().legacy) {
    x86().vcvtps2ph(Encoder::of(value, vector_bytes() / 2), x86().of(value), 0);
    return;
  }
  const auto flags = vector();
  const auto rounder = vector();
  apply(Op::ordered_f32, rounder, value, value);
  apply(Op::bit_not_and, rounder, constant(0x0200U));
  apply(Shift::right_u32, flags, value, 16);
  apply(Op::bit_and, flags, constant(0x8000U));
  apply(Op::bit_or, flags, rounder);

  // Adding a power of two 13 places higher rounds the magnitude and leaves its significand in the low bits. NaN and
  // overflow become 65536, which encodes as infinity.
  apply(Op::bit_and, value, constant(0x7FFFFFFFU));
  apply(Op::min_f32, value, constant(65536.0F));
  apply(Op::bit_and, rounder, value, constant(0x7F800000U));
  apply(Op::max_f32, rounder, constant(0x1p-14F));
  apply(Op::multiply_f32, rounder, constant(0x1p13F));
  apply(Op::add_f32, value, rounder);
  apply(Op::subtract_i32, value, rounder);
  apply(Op::subtract_i32, rounder, constant(0x1p-1F));
  apply(Shift::right_u32, rounder, 13);
  apply(Op::add_i32, value, rounder);
  apply(Op::bit_or, value, flags);
  apply(Op::pack_i32_to_u16, value, value);
}

void Emitter::if_any(Vector bits, const Body& body) {
  Encoder& x = x86();
  if (x.evex) {
    x.vptestmd(x.k1, x.of(bits), x.of(bits));
    x.kortestw(x.k1, x.k1);
  } else {
    x.legacy ? x.ptest(x.of(bits), x.of(bits)) : x.vptest(x.of(bits), x.of(bits));
  }
  xbyak::Label done;
  x.jz(done);
  body();
  x.L(done);
}

}  // namespace qkiln::isa
