#include "kernels/output/rescale.h"

#include <array>

#include "kernels/output/wide_multiplier.h"

namespace qkiln::kernels {
namespace {

using isa::Op;
using isa::Shift;
using isa::Vector;

void rescale_in_floats(const Records& records, const Tile& sums, const OutputSpec& spec) {
  isa::Emitter& emit = records.emit;
  for (const Vector value : sums.all()) emit.apply(isa::Unary::i32_to_f32, value);
  const auto multiply = [&] { records.apply(Op::multiply_f32, sums, ChannelFields::multiplier); };
  const auto with_extras = [&] {
    emit.if_set(records.shared(SharedFields::has_float_bias),
                [&] { records.apply(Op::add_f32, sums, ChannelFields::float_bias); });
    multiply();
    if (spec.type == DataType::f32) return;
    // The bounds are whole numbers, so they may come before the rounding. They also keep it within s32.
    emit.if_set(records.shared(SharedFields::has_bounds), [&] {
      if (spec.activation == Activation::clip) records.apply(Op::max_f32, sums, ChannelFields::min);
      records.apply(Op::min_f32, sums, ChannelFields::max);
    });
  };
  // A single pixel would notice a second test.
  sums.pixels() > 1 ? with_extras() : emit.if_set(records.shared(SharedFields::has_extras), with_extras, multiply);
  if (spec.type == DataType::f32) return;
  for (const Vector value : sums.all()) emit.apply(isa::Unary::round_to_i32, value);
}

void round_high_words(const Records& records, const Tile& sums) {
  isa::Emitter& emit = records.emit;
  const auto field = [&](int vector, int number) { return records.field(vector, ChannelFields::wide + number); };
  for (int vector = 0; vector < sums.vectors(); ++vector) {
    const isa::Vectors multipliers = emit.vectors(2);
    const auto even = emit.vector();
    for (const int parity : {0, 1}) emit.load(multipliers[parity], field(vector, HighWordFields::multiplier + parity));
    for (const Vector sum : sums.column(vector)) {
      emit.apply(Shift::left_32, sum, HighWordFields::scale_bits);
      emit.apply(Op::multiply_even_i32, even, sum, multipliers[0]);
      emit.apply(Shift::right_u64, sum, 32);
      emit.apply(Op::multiply_even_i32, sum, multipliers[1]);
      emit.fill_lanes(isa::Parity::even, sum, even);
    }
  }
  emit.if_set(records.shared(SharedFields::keeps_negatives), [&] {
    const auto sign = emit.vector();
    for (const Vector sum : sums.all()) {
      emit.apply(Shift::right_i32, sign, sum, 31);
      emit.apply(Op::add_i32, sum, sign);
      emit.apply(Op::add_i32, sum, sign);
    }
  });
  records.apply(Op::add_i32, sums, ChannelFields::wide + HighWordFields::addend);
  for (int vector = 0; vector < sums.vectors(); ++vector) {
    for (const Vector sum : sums.column(vector))
      emit.shift_each(Shift::right_i32, sum, field(vector, HighWordFields::shift));
  }
}

void rescale_in_integers(const Records& records, const Tile& sums, const OutputSpec& spec) {
  isa::Emitter& emit = records.emit;
  using Step = void (WideMultiplier::*)(Vector) const;
  const auto for_each_sum = [&](Step step) {
    for (int vector = 0; vector < sums.vectors(); ++vector) {
      const WideMultiplier multiplier(emit, records.field(vector, ChannelFields::wide));
      for (const Vector sum : sums.column(vector)) (multiplier.*step)(sum);
    }
  };
  const auto shift_and_multiply = [&](Step shift, Step multiply) {
    emit.if_set(records.shared(SharedFields::shifts_first), [&] { for_each_sum(shift); });
    for_each_sum(multiply);
  };
  if (spec.rescale == Rescale::double_rounding) {
    emit.if_set(
        records.shared(SharedFields::has_high_words), [&] { round_high_words(records, sums); },
        [&] { shift_and_multiply(&WideMultiplier::shift_left, &WideMultiplier::multiply_rounding_twice); });
  } else {
    const bool leaks = spec.activation == Activation::leaky_relu;
    shift_and_multiply(&WideMultiplier::shift_right,
                       leaks ? &WideMultiplier::multiply_keeping_minimum : &WideMultiplier::multiply);
  }
  if (spec.activation != Activation::clip) return;
  emit.if_set(records.shared(SharedFields::has_bounds), [&] {
    records.apply(Op::max_i32, sums, ChannelFields::min);
    records.apply(Op::min_i32, sums, ChannelFields::max);
  });
}

}  // namespace

void rescale(const Records& records, const Tile& sums, const OutputSpec& spec) {
  if (spec.rescale == Rescale::floating) {
    rescale_in_floats(records, sums, spec);
  } else if (spec.rescale != Rescale::none) {
    rescale_in_integers(records, sums, spec);
  }
}

void rescale_dynamically(const Records& records, const Tile& sums, const OutputSpec& spec,
                         const isa::Address& sources) {
  isa::Emitter& emit = records.emit;
  const auto product = emit.vector();
  const auto rescale_all = [&](isa::VectorSpan values, int vector, const isa::Address& source) {
    emit.move(product, isa::Broadcast{isa::Emitter::member(source, &Affine::zero_point)});
    emit.apply(Op::multiply_i32, product, records.field(vector, ChannelFields::weight_sum));
    emit.apply_to_all(Op::subtract_i32, values, product);
    for (const Vector value : values) emit.apply(isa::Unary::i32_to_f32, value);
    emit.move(product, isa::Broadcast{isa::Emitter::member(source, &Affine::scale)});
    emit.apply(Op::multiply_f32, product, records.field(vector, ChannelFields::multiplier));
    emit.apply_to_all(Op::multiply_f32, values, product);
  };
  for (int vector = 0; vector < sums.vectors(); ++vector) {
    if (!spec.scales_rows) rescale_all(sums.column(vector), vector, sources);
    for (int pixel = 0; spec.scales_rows && pixel < sums.pixels(); ++pixel) {
      rescale_all(std::array{sums(pixel, vector)}, vector, sources + pixel * Index{sizeof(Affine)});
    }
  }
  emit.if_set(records.shared(SharedFields::has_float_bias),
              [&] { records.apply(Op::add_f32, sums, ChannelFields::float_bias); });
}

}  // namespace qkiln::kernels
