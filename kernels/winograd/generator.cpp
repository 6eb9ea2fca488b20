#include "kernels/winograd/generator.h"

namespace qkiln::kernels::winograd {
namespace {

using isa::Emitter;
using isa::Op;
using isa::Scalar;
using isa::Vector;
using Arguments = TransformArguments;

constexpr Index pointer_bytes = sizeof(std::byte*);

/// Calls `body(patch, scratch)` for each patch.
void for_each_patch(Emitter& emit, Index pitch, FunctionRef<void(Scalar, Scalar)> body) {
  const auto patch = emit.scalar(&Arguments::patches);
  const auto scratch = emit.scalar(&Arguments::scratch);
  emit.repeat(emit.argument(&Arguments::patch_count), [&] {
    body(patch, scratch);
    emit.add(patch, Index{sizeof(Patch)});
    emit.add(scratch, pitch);
  });
}

/// Between the columns and the rows, the patch lies in `half_done`.
void emit_input_vector(Emitter& emit, const Spec& spec, Scalar patch, Scalar channel, Scalar out,
                       const isa::Address& half_done, int count) {
  const int size = spec.patch.inputs();
  const isa::Vectors line = emit.vectors(size);
  const isa::VectorSpan registers(line.begin(), line.end());
  const auto place = [&](int row, int column) { return half_done + (row * size + column) * emit.vector_bytes(); };
  for (int column = 0; column < size; ++column) {
    for (int row = 0; row < size; ++row) {
      const auto pixel = emit.scalar(Emitter::member(at(patch), &Patch::src) + (row * size + column) * pointer_bytes);
      emit.add(pixel, channel);
      emit.load_widened(line[row], at(pixel), spec.src_type, 2, count);
    }
    emit_input_line(emit, registers, [&](int row, Vector value) { emit.store(place(row, column), value); });
  }
  for (int row = 0; row < size; ++row) {
    for (int column = 0; column < size; ++column) emit.load(line[column], place(row, column));
    emit_input_line(emit, registers, [&](int column, Vector value) {
      // An s8 source is centred already.
      if (spec.src_type == DataType::u8 && row == 1 && column == 1) {
        emit.apply(Op::subtract_i16, value,
                   emit.constant(static_cast<std::int16_t>(source_centre * spec.patch.constant_gain())));
      }
      emit.store(at(out, (row * size + column) * spec.input_bytes(emit.target())), value);
    });
  }
}

void emit_input_transform(Emitter& emit, const Spec& spec) {
  const Index channels = spec.inputs;
  const int per_vector = emit.vector_bytes() / 2;
  const isa::Address half_done = emit.local(spec.patch.positions() * emit.vector_bytes());
  for_each_patch(emit, spec.input_pitch(emit.target()), [&](Scalar patch, Scalar scratch) {
    const auto channel = emit.scalar(&Arguments::channel_offset);
    const auto out = emit.copy_of(scratch);
    emit.repeat(channels / per_vector, [&] {
      emit_input_vector(emit, spec, patch, channel, out, half_done, per_vector);
      emit.add(channel, per_vector);
      emit.add(out, emit.vector_bytes());
    });
    if (const auto tail = static_cast<int>(channels % per_vector))
      emit_input_vector(emit, spec, patch, channel, out, half_done, tail);
  });
}

isa::Address product_at(const Emitter& emit, const Spec& spec, Scalar products, int row, int column, int v) {
  return at(products, (row * spec.patch.inputs() + column) * spec.product_bytes() + v * emit.vector_bytes());
}

/// Applies A' down each column of a panel's products. The results take the place of the first rows.
void transform_columns(Emitter& emit, const Spec& spec, Scalar products, int vectors) {
  const Tile results(emit, spec.patch.side, 1);
  for (int column = 0; column < spec.patch.inputs(); ++column) {
    for (int v = 0; v < vectors; ++v) {
      const auto product = [&](int row) { return product_at(emit, spec, products, row, column, v); };
      emit_output_line(emit, product, results.all());
      for (int row = 0; row < results.pixels(); ++row) emit.store(product(row), results(row, 0));
    }
  }
}

/// Applies A' along the first row, and takes out the scale.
void transform_row(Emitter& emit, const Spec& spec, Scalar products, const Tile& outputs) {
  for (int v = 0; v < outputs.vectors(); ++v) {
    emit_output_line(
        emit, [&](int column) { return product_at(emit, spec, products, 0, column, v); }, outputs.column(v));
  }
  if (const std::uint32_t inverse = spec.patch.inverse_of_odd_scale(); inverse != 1) {
    emit.apply_to_all(Op::multiply_i32, outputs.all(), emit.constant(inverse));
  }
  for (const Vector sum : outputs.all()) emit.apply(isa::Shift::right_i32, sum, spec.patch.scale_bits());
}

void emit_output_transform(Emitter& emit, const Spec& spec, int channels) {
  for_each_patch(emit, spec.product_pitch(emit.target()), [&](Scalar patch, Scalar scratch) {
    const auto products = emit.copy_of(scratch);
    const auto channel = emit.scalar(&Arguments::channel_offset);
    const auto dst = emit.scalar();
    const auto residual = emit.scalar();
    const OutputStage stage(emit, spec.output, emit.argument(&Arguments::stage));
    emit.repeat(emit.argument(&Arguments::panels), [&] {
      const int vectors = ceil_div(channels, emit.lanes());
      transform_columns(emit, spec, products, vectors);
      const Tile outputs(emit, spec.patch.side, channels);
      const Index row_pitch = spec.patch.inputs() * spec.product_bytes();
      emit.repeat(spec.patch.side, [&] {
        transform_row(emit, spec, products, outputs);
        stage.add_bias(outputs);
        stage.finish(
            outputs, listed_pixels(emit, Emitter::member(at(patch), &Patch::dst), pointer_bytes, dst, channel),
            listed_pixels(emit, Emitter::member(at(patch), &Patch::residual), pointer_bytes, residual, channel));
        emit.add(products, row_pitch);
        emit.add(patch, spec.patch.side * pointer_bytes);
      });
      stage.advance(vectors);
      emit.add(patch, -spec.patch.outputs() * pointer_bytes);
      emit.add(products, vectors * emit.vector_bytes() - spec.patch.side * row_pitch);
      emit.add(channel, channels * size_of(spec.output.type));
    });
  });
}

}  // namespace

isa::Assembly generate(const Spec& spec, const isa::Target& target) {
  Emitter emit(target);
  emit.function(Spec::transform_input, [&] { emit_input_transform(emit, spec); });
  emit_panels_and_tail(emit, Spec::multiply_panels, Spec::multiply_tail, spec.multiply_spec(target),
                       round_up(spec.tail_channels, target.lanes()));
  emit.function(Spec::transform_panels, [&] { emit_output_transform(emit, spec, spec.format.panel_channels(target)); });
  if (spec.tail_channels > 0) {
    emit.function(Spec::transform_tail, [&] { emit_output_transform(emit, spec, spec.tail_channels); });
  }
  return emit.finish();
}

std::string kind_of(const Spec& spec) { return join({"winograd_", spec.patch.side, "x", spec.patch.side}); }

std::string name_of(const Spec& spec) { return join({kind_of(spec), "_", spec.inputs, "_", spec.output.type}); }

}  // namespace qkiln::kernels::winograd
