// The emitter's comparisons, and what uses their results.

#include "isa/emitter.h"
#include "isa/encoder.h"

namespace qkiln::isa {
namespace {

/// On a target without mask registers: all ones in the lanes that are set.
Vector bits_of(Mask mask) { return {mask.number}; }

/// On a legacy target, `result` is `a`.
void encode(Encoder& x, Comparison comparison, Mask result, const xbyak::Xmm& a, const xbyak::Operand& b) {
#define QKILN_COMPARISON(name, mnemonic)                                                   \
  case Comparison::name:                                                                   \
    if (x.evex) x.v##mnemonic(Encoder::of(result), a, b);                                  \
    if (!x.evex) x.legacy ? x.mnemonic(a, b) : x.v##mnemonic(x.of(bits_of(result)), a, b); \
    return
  switch (comparison) {
    QKILN_COMPARISON(greater_i32, pcmpgtd);
    QKILN_COMPARISON(less_f32, cmpltps);
    QKILN_COMPARISON(ordered_f32, cmpordps);
  }
#undef QKILN_COMPARISON
}

}  // namespace

Scoped<Mask> Emitter::compare(Comparison comparison, const Operand& a, const Operand& b) {
  Encoder& x = x86();
  Scoped<Mask> result = mask();
  const auto compare_with = [&](Vector first, const Operand& second) {
    x.with(second, [&](const xbyak::Operand& last) { encode(x, comparison, result, x.of(first), last); });
  };
  if (x.evex) {
    in_register(a, [&](Vector first) { compare_with(first, b); });
    return result;
  }
  const Vector first = x.legacy || !std::holds_alternative<Vector>(a) ? bits_of(result) : std::get<Vector>(a);
  move(first, a);
  if (std::holds_alternative<Broadcast>(b)) {
    in_register(b, [&](Vector second) { compare_with(first, second); });
  } else {
    compare_with(first, b);
  }
  return result;
}

void Emitter::select(Vector result, Mask mask, const Operand& if_set, Vector otherwise) {
  Encoder& x = x86();
  if (x.evex) {
    x.with(if_set, [&](const xbyak::Operand& chosen) {
      x.vpblendmd(x.of(result) | Encoder::of(mask), x.of(otherwise), chosen);
    });
  } else if (x.legacy || std::holds_alternative<Broadcast>(if_set)) {
    // The legacy blend takes its mask in one fixed register.
    const auto difference = vector();
    move(difference, if_set);
    apply(Op::bit_xor, difference, otherwise);
    apply(Op::bit_and, difference, bits_of(mask));
    apply(Op::bit_xor, result, otherwise, difference);
  } else {
    x.with(if_set, [&](const xbyak::Operand& chosen) {
      x.vblendvps(x.of(result), x.of(otherwise), chosen, x.of(bits_of(mask)));
    });
  }
}

void Emitter::zero_unless(Mask mask, Vector value) {
  Encoder& x = x86();
  x.evex ? x.vmovdqa32(x.of(value) | Encoder::of(mask) | x.T_z, x.of(value)) : apply(Op::bit_and, value, bits_of(mask));
}

Scoped<Mask> Emitter::take_signs(Vector bytes) {
  Encoder& x = x86();
  Scoped<Mask> signs = mask();
  x.evex ? x.vpmovb2m(Encoder::of(signs), x.of(bytes)) : move(bits_of(signs), bytes);
  x.legacy ? x.pabsb(x.of(bytes), x.of(bytes)) : x.vpabsb(x.of(bytes), x.of(bytes));
  return signs;
}

void Emitter::signed_dot(Vector result, Vector magnitudes, Mask signs, const Operand& weights) {
  Encoder& x = x86();
  const auto* const held = std::get_if<Vector>(&weights);
  if (held == nullptr || x.legacy || x.evex) move(result, weights);
  if (x.evex) {
    const auto zeros = vector();
    zero(zeros);
    x.vpsubb(x.of(result) | Encoder::of(signs), x.of(zeros), x.of(result));
  } else {
    x.legacy ? x.psignb(x.of(result), x.of(bits_of(signs)))
             : x.vpsignb(x.of(result), x.of(held != nullptr ? *held : result), x.of(bits_of(signs)));
  }
  apply(Op::dot_u8_i8, result, magnitudes, result);
}

void Emitter::fill_lanes(Parity parity, Vector value, Vector from) {
  constexpr int swap_pairs = 0xB1;
  Encoder& x = x86();
  const bool is_odd = parity == Parity::odd;
  if (x.evex) {
    with_mask(is_odd ? 0xAAAA : 0x5555,
              [&](Mask lanes) { x.vpshufd(x.of(value) | Encoder::of(lanes), x.of(from), swap_pairs); });
    return;
  }
  apply(is_odd ? Shift::left_64 : Shift::right_u64, from, 32);
  x.legacy ? x.pblendw(x.of(value), x.of(from), is_odd ? 0xCC : 0x33)
           : x.vpblendd(x.of(value), x.of(value), x.of(from), is_odd ? 0xAA : 0x55);
}

void Emitter::with_first_bytes(int bytes, FunctionRef<void(Mask)> body) {
  with_mask((std::uint64_t{1} << bytes) - 1, body);
}

void Emitter::with_mask(std::uint64_t bits, FunctionRef<void(Mask)> body) {
  if (const std::optional<Mask> held = frame().constant_mask(bits)) {
    body(*held);
    return;
  }
  const auto loaded = mask();
  x86().kmovq(Encoder::of(loaded), x86().of(constant(bits)));
  body(loaded);
}

void Emitter::if_any_negative(Vector lanes, Body body) {
  Encoder& x = x86();
  if (x.evex) {
    const auto signs = mask();
    x.vpmovd2m(Encoder::of(signs), x.of(lanes));
    x.kortestw(Encoder::of(signs), Encoder::of(signs));
  } else {
    const auto signs = scalar();
    const xbyak::Reg32 bits = Encoder::of(Scalar(signs)).cvt32();
    x.legacy ? x.movmskps(bits, x.of(lanes)) : x.vmovmskps(bits, x.of(lanes));
    x.test(bits, bits);
  }
  xbyak::Label done;
  x.jz(done);
  body();
  x.L(done);
}

}  // namespace qkiln::isa
