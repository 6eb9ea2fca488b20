#include "kernels/output/stage.h"

#include <algorithm>

#include "isa/base/data_type.h"
#include "isa/lanes.h"
#include "kernels/output/curves.h"
#include "kernels/output/layout.h"
#include "kernels/output/wide_multiplier.h"

namespace qkiln::kernels {

using isa::Op;
using isa::Shift;
using isa::Unary;
using isa::Vector;

namespace {

/// Follows the definition in curves.h.
void emit_curve(isa::Emitter& emit, Vector value, Activation activation) {
  const auto whole = emit.vector();
  const auto power = emit.vector();
  emit.apply(Op::multiply_f32, value,
             emit.constant(activation == Activation::tanh ? curve::tanh_rate : curve::sigmoid_rate));
  emit.apply(Op::max_f32, value, emit.constant(-curve::limit));
  emit.apply(Op::min_f32, value, emit.constant(curve::limit));
  emit.apply(Unary::round_f32, whole, value);
  emit.apply(Op::subtract_f32, value, whole);
  emit.load(power, emit.constant(curve::polynomial.front()));
  for (const float coefficient : std::span(curve::polynomial).subspan(1)) {
    emit.apply(Op::multiply_f32, power, value);
    emit.apply(Op::add_f32, power, emit.constant(coefficient));
  }
  emit.apply(Unary::round_to_i32, whole);
  emit.apply(Shift::left_32, whole, 23);
  emit.apply(Op::add_i32, power, whole);

  emit.load(value, emit.constant(1.0F));
  if (activation == Activation::tanh) emit.apply(Op::subtract_f32, value, power);
  emit.apply(Op::add_f32, power, emit.constant(1.0F));
  emit.apply(Op::divide_f32, value, power);
}

}  // namespace

isa::Address OutputStage::field(int vector, int number) const {
  return at(channel_values_, (vector * ChannelFields::count(spec_.rescale) + number) * emit_.vector_bytes());
}

isa::Address OutputStage::shared(int number) const { return at(shared_values_, number * emit_.vector_bytes()); }

void OutputStage::apply_field(Op op, const SumTile& sums, int number) const {
  const auto values = emit_.vector();
  for (int v = 0; v < sums.vectors(); ++v) {
    emit_.load(values, field(v, number));
    for (int pixel = 0; pixel < sums.pixels(); ++pixel) emit_.apply(op, sums(pixel, v), values);
  }
}

void OutputStage::load_bias(const SumTile& sums) const {
  for (int v = 0; v < sums.vectors(); ++v) {
    emit_.load(sums(0, v), field(v, ChannelFields::bias));
    for (int pixel = 1; pixel < sums.pixels(); ++pixel) emit_.move(sums(pixel, v), sums(0, v));
  }
}

void OutputStage::add_bias(const SumTile& sums) const { apply_field(Op::add_i32, sums, ChannelFields::bias); }

void OutputStage::advance(const SumTile& sums) const { emit_.add(channel_values_, field(sums.vectors(), 0).offset); }

void OutputStage::store(const SumTile& sums, isa::Scalar dst, isa::Scalar pitch) const {
  if (spec_.rescale == Rescale::floating) {
    rescale_float(sums);
  } else if (spec_.rescale != Rescale::none) {
    rescale_integer(sums);
  }
  if (spec_.type == DataType::f32) {
    activate_float(sums);
  } else if (spec_.activation == Activation::leaky_relu) {
    for (const Vector value : sums.all()) leak_integer(value);
  }

  // As many sums as fill a vector are narrowed together, whichever pixels they belong to.
  const int element_bytes = size_of(spec_.type);
  const int sum_bytes = emit_.lanes() * element_bytes;
  const int total = sums.pixels() * sums.vectors();
  for (int first = 0; first < total; first += 4 / element_bytes) {
    const int end = std::min(total, first + 4 / element_bytes);
    narrow(sums.all().subspan(first, end - first));
    isa::PieceWriter writer(emit_, sums.all()[first]);
    for (int next = first; next < end;) {
      const int vector = next % sums.vectors();
      const int vectors = std::min(end - next, sums.vectors() - vector);
      const int bytes = std::min(vectors * sum_bytes, sums.channels() * element_bytes - vector * sum_bytes);
      writer.store(at(dst, vector * sum_bytes), (next - first) * sum_bytes, bytes);
      next += vectors;
      if (next % sums.vectors() == 0) emit_.add(dst, pitch);
    }
  }
}

void OutputStage::rescale_float(const SumTile& sums) const {
  for (const Vector value : sums.all()) emit_.apply(Unary::i32_to_f32, value);
  emit_.if_set(shared(SharedFields::has_float_bias),
               [&] { apply_field(Op::add_f32, sums, ChannelFields::float_bias); });
  apply_field(Op::multiply_f32, sums, ChannelFields::multiplier);
  if (spec_.type == DataType::f32) return;
  // The bounds are whole numbers, so they may come before the rounding.
  emit_.if_set(shared(SharedFields::has_bounds), [&] {
    if (spec_.activation == Activation::clip) apply_field(Op::max_f32, sums, ChannelFields::min);
    apply_field(Op::min_f32, sums, ChannelFields::max);
  });
  for (const Vector value : sums.all()) emit_.apply(Unary::round_to_i32, value);
}

void OutputStage::rescale_integer(const SumTile& sums) const {
  const auto for_each_sum = [&](const auto& emit_step) {
    for (int v = 0; v < sums.vectors(); ++v) {
      const WideMultiplier multiplier(emit_, field(v, ChannelFields::wide));
      for (int pixel = 0; pixel < sums.pixels(); ++pixel) emit_step(multiplier, sums(pixel, v));
    }
  };
  const bool rounds_twice = spec_.rescale == Rescale::double_rounding;
  emit_.if_set(shared(SharedFields::has_first_step), [&] {
    for_each_sum(
        [&](const WideMultiplier& by, Vector sum) { rounds_twice ? by.shift_left(sum) : by.shift_right(sum); });
  });
  for_each_sum([&](const WideMultiplier& by, Vector sum) {
    rounds_twice ? by.multiply_rounding_twice(sum) : by.multiply(sum, spec_.activation == Activation::leaky_relu);
  });
  if (spec_.activation != Activation::clip) return;
  emit_.if_set(shared(SharedFields::has_bounds), [&] {
    apply_field(Op::max_i32, sums, ChannelFields::min);
    apply_field(Op::min_i32, sums, ChannelFields::max);
  });
}

void OutputStage::activate_float(const SumTile& sums) const {
  if (spec_.activation == Activation::clip) {
    apply_field(Op::max_f32, sums, ChannelFields::min);
    apply_field(Op::min_f32, sums, ChannelFields::max);
  }
  for (const Vector value : sums.all()) {
    if (spec_.activation == Activation::relu) emit_.apply(Op::max_f32, value, emit_.constant(0.0F));
    if (spec_.activation == Activation::tanh || spec_.activation == Activation::sigmoid) {
      emit_curve(emit_, value, spec_.activation);
    }
    if (spec_.activation == Activation::leaky_relu) {
      const auto negative = emit_.vector();
      const auto leaked = emit_.vector();
      emit_.apply(Op::less_f32, negative, value, emit_.constant(0.0F));
      emit_.apply(Op::multiply_f32, leaked, value, shared(SharedFields::leaky));
      emit_.replace_where(negative, value, leaked);
    }
  }
}

/// The rescale leaves 0 as it is, so the two halves of the range can simply be added.
void OutputStage::leak_integer(Vector value) const {
  const WideMultiplier slope(emit_, shared(SharedFields::leaky));
  const auto negative = emit_.vector();
  emit_.apply(Op::min_i32, negative, value, emit_.constant(0));
  emit_.apply(Op::max_i32, value, emit_.constant(0));
  slope.shift_right(negative);
  slope.multiply(negative, false);
  emit_.apply(Op::add_i32, value, negative);
}

/// Leaves the stored values in the first vector.
void OutputStage::narrow(isa::VectorSpan values) const {
  if (spec_.type == DataType::s16) {
    for (const Vector value : values) {
      emit_.apply(Op::max_i32, value, shared(SharedFields::min));
      emit_.apply(Op::min_i32, value, shared(SharedFields::max));
      emit_.apply(Op::add_i32, value, shared(SharedFields::zero_point));
    }
    isa::pack(emit_, values, spec_.type);
  } else if (is_byte(spec_.type)) {
    const bool is_unsigned = spec_.type == DataType::u8;
    isa::pack(emit_, values, spec_.type, shared(SharedFields::zero_point));
    if (spec_.activation == Activation::relu || spec_.activation == Activation::clip) {
      emit_.apply(is_unsigned ? Op::max_u8 : Op::max_i8, values[0], shared(SharedFields::min));
    }
    if (spec_.activation == Activation::clip) {
      emit_.apply(is_unsigned ? Op::min_u8 : Op::min_i8, values[0], shared(SharedFields::max));
    }
    if (uses_table(spec_)) isa::look_up_bytes(emit_, values[0], shared(SharedFields::table));
  }
  isa::order_packed(emit_, values[0], size_of(spec_.type));
}

}  // namespace qkiln::kernels
