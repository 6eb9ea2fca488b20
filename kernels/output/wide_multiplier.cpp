#include "kernels/output/wide_multiplier.h"

#include "kernels/output/records.h"

namespace qkiln::kernels {

using isa::Op;
using isa::Shift;
using isa::Vector;

void WideMultiplier::shift_left(Vector value) const {
  const auto overflows = emit_.compare(isa::Comparison::greater_i32, value, field(WideFields::highest_input));
  limit_input(value);
  emit_.apply(Op::multiply_i32, value, field(WideFields::first_shift));
  emit_.select(value, overflows, emit_.constant(INT32_MAX), value);
}

void WideMultiplier::multiply_rounding_twice(Vector value) const { multiply_and_shift(value, Ties::away); }

void WideMultiplier::shift_right(Vector value) const { shift(Shift::right_i32, value, WideFields::first_shift); }

void WideMultiplier::multiply(Vector value) const {
  limit_input(value);
  multiply_and_shift(value, Ties::up);
}

void WideMultiplier::multiply_keeping_minimum(Vector value) const {
  const auto underflows = emit_.compare(isa::Comparison::greater_i32, field(WideFields::lowest_input), value);
  multiply(value);
  emit_.select(value, underflows, emit_.constant(INT32_MIN), value);
}

void WideMultiplier::shift(Shift op, Vector value, int counts_field) const {
  lanes_ == Lanes::are_equal ? emit_.shift_all(op, value, field(counts_field))
                             : emit_.shift_each(op, value, field(counts_field));
}

void WideMultiplier::limit_input(Vector value) const {
  emit_.apply(Op::max_i32, value, field(WideFields::lowest_input));
  emit_.apply(Op::min_i32, value, field(WideFields::highest_input));
}

void WideMultiplier::multiply_and_shift(Vector value, Ties ties) const {
  const auto odd = emit_.vector();
  emit_.apply(Shift::right_u64, odd, value, 32);
  for (const int parity : {0, 1}) {
    const Vector half = parity == 0 ? value : Vector(odd);
    if (ties == Ties::away) {
      // The tie is bit 31 or nothing, so the input's own sign selects it.
      const auto tie = emit_.vector();
      emit_.apply(Op::bit_and, tie, half, field(WideFields::tie + parity));
      emit_.apply(Op::multiply_even_i32, half, field(WideFields::multiplier + parity));
      emit_.apply(Op::subtract_i64, half, tie);
    } else {
      emit_.apply(Op::multiply_even_i32, half, field(WideFields::multiplier + parity));
    }
    emit_.apply(Op::add_i64, half, field(WideFields::addend + parity));
    shift(Shift::right_u64, half, WideFields::shift + parity);
  }
  emit_.fill_lanes(isa::Parity::odd, value, odd);
  emit_.apply(Op::subtract_i32, value, field(WideFields::excess));
}

}  // namespace qkiln::kernels
