#include "kernels/winograd/generator.h"

#include <utility>

namespace qkiln::kernels::winograd {
namespace {

using isa::Emitter;
using isa::Op;
using isa::Scalar;
using isa::Vector;
using Arguments = TransformArguments;

constexpr Index pointer_bytes = sizeof(std::byte*);

/// Calls `body(patch, scratch)` for each patch.
void for_each_patch(Emitter& emit, Index pitch, const std::function<void(Scalar, Scalar)>& body) {
  const auto patch = emit.scalar(&Arguments::patches);
  const auto scratch = emit.scalar(&Arguments::scratch);
  emit.repeat(emit.argument(&Arguments::patch_count), [&] {
    body(patch, scratch);
    emit.add(patch, Index{sizeof(Patch)});
    emit.add(scratch, pitch);
  });
}

/// A row of B': the sum or difference of two of the four.
struct Combination {
  Op op;
  int first;
  int second;
};

constexpr std::array input_transform{Combination{Op::subtract_i16, 0, 2}, Combination{Op::add_i16, 1, 2},
                                     Combination{Op::subtract_i16, 2, 1}, Combination{Op::subtract_i16, 1, 3}};

void emit_input_vector(Emitter& emit, const Spec& spec, Scalar patch, Scalar channel, Scalar out, int count) {
  const auto load_row = [&](const isa::Vectors& values, int row) {
    for (int column = 0; column < patch_size; ++column) {
      const auto pixel = emit.scalar(at(patch, offsetof(Patch, src) + (row * patch_size + column) * pointer_bytes));
      emit.add(pixel, channel);
      emit.load_widened(values[column], at(pixel), DataType::u8, 2, count);
      if (spec.src_type == DataType::s8) emit.apply(Op::bit_xor, values[column], emit.constant<std::uint16_t>(0x80));
    }
  };
  // The middle rows serve every combination, and the outer ones only one.
  const std::array middle{emit.vectors(patch_size), emit.vectors(patch_size)};
  const isa::Vectors mixed = emit.vectors(patch_size);
  const auto result = emit.vector();
  load_row(middle[0], 1);
  load_row(middle[1], 2);
  const auto row_of = [&](int row) -> const isa::Vectors& {
    if (row == 1 || row == 2) return middle[row - 1];
    load_row(mixed, row);
    return mixed;
  };
  Index position = 0;
  for (const Combination& rows : input_transform) {
    const isa::Vectors& first = row_of(rows.first);
    const isa::Vectors& second = row_of(rows.second);
    for (int column = 0; column < patch_size; ++column)
      emit.apply(rows.op, mixed[column], first[column], second[column]);
    for (const Combination& columns : input_transform) {
      emit.apply(columns.op, result, mixed[columns.first], mixed[columns.second]);
      emit.store(at(out, position++ * spec.input_bytes(emit.target())), result);
    }
  }
}

void emit_input_transform(Emitter& emit, const Spec& spec) {
  const Index channels = spec.inputs;
  const int per_vector = emit.vector_bytes() / 2;
  for_each_patch(emit, spec.input_pitch(emit.target()), [&](Scalar patch, Scalar scratch) {
    const auto channel = emit.scalar(&Arguments::channel_offset);
    const auto out = emit.copy_of(scratch);
    emit.repeat(channels / per_vector, [&] {
      emit_input_vector(emit, spec, patch, channel, out, per_vector);
      emit.add(channel, per_vector);
      emit.add(out, emit.vector_bytes());
    });
    if (const auto tail = static_cast<int>(channels % per_vector))
      emit_input_vector(emit, spec, patch, channel, out, tail);
  });
}

/// Sums one vector of channels of a patch's products into its outputs.
void emit_output_vector(Emitter& emit, const Spec& spec, const isa::Address& products, const Tile& outputs, int v) {
  const auto shared = emit.vector();
  const auto third = emit.vector();
  const isa::Vectors mixed = emit.vectors(2);
  for (int column = 0; column < patch_size; ++column) {
    const auto product = [&](int row) { return products + (row * patch_size + column) * spec.product_bytes(); };
    emit.load(shared, product(1));
    emit.load(third, product(2));
    emit.apply(Op::add_i32, mixed[0], shared, product(0));
    emit.apply(Op::add_i32, mixed[0], third);
    emit.apply(Op::subtract_i32, mixed[1], shared, product(3));
    emit.apply(Op::subtract_i32, mixed[1], third);
    for (int row = 0; row < mixed.size(); ++row) {
      const Vector left = outputs(2 * row, v);
      const Vector right = outputs(2 * row + 1, v);
      if (column == 0) emit.move(left, mixed[row]);
      if (column == 1) emit.move(right, mixed[row]);
      if (column == 1 || column == 2) emit.apply(Op::add_i32, left, mixed[row]);
      if (column >= 2) emit.apply(Op::subtract_i32, right, mixed[row]);
    }
  }
}

/// For pixels whose addresses are in a list. It overwrites `pointer`.
PixelAt listed_pixels(Emitter& emit, const isa::Address& list, Scalar pointer, Scalar channel) {
  return [&emit, list, pointer, channel, loaded = -1](int pixel) mutable {
    if (std::exchange(loaded, pixel) != pixel) emit.load(pointer, list + pixel * pointer_bytes);
    return isa::Address{.base = pointer, .index = channel};
  };
}

void emit_output_transform(Emitter& emit, const Spec& spec, int channels) {
  for_each_patch(emit, spec.product_pitch(emit.target()), [&](Scalar patch, Scalar scratch) {
    const auto products = emit.copy_of(scratch);
    const auto channel = emit.scalar(&Arguments::channel_offset);
    const auto dst = emit.scalar();
    const auto residual = emit.scalar();
    const OutputStage stage(emit, spec.output, emit.argument(&Arguments::stage));
    emit.repeat(emit.argument(&Arguments::panels), [&] {
      const Tile outputs(emit, patch_outputs, channels);
      for (int v = 0; v < outputs.vectors(); ++v) {
        emit_output_vector(emit, spec, at(products, v * emit.vector_bytes()), outputs, v);
      }
      for (const Vector sum : outputs.all()) emit.apply(isa::Shift::right_i32, sum, 2);
      stage.add_bias(outputs);
      stage.finish(outputs, listed_pixels(emit, Emitter::member(at(patch), &Patch::dst), dst, channel),
                   listed_pixels(emit, Emitter::member(at(patch), &Patch::residual), residual, channel));
      stage.advance(outputs);
      emit.add(products, outputs.vectors() * emit.vector_bytes());
      emit.add(channel, channels * size_of(spec.output.type));
    });
  });
}

}  // namespace

isa::Assembly generate(const Spec& spec, const isa::Target& target) {
  Emitter emit(target);
  emit.function(Spec::transform_input, [&] { emit_input_transform(emit, spec); });
  emit_multiply(emit, Spec::multiply, spec.multiply_spec(target));
  emit.function(Spec::transform_panels, [&] { emit_output_transform(emit, spec, spec.format.panel_channels(target)); });
  if (spec.tail_channels > 0) {
    emit.function(Spec::transform_tail, [&] { emit_output_transform(emit, spec, spec.tail_channels); });
  }
  return emit.finish();
}

std::string name_of(const Spec& spec) { return join({"winograd_", spec.inputs, "_", spec.output.type}); }

}  // namespace qkiln::kernels::winograd
