#include "kernels/product/long_steps.h"

#include <algorithm>

#include "isa/lanes.h"
#include "kernels/product/step.h"

namespace qkiln::kernels::product {

using isa::Op;

LongSteps::LongSteps(isa::Emitter& emit, isa::Operands operands, DataType src_type) : emit_(emit) {
  if (src_type == DataType::s8) emit.load(sign_bits_.emplace(emit.vector()), emit.constant(std::uint8_t{0x80}));
  if (operands == isa::Operands::words) emit.zero(zeros_.emplace(emit.vector()));
}

void LongSteps::emit_step(const Tile& sums, const isa::DotProduct& dot, const PixelAt& source,
                          const isa::Address& weights) const {
  const auto load = [&](isa::Vector values, int pixel) {
    emit_.broadcast_segment(values, source(pixel), source_bytes());
    if (sign_bits_) emit_.apply(Op::bit_xor, values, *sign_bits_);
    if (zeros_) emit_.apply(Op::interleave_low_8, values, *zeros_);
  };
  emit_step_with(emit_, sums, dot, load, weights);
}

void add_up_segments(isa::Emitter& emit, const Tile& sums) {
  const auto spare = emit.vector();
  // Each segment of `a` ends with half as many sums of its own, between those of `b`.
  const auto halve = [&](Op low, Op high, isa::Vector a, isa::Vector b) {
    emit.apply(high, spare, a, b);
    emit.apply(low, a, b);
    emit.apply(Op::add_i32, a, spare);
  };
  const int last = sums.vectors() - 1;
  for (int pixel = 0; pixel < sums.pixels(); ++pixel) {
    for (int v = 0; v <= last; v += 2)
      halve(Op::interleave_low_32, Op::interleave_high_32, sums(pixel, v), sums(pixel, std::min(v + 1, last)));
    halve(Op::interleave_low_64, Op::interleave_high_64, sums(pixel, 0), sums(pixel, last < 2 ? 0 : 2));
    // Each segment has one lane from every vector, as if they had been packed to bytes.
    isa::order_packed(emit, sums(pixel, 0), 1);
  }
}

}  // namespace qkiln::kernels::product
