#include "reorder/converter.h"

#include "isa/lanes.h"
#include "reorder/estimate.h"

namespace qkiln::reorder {

using isa::Comparison;
using isa::Op;
using isa::Shift;
using isa::Unary;
using isa::Vector;

void Converter::convert() const {
  if (conversion_.stays_integer()) return;
  if (is_integer(conversion_.src_type)) {
    for (const Vector value : values_) emit_.apply(Unary::i32_to_f32, value);
  }
  apply_stream(Op::subtract_f32, Stream::src_zero_point);
  apply_stream(Op::multiply_f32, Stream::src_scale);
  if (conversion_.sum) add_old_values();
  if (conversion_.estimates()) {
    estimate_quotients();
    return;
  }
  conversion_.fuses() ? multiply_and_add_zero_point() : apply_dst_scale();
  if (conversion_.dst_type == DataType::s32) {
    for (std::size_t index = 0; index < values_.size(); ++index) round_to_s32(values_[index], index);
  } else if (is_integer(conversion_.dst_type)) {
    round_to_narrow_integers();
  }
}

void Converter::load_unless_held(Vector operand, int stream, std::size_t index) const {
  const TileAccess& access = *streams_[stream];
  if (index == 0 || !access.repeats(slots_[index - 1], slots_[index])) access.load_row(operand, slots_[index]);
}

void Converter::with_stream(int stream, WithOperand body) const {
  const auto operand = emit_.vector();
  for (std::size_t index = 0; index < values_.size(); ++index) {
    load_unless_held(operand, stream, index);
    body(index, operand);
  }
}

void Converter::apply_stream(Op op, int stream) const {
  if (streams_[stream])
    with_stream(stream, [&](std::size_t index, Vector operand) { emit_.apply(op, values_[index], operand); });
}

void Converter::add_old_values() const {
  const auto scale = emit_.vector();
  const auto zero_point = emit_.vector();
  emit_.move(scale, isa::Broadcast{emit_.argument(&Arguments::sum_scale)});
  emit_.move(zero_point, isa::Broadcast{emit_.argument(&Arguments::sum_zero_point)});
  with_stream(Stream::dst, [&](std::size_t index, Vector old) {
    if (is_integer(conversion_.dst_type)) {
      emit_.apply(Unary::i32_to_f32, old);
      emit_.apply(Op::subtract_f32, old, zero_point);
    }
    emit_.apply(Op::multiply_f32, old, scale);
    emit_.apply(Op::add_f32, values_[index], old);
  });
}

void Converter::apply_dst_scale() const {
  apply_stream(conversion_.divides() ? Op::divide_f32 : Op::multiply_f32, Stream::dst_scale);
}

void Converter::multiply_and_add_zero_point() const {
  const auto addend = emit_.vector();
  with_stream(Stream::dst_scale, [&](std::size_t index, Vector reciprocal) {
    const Vector value = values_[index];
    streams_[Stream::dst_addend]->load_row(addend, slots_[index]);
    emit_.fused_multiply_add(value, reciprocal, addend);
    // NaN gives the zero point. One of s32 may not fit a float, and is put in after rounding.
    if (conversion_.dst_type == DataType::s32) return;
    const auto ordered = emit_.compare(Comparison::ordered_f32, value, value);
    emit_.select(value, ordered, value, addend);
  });
}

void Converter::estimate_quotients() const {
  const isa::Vectors estimates = emit_.vectors(static_cast<int>(values_.size()));
  {
    const auto addend = emit_.vector();
    with_stream(Stream::estimate_factor, [&](std::size_t index, Vector factor) {
      load_unless_held(addend, Stream::dst_addend, index);
      emit_.estimate_multiply_add(estimates[static_cast<int>(index)], values_[index], factor, addend);
      emit_.apply(Unary::round_to_i32, estimates[static_cast<int>(index)]);
    });
  }
  Estimate::emit_if_in_doubt(emit_, estimates, [&] {
    apply_dst_scale();
    round_to_narrow_integers();
    for (int index = 0; index < estimates.size(); ++index) {
      emit_.apply(Shift::left_32, estimates[index], values_[index], Estimate::fraction_bits);
    }
  });
  for (int index = 0; index < estimates.size(); ++index) {
    emit_.apply(Shift::right_i32, values_[index], estimates[index], Estimate::fraction_bits);
  }
}

/// Ties go away from zero if the largest float below one half is added first, with the value's sign.
void Converter::round(Vector value, Unary to_even, Unary truncating) const {
  if (conversion_.rounding != Rounding::divide_away) {
    emit_.apply(to_even, value);
    return;
  }
  const auto nudge = emit_.vector();
  emit_.apply(Op::bit_and, nudge, value, emit_.constant(-0.0F));
  emit_.apply(Op::bit_or, nudge, emit_.constant(0x1.FFFFFEp-2F));
  emit_.apply(Op::add_f32, value, nudge);
  emit_.apply(truncating, value);
}

void Converter::if_any_is_wild(isa::Emitter::Body body) const {
  const auto squares = emit_.vector();
  // From 1, since a sum that is denormal would be slow.
  emit_.load(squares, emit_.constant(1.0F));
  for (const Vector value : values_) emit_.add_square(squares, value);
  emit_.apply(Unary::round_to_i32, squares);
  emit_.if_any_negative(squares, body);
}

void Converter::round_to_narrow_integers() const {
  // Conversion turns NaN and any overflow into INT32_MIN. That is right for negative overflow, unless something is
  // added to it, and for NaN in u8. The limit saturates with any zero point, and for bytes survives the estimate's
  // shift.
  const float limit = is_byte(conversion_.dst_type) ? isa::byte_limit : 0x1p17F;
  const bool minimum_is_final = !conversion_.dst_zero_point && !conversion_.estimates();
  const bool takes_one_bound = minimum_is_final && conversion_.dst_type == DataType::u8;
  const auto tame = [&] {
    const auto bound = emit_.vector();
    emit_.load(bound, emit_.constant(limit));
    for (const Vector value : values_) {
      if (takes_one_bound) {
        emit_.apply(Op::min_f32, value, bound, value);
        continue;
      }
      const auto ordered = emit_.compare(Comparison::ordered_f32, value, value);
      emit_.zero_unless(ordered, value);
      emit_.apply(Op::min_f32, value, bound);
      if (!minimum_is_final) emit_.apply(Op::max_f32, value, emit_.constant(-limit));
    }
  };
  // Looking for such values takes one instruction for each vector, and taming them up to four.
  const bool looks_first = is_byte(conversion_.dst_type) && !takes_one_bound && !conversion_.estimates() &&
                           emit_.fuses_multiply_add() && values_.size() > 1;
  if (is_integer(conversion_.src_type) && !conversion_.estimates()) {
    emit_.if_set(emit_.argument(&Arguments::may_overflow), tame);
  } else if (looks_first) {
    if_any_is_wild(tame);
  } else {
    tame();
  }

  const bool zero_point_first = conversion_.adds_float();
  if (zero_point_first && !conversion_.fuses()) apply_stream(Op::add_f32, Stream::dst_addend);
  for (const Vector value : values_) round(value, Unary::round_to_i32, Unary::truncate_to_i32);
  if (!zero_point_first) apply_stream(Op::add_i32, Stream::dst_zero_point);
}

void Converter::round_to_s32(Vector value, std::size_t index) const {
  const auto ordered = emit_.compare(Comparison::ordered_f32, value, value);
  const auto operand = emit_.vector();
  const bool zero_point_first = conversion_.adds_float();
  if (zero_point_first && !conversion_.fuses()) {
    streams_[Stream::dst_addend]->load_row(operand, slots_[index]);
    emit_.apply(Op::add_f32, value, operand);
  }
  if (conversion_.dst_zero_point && !zero_point_first) {
    streams_[Stream::dst_zero_point]->load_row(operand, slots_[index]);
    round(value, Unary::round_f32, Unary::truncate_f32);
    add_saturating(value, operand);
  } else {
    const auto overflows = emit_.compare(Comparison::less_f32, emit_.constant(0x1.FFFFFEp30F), value);
    round(value, Unary::round_to_i32, Unary::truncate_to_i32);
    emit_.select(value, overflows, emit_.constant(INT32_MAX), value);
  }
  if (conversion_.dst_zero_point) {
    streams_[Stream::dst_zero_point]->load_row(operand, slots_[index]);
    emit_.select(value, ordered, value, operand);
  } else {
    emit_.zero_unless(ordered, value);
  }
}

/// The float may lie beyond s32 while the sum does not, so they are added in halves of 16 bits. Overwrites both.
void Converter::add_saturating(Vector whole, Vector zero_point) const {
  const auto high = emit_.vector();
  const auto spare = emit_.vector();
  emit_.apply(Op::min_f32, whole, emit_.constant(0x1p33F));
  emit_.apply(Op::max_f32, whole, emit_.constant(-0x1p33F));
  emit_.apply(Op::multiply_f32, high, whole, emit_.constant(0x1p-16F));
  emit_.apply(Unary::floor_f32, high);
  emit_.apply(Op::multiply_f32, spare, high, emit_.constant(0x1p16F));
  emit_.apply(Op::subtract_f32, whole, spare);
  emit_.apply(Unary::round_to_i32, high);
  emit_.apply(Unary::round_to_i32, whole);

  const Vector low = whole;
  emit_.apply(Shift::right_i32, spare, zero_point, 16);
  emit_.apply(Op::add_i32, high, spare);
  emit_.apply(Op::bit_and, zero_point, emit_.constant(0xFFFF));
  emit_.apply(Op::add_i32, low, zero_point);
  emit_.apply(Shift::right_u32, spare, low, 16);
  emit_.apply(Op::add_i32, high, spare);
  emit_.apply(Op::bit_and, low, emit_.constant(0xFFFF));
  emit_.apply(Shift::left_32, spare, high, 16);
  emit_.apply(Op::bit_or, whole, spare);

  const auto saturate = [&](const isa::Operand& greater, const isa::Operand& less, std::int32_t end) {
    const auto beyond = emit_.compare(Comparison::greater_i32, greater, less);
    emit_.select(whole, beyond, emit_.constant(end), whole);
  };
  saturate(high, emit_.constant(INT16_MAX), INT32_MAX);
  saturate(emit_.constant(INT16_MIN), high, INT32_MIN);
}

}  // namespace qkiln::reorder
