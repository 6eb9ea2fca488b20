#include "kernels/winograd/transforms.h"

#include <array>

namespace qkiln::kernels::winograd {

using isa::Op;
using isa::Shift;
using isa::Vector;

void emit_input_line(isa::Emitter& emit, isa::VectorSpan line, FunctionRef<void(int, Vector)> take) {
  const auto result = emit.vector();
  const auto give = [&](int number, Op op, Vector a, Vector b) {
    emit.apply(op, result, a, b);
    take(number, result);
  };
  if (line.size() == 4) {
    give(0, Op::subtract_i16, line[0], line[2]);
    give(1, Op::add_i16, line[1], line[2]);
    give(2, Op::subtract_i16, line[2], line[1]);
    give(3, Op::subtract_i16, line[1], line[3]);
    return;
  }
  // Rows 0 and 5 are 4 (d0 - d2) + (d4 - d2), with all numbers one higher for the second.
  const auto even = emit.vector();
  emit.apply(Op::subtract_i16, even, line[4], line[2]);
  emit.apply(Op::subtract_i16, line[0], line[2]);
  emit.apply(Shift::left_16, line[0], 2);
  give(0, Op::add_i16, line[0], even);

  const Vector odd = line[0];
  emit.apply(Op::subtract_i16, odd, line[3], line[1]);
  emit.apply(Op::add_i16, odd, odd);
  give(3, Op::add_i16, even, odd);
  give(4, Op::subtract_i16, even, odd);
  emit.apply(Op::add_i16, odd, odd);
  emit.apply(Op::subtract_i16, line[5], line[3]);
  give(5, Op::subtract_i16, line[5], odd);

  for (const int number : {1, 2}) {
    emit.apply(Shift::left_16, line[number], 2);
    emit.apply(Op::subtract_i16, line[number + 2], line[number]);
  }
  give(1, Op::add_i16, line[4], line[3]);
  give(2, Op::subtract_i16, line[4], line[3]);
}

void emit_output_line(isa::Emitter& emit, FunctionRef<isa::Address(int)> product, isa::VectorSpan outputs) {
  const auto sum_and_difference = [&](Vector sum, Vector difference, int first) {
    emit.load(difference, product(first));
    emit.apply(Op::add_i32, sum, difference, product(first + 1));
    emit.apply(Op::subtract_i32, difference, product(first + 1));
  };
  sum_and_difference(outputs[0], outputs[1], 1);
  if (outputs.size() == 2) {
    emit.apply(Op::subtract_i32, outputs[1], product(3));
  } else {
    const auto sum = emit.vector();
    const auto difference = emit.vector();
    sum_and_difference(sum, difference, 3);
    emit.apply(Shift::left_32, outputs[2], sum, 2);
    emit.apply(Op::add_i32, outputs[2], outputs[0]);
    emit.apply(Op::add_i32, outputs[0], sum);
    emit.apply(Op::add_i32, difference, difference);
    emit.apply(Op::add_i32, outputs[3], difference, product(5));
    emit.apply(Shift::left_32, outputs[3], 2);
    emit.apply(Op::add_i32, outputs[3], outputs[1]);
    emit.apply(Op::add_i32, outputs[1], difference);
  }
  emit.apply(Op::add_i32, outputs[0], product(0));
}

}  // namespace qkiln::kernels::winograd
