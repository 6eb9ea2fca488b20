#include "kernels/output/rescale.h"

#include <array>

#include "isa/lanes.h"
#include "kernels/output/wide_multiplier.h"

namespace qkiln::kernels {
namespace {

using isa::Op;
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
    // The bounds are whole numbers, so they may come before the rounding. They also stand in for its limit.
    emit.if_set(records.shared(SharedFields::has_bounds), [&] {
      if (spec.activation == Activation::clip) records.apply(Op::max_f32, sums, ChannelFields::min);
      records.apply(Op::min_f32, sums, ChannelFields::max);
    });
  };
  // A single pixel would notice a second test.
  sums.pixels() > 1 ? with_extras() : emit.if_set(records.shared(SharedFields::has_extras), with_extras, multiply);
  if (spec.type == DataType::f32) return;
  isa::round_for_packing(emit, sums.all(), std::nullopt);
}

void rescale_in_integers(const Records& records, const Tile& sums, const OutputSpec& spec) {
  isa::Emitter& emit = records.emit;
  const auto for_each_sum = [&](void (WideMultiplier::*step)(Vector) const) {
    for (int vector = 0; vector < sums.vectors(); ++vector) {
      const WideMultiplier multiplier(emit, records.field(vector, ChannelFields::wide));
      for (const Vector sum : sums.column(vector)) (multiplier.*step)(sum);
    }
  };
  const bool rounds_twice = spec.rescale == Rescale::double_rounding;
  emit.if_set(records.shared(SharedFields::shifts_first),
              [&] { for_each_sum(rounds_twice ? &WideMultiplier::shift_left : &WideMultiplier::shift_right); });
  if (rounds_twice) {
    emit.if_set(
        records.shared(SharedFields::keeps_negatives), [&] { for_each_sum(&WideMultiplier::multiply_rounding_twice); },
        [&] { for_each_sum(&WideMultiplier::multiply_positive); });
  } else {
    const bool leaks = spec.activation == Activation::leaky_relu;
    for_each_sum(leaks ? &WideMultiplier::multiply_keeping_minimum : &WideMultiplier::multiply);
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
