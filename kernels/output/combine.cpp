#include "kernels/output/combine.h"

namespace qkiln::kernels {

using isa::Op;

SumOperands SumOperands::at(const isa::Address& factors) {
  const auto field = [&](auto SumFactors::* name) { return isa::Broadcast{isa::Emitter::member(factors, name)}; };
  return {field(&SumFactors::a_ratio), field(&SumFactors::b_ratio), field(&SumFactors::offset),
          field(&SumFactors::doubt_shift), field(&SumFactors::doubt_bits)};
}

ProductOperands ProductOperands::at(const isa::Address& factors) {
  const auto field = [&](auto ProductFactors::* name) { return isa::Broadcast{isa::Emitter::member(factors, name)}; };
  return {field(&ProductFactors::a_zero_point), field(&ProductFactors::b_zero_point), field(&ProductFactors::ratio),
          field(&ProductFactors::offset)};
}

void combine(isa::Emitter& emit, isa::Vector a, isa::Vector b, const SumOperands& sum) {
  const auto exactly = [&] {
    emit.fused_multiply_add(b, sum.b_ratio, sum.offset);
    emit.fused_multiply_add(a, sum.a_ratio, b);
  };
  if (emit.fuses_multiply_add()) {
    exactly();
    return;
  }
  const isa::Address saved = emit.temporary();
  emit.store(saved, a);
  emit.store(saved + emit.vector_bytes(), b);
  emit.apply(Op::multiply_f32, b, sum.b_ratio);
  emit.apply(Op::add_f32, b, sum.offset);
  emit.apply(Op::multiply_f32, a, sum.a_ratio);
  emit.apply(Op::add_f32, a, b);

  const isa::Vector doubts = b;
  emit.apply(Op::add_f32, doubts, a, sum.doubt_shift);
  emit.apply(Op::bit_and, doubts, sum.doubt_bits);
  emit.apply(Op::subtract_i32, doubts, emit.constant(1));
  emit.if_any_negative(doubts, [&] {
    emit.load(a, saved);
    emit.load(b, saved + emit.vector_bytes());
    exactly();
  });
}

void combine(isa::Emitter& emit, isa::Vector a, isa::Vector b, const ProductOperands& product) {
  emit.apply(Op::subtract_i32, a, product.a_zero_point);
  emit.apply(Op::subtract_i32, b, product.b_zero_point);
  emit.apply(Op::multiply_i32, a, b);
  emit.apply(isa::Unary::i32_to_f32, a);
  emit.apply(Op::multiply_f32, a, product.ratio);
  emit.apply(Op::add_f32, a, product.offset);
}

}  // namespace qkiln::kernels
