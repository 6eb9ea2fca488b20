#include "kernels/winograd/generator.h"

#include "kernels/dense/multiply.h"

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
  emit.repeat(Emitter::argument(&Arguments::patch_count), [&] {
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
      if (spec.is_signed) emit.apply(Op::bit_xor, values[column], emit.constant<std::uint16_t>(0x80));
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
      emit.store(at(out, position++ * spec.input_bytes()), result);
    }
  }
}

void emit_input_transform(Emitter& emit, const Spec& spec) {
  const Index channels = spec.inputs;
  const int per_vector = emit.vector_bytes() / 2;
  for_each_patch(emit, spec.input_pitch(), [&](Scalar patch, Scalar scratch) {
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

/// Each tile is a row of outputs, its right pixel first.
void emit_output_vector(Emitter& emit, const Spec& spec, const isa::Address& products,
                        const std::array<SumTile, 2>& rows, int v) {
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
      const Vector right = rows[row](0, v);
      const Vector left = rows[row](1, v);
      if (column == 0) emit.move(left, mixed[row]);
      if (column == 1) emit.move(right, mixed[row]);
      if (column == 1 || column == 2) emit.apply(Op::add_i32, left, mixed[row]);
      if (column >= 2) emit.apply(Op::subtract_i32, right, mixed[row]);
    }
  }
}

void emit_output_transform(Emitter& emit, const Spec& spec, int channels) {
  const auto shared_values = emit.scalar(&Arguments::shared_values);
  for_each_patch(emit, spec.product_pitch(), [&](Scalar patch, Scalar scratch) {
    const auto products = emit.copy_of(scratch);
    const auto channel = emit.scalar(&Arguments::channel_offset);
    const auto channel_values = emit.scalar(&Arguments::channel_values);
    const auto step_back = emit.scalar(at(patch, offsetof(Patch, step_back)));
    const OutputStage output(emit, spec.output, channel_values, shared_values);
    emit.repeat(Emitter::argument(&Arguments::panels), [&] {
      const std::array rows{SumTile(emit, 2, channels), SumTile(emit, 2, channels)};
      for (int v = 0; v < rows[0].vectors(); ++v)
        emit_output_vector(emit, spec, at(products, v * emit.vector_bytes()), rows, v);
      for (const int row : {1, 0}) {
        for (const Vector sum : rows[row].all()) emit.apply(isa::Shift::right_i32, sum, 2);
        output.add_bias(rows[row]);
        const auto dst = emit.scalar(at(patch, offsetof(Patch, last_of_row) + row * pointer_bytes));
        emit.add(dst, channel);
        output.store(rows[row], dst, step_back);
      }
      output.advance(rows[0]);
      emit.add(products, rows[0].vectors() * emit.vector_bytes());
      emit.add(channel, channels * size_of(spec.output.type));
    });
  });
}

}  // namespace

isa::Assembly generate(const Spec& spec, const isa::Target& target) {
  const int panel_channels = spec.layout.panel_vectors * target.lanes();
  Emitter emit(target);
  emit.function([&] { emit_input_transform(emit, spec); });
  dense::emit_multiply(
      emit, {.layout = spec.layout, .pixel_pitch = spec.input_pitch(), .channels = panel_channels, .has_bias = false});
  for (const int channels : {panel_channels, spec.tail_channels}) {
    emit.function([&] {
      if (channels > 0) emit_output_transform(emit, spec, channels);
    });
  }
  return emit.finish();
}

std::string name_of(const Spec& spec) { return join({"winograd_", spec.inputs, "_", spec.output.type}); }

}  // namespace qkiln::kernels::winograd
