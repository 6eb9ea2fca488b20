#include "kernels/output/activate.h"

#include "isa/invariants.h"
#include "kernels/output/curves.h"
#include "kernels/output/wide_multiplier.h"

namespace qkiln::kernels {
namespace {

using isa::Op;
using isa::Unary;
using isa::Vector;

/// Follows the definition in curves.h.
void emit_curve(isa::Emitter& emit, Vector value, Activation activation) {
  const bool is_tanh = activation == Activation::tanh;
  emit.apply(Op::multiply_f32, value, emit.constant(is_tanh ? curve::tanh_rate : curve::sigmoid_rate));
  raise_two(emit, {&value, 1});
  const auto divisor = emit.vector();
  emit.apply(Op::add_f32, divisor, value, emit.constant(1.0F));
  if (is_tanh) {
    emit.apply(Op::bit_xor, value, emit.constant(-0.0F));
    emit.apply(Op::add_f32, value, emit.constant(1.0F));
  } else {
    emit.load(value, emit.constant(1.0F));
  }
  emit.apply(Op::divide_f32, value, divisor);
}

/// The rescale leaves 0 as it is, so the two halves of the range can simply be added.
void leak_integer(const Records& records, Vector value) {
  isa::Emitter& emit = records.emit;
  const WideMultiplier slope(emit, records.shared(SharedFields::leaky), WideMultiplier::Lanes::are_equal);
  const auto negative = emit.vector();
  emit.apply(Op::min_i32, negative, value, emit.constant(0));
  emit.apply(Op::max_i32, value, emit.constant(0));
  slope.shift_right(negative);
  slope.multiply(negative);
  emit.apply(Op::add_i32, value, negative);
}

/// Such a slope moves a negative value towards 0, so the result is the greater of the two.
void leak_by_short_slope(const Records& records, isa::VectorSpan values, int shift) {
  isa::Emitter& emit = records.emit;
  const auto field = [&](int number) { return records.shared(SharedFields::short_slope + number); };
  const auto leak_all = [&](bool has_low_bits) {
    const auto leaked = emit.vector();
    const auto low = emit.vector();
    isa::Invariants invariants(emit, {});
    if (values.size() > 1) {
      invariants.hold_vector(field(ShortSlopeFields::lowest_input));
      invariants.hold_vector(field(ShortSlopeFields::multiplier));
      if (has_low_bits) invariants.hold_vector(field(ShortSlopeFields::low_multiplier));
    }
    for (const Vector value : values) {
      emit.apply(Op::min_i32, leaked, value, emit.constant(0));
      emit.apply(Op::max_i32, leaked, field(ShortSlopeFields::lowest_input));
      if (has_low_bits) {
        emit.apply(Op::multiply_i32, low, leaked, field(ShortSlopeFields::low_multiplier));
        emit.apply(isa::Shift::right_i32, low, ShortSlopeFields::low_bits);
      }
      emit.apply(Op::multiply_i32, leaked, field(ShortSlopeFields::multiplier));
      emit.apply(Op::add_i32, leaked, emit.constant(1 << (shift - 1)));
      if (has_low_bits) emit.apply(Op::add_i32, leaked, low);
      emit.apply(isa::Shift::right_i32, leaked, shift);
      emit.apply(Op::max_i32, value, leaked);
    }
  };
  emit.if_set(field(ShortSlopeFields::low_multiplier), [&] { leak_all(true); }, [&] { leak_all(false); });
}

}  // namespace

void leak(isa::Emitter& emit, Vector value, const isa::Operand& slope) {
  const auto negative = emit.compare(isa::Comparison::less_f32, value, emit.constant(0.0F));
  const auto leaked = emit.vector();
  emit.apply(Op::multiply_f32, leaked, value, slope);
  emit.select(value, negative, leaked, value);
}

/// Each step waits for the last, so the values take turns.
void raise_two(isa::Emitter& emit, isa::VectorSpan values) {
  const auto count = static_cast<int>(values.size());
  const isa::Vectors wholes = emit.vectors(count);
  const isa::Vectors fractions = emit.vectors(count);
  for (int v = 0; v < count; ++v) {
    emit.apply(Op::max_f32, values[v], emit.constant(-curve::limit));
    emit.apply(Op::min_f32, values[v], emit.constant(curve::limit));
    emit.apply(Unary::round_f32, wholes[v], values[v]);
    emit.apply(Op::subtract_f32, fractions[v], values[v], wholes[v]);
    emit.load(values[v], emit.constant(curve::polynomial.front()));
  }
  for (const float coefficient : std::span(curve::polynomial).subspan(1)) {
    for (int v = 0; v < count; ++v) emit.apply(Op::multiply_f32, values[v], fractions[v]);
    for (const Vector value : values) emit.apply(Op::add_f32, value, emit.constant(coefficient));
  }
  for (int v = 0; v < count; ++v) {
    emit.apply(Unary::round_to_i32, wholes[v]);
    emit.apply(isa::Shift::left_32, wholes[v], 23);
    emit.apply(Op::add_i32, values[v], wholes[v]);
  }
}

void activate(const Records& records, const Tile& values, const OutputSpec& spec) {
  isa::Emitter& emit = records.emit;
  if (spec.type != DataType::f32) {
    if (spec.activation != Activation::leaky_relu) return;
    emit.if_set(
        records.shared(SharedFields::short_slope + ShortSlopeFields::multiplier),
        [&] { leak_by_short_slope(records, values.all(), ShortSlopeFields::shift(spec.type)); },
        [&] {
          for (const Vector value : values.all()) leak_integer(records, value);
        });
    return;
  }
  switch (spec.activation) {
    case Activation::relu:
      emit.apply_to_all(Op::max_f32, values.all(), emit.constant(0.0F));
      break;
    case Activation::clip:
      records.apply(Op::max_f32, values, ChannelFields::min);
      records.apply(Op::min_f32, values, ChannelFields::max);
      break;
    case Activation::leaky_relu:
      for (const Vector value : values.all()) leak(emit, value, records.shared(SharedFields::leaky));
      break;
    case Activation::tanh:
    case Activation::sigmoid:
      for (const Vector value : values.all()) emit_curve(emit, value, spec.activation);
      break;
    default:
      break;
  }
}

}  // namespace qkiln::kernels
