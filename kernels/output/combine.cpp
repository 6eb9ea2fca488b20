#include "kernels/output/combine.h"

namespace qkiln::kernels {

using isa::Op;

SumOperands SumOperands::at(const isa::Address& factors) {
  const auto field = [&](float SumFactors::* name) { return isa::Broadcast{isa::Emitter::member(factors, name)}; };
  return {field(&SumFactors::a_ratio), field(&SumFactors::b_ratio), field(&SumFactors::offset)};
}

ProductOperands ProductOperands::at(const isa::Address& factors) {
  const auto field = [&](float ProductFactors::* name) { return isa::Broadcast{isa::Emitter::member(factors, name)}; };
  return {field(&ProductFactors::a_zero_point), field(&ProductFactors::b_zero_point), field(&ProductFactors::ratio),
          field(&ProductFactors::offset)};
}

void combine(isa::Emitter& emit, isa::Vector a, isa::Vector b, const SumOperands& sum) {
  emit.fused_multiply_add(b, sum.b_ratio, sum.offset);
  emit.fused_multiply_add(a, sum.a_ratio, b);
}

void combine(isa::Emitter& emit, isa::Vector a, isa::Vector b, const ProductOperands& product) {
  // The first three are exact: the product of two differences of bytes has 17 bits.
  emit.apply(Op::subtract_f32, a, product.a_zero_point);
  emit.apply(Op::subtract_f32, b, product.b_zero_point);
  emit.apply(Op::multiply_f32, a, b);
  emit.apply(Op::multiply_f32, a, product.ratio);
  emit.apply(Op::add_f32, a, product.offset);
}

}  // namespace qkiln::kernels
