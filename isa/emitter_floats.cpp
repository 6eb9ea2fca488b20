// The emitter's floating-point operations that some targets must build from others.

#include "isa/emitter.h"
#include "isa/encoder.h"

namespace qkiln::isa {

void Emitter::fused_multiply_add(Vector value, const Operand& factor, const Operand& addend) {
  Encoder& x = x86();
  if (x.legacy) {
    emulate_fused_multiply_add(value, factor, addend);
  } else if (!x.evex && std::holds_alternative<Broadcast>(addend)) {
    in_register(addend, [&](Vector held) { fused_multiply_add(value, factor, held); });
  } else {
    in_register(factor, [&](Vector held) {
      x.with(addend, [&](const xbyak::Operand& last) { x.vfmadd213ps(x.of(value), x.of(held), last); });
    });
  }
}

/// In f64 the product is exact but the sum may not be, and rounding it again to f32 could then go the wrong way. So the
/// sum is rounded to odd, which keeps the knowledge that it was inexact: Knuth's two-sum gives its error.
void Emitter::emulate_fused_multiply_add(Vector value, const Operand& factor, const Operand& addend) {
  Encoder& x = x86();
  const Vectors spare = vectors(multiply_add_registers(target()));
  const xbyak::Xmm product = x.of(spare[0]);
  const xbyak::Xmm term = x.of(spare[1]);
  const xbyak::Xmm sum = x.of(spare[2]);
  const xbyak::Xmm kept = x.of(spare[3]);
  for (const bool upper : {false, true}) {
    const std::array<Operand, 3> operands{value, factor, addend};
    for (int index = 0; index < std::ssize(operands); ++index) {
      const xbyak::Xmm wide = x.of(spare[index]);
      move(spare[index], operands[index]);
      if (upper) x.movhlps(wide, wide);
      x.cvtps2pd(wide, wide);
    }
    x.mulpd(product, term);
    x.movaps(term, sum);
    x.addpd(sum, product);

    // What the sum kept of each, and so what it lost.
    x.movaps(kept, sum);
    x.subpd(kept, product);
    x.subpd(term, kept);
    x.subpd(kept, sum);
    x.addpd(product, kept);
    x.addpd(product, term);

    const xbyak::Xmm& error = product;
    const xbyak::Xmm& inexact = kept;
    // The error of an infinite sum is NaN, which must count as none. No square here underflows.
    x.movaps(term, error);
    x.mulpd(term, error);
    x.xorps(inexact, inexact);
    x.cmpltpd(inexact, term);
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

void Emitter::add_square(Vector sum, Vector a) {
  ensure(fuses_multiply_add(), "a target with a fused multiply-add");
  x86().vfmadd231ps(x86().of(sum), x86().of(a), x86().of(a));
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
  x86().pcmpgtd(x86().of(special), x86().of(constant(0x0F7FFFFFU)));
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
  move(rounder, value);
  x86().cmpunordps(x86().of(rounder), x86().of(value));
  apply(Op::bit_and, rounder, constant(0x0200U));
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

}  // namespace qkiln::isa
