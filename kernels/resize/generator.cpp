#include "kernels/resize/generator.h"

#include <algorithm>

#include "kernels/output/access.h"
#include "kernels/output/narrow.h"
#include "qkiln/tiles.h"

namespace qkiln::kernels::resize {
namespace {

using isa::Broadcast;
using isa::Emitter;
using isa::Op;
using isa::Scalar;
using isa::Vector;

class Generator {
 public:
  Generator(Emitter& emit, const Spec& spec)
      : emit_(emit),
        spec_(spec),
        span_(emit.scalar(&Arguments::spans)),
        span_dst_(emit.scalar(&Arguments::dst)),
        span_weights_(emit.scalar(&Arguments::weights)),
        first_(emit.scalar()),
        second_(emit.scalar()),
        block_dst_(emit.scalar()),
        dst_(emit.scalar()),
        weight_(emit.scalar()) {}

  void emit_row() {
    const int block = spec_.is_linear ? emit_.vector_bytes() : 4 * emit_.vector_bytes();
    const auto tail = static_cast<int>((spec_.channels - 1) % block + 1);
    emit_.repeat_outer(emit_.argument(&Arguments::span_count), [&] {
      emit_.load(first_, field(&Span::first));
      emit_.load(second_, field(&Span::second));
      emit_.move(block_dst_, span_dst_);
      emit_.repeat((spec_.channels - tail) / block, [&] {
        emit_block(block);
        for (const Scalar pointer : std::initializer_list<Scalar>{first_, second_, block_dst_})
          emit_.add(pointer, block);
      });
      emit_block(tail);
      emit_.move(span_dst_, dst_);
      emit_.add(span_dst_, tail - spec_.channels);
      emit_.move(span_weights_, weight_);
      emit_.add(span_, Index{sizeof(Span)});
    });
  }

 private:
  [[nodiscard]] isa::Address field(Index Span::* member) const { return Emitter::member(at(span_), member); }

  void emit_block(int channels) { spec_.is_linear ? interpolate(channels) : copy(channels); }

  void for_each_output(Emitter::Body body) {
    emit_.move(dst_, block_dst_);
    emit_.move(weight_, span_weights_);
    emit_.repeat(field(&Span::outputs), [&] {
      body();
      emit_.add(dst_, emit_.argument(&Arguments::dst_pitch));
      if (spec_.is_linear) emit_.add(weight_, Index{sizeof(float)});
    });
  }

  [[nodiscard]] isa::Scoped<Scalar> pixel(int row, Scalar column) {
    auto pointer = emit_.scalar(emit_.argument(&Arguments::rows) + row * Index{sizeof(void*)});
    emit_.add(pointer, column);
    return pointer;
  }

  void copy(int channels) {
    // The last vector overlaps its neighbour, if it has one.
    const int bytes = std::min(channels, emit_.vector_bytes());
    const auto start_of = [&](int v) { return std::min(v * bytes, channels - bytes); };
    const isa::Vectors values = emit_.vectors(ceil_div(channels, bytes));
    const auto src = pixel(0, first_);
    for (int v = 0; v < values.size(); ++v) emit_.load_partial(values[v], at(src, start_of(v)), bytes);
    for_each_output([&] {
      for (int v = 0; v < values.size(); ++v) emit_.store_partial(at(dst_, start_of(v)), values[v], bytes);
    });
  }

  void interpolate(int channels) {
    const Tile start(emit_, 1, channels);
    const Tile rise(emit_, 1, channels);
    load_column(start, first_);
    load_column(rise, second_);
    for (int v = 0; v < rise.vectors(); ++v) emit_.apply(Op::subtract_f32, rise(0, v), start(0, v));
    for_each_output([&] {
      const Tile result(emit_, 1, channels);
      {
        const auto weight = emit_.vector();
        emit_.move(weight, Broadcast{at(weight_)});
        for (int v = 0; v < result.vectors(); ++v) {
          emit_.apply(Op::multiply_f32, result(0, v), rise(0, v), weight);
          emit_.apply(Op::add_f32, result(0, v), start(0, v));
        }
      }
      round_to_bytes(emit_, result.all(), spec_.type,
                     {.zero_point = Broadcast{emit_.argument(&Arguments::dst_zero_point)}});
      store(emit_, {result}, spec_.type, only_pixel(dst_));
    });
  }

  void load_column(const Tile& tile, Scalar column) {
    for (int v = 0; v < tile.vectors(); ++v) blend_rows(tile(0, v), tile, v, column, {0, spec_.rows});
    emit_.apply_to_all(Op::subtract_f32, tile.all(), Broadcast{emit_.argument(&Arguments::src_zero_point)});
    emit_.apply_to_all(Op::multiply_f32, tile.all(), Broadcast{emit_.argument(&Arguments::ratio)});
  }

  void blend_rows(Vector result, const Tile& tile, int v, Scalar column, Range rows) {
    if (rows.size() == 1) {
      const auto src = pixel(static_cast<int>(rows.begin), column);
      load_as_floats(emit_, result, tile, v, spec_.type, only_pixel(src));
      return;
    }
    const Index middle = rows.begin + rows.size() / 2;
    blend_rows(result, tile, v, column, {rows.begin, middle});
    const auto other = emit_.vector();
    blend_rows(other, tile, v, column, {middle, rows.end});
    emit_.apply(Op::subtract_f32, other, result);
    emit_.apply(Op::multiply_f32, other,
                Broadcast{emit_.argument(rows.size() == 2 ? &Arguments::row_weight : &Arguments::plane_weight)});
    emit_.apply(Op::add_f32, result, other);
  }

  Emitter& emit_;
  const Spec& spec_;
  isa::Scoped<Scalar> span_;
  isa::Scoped<Scalar> span_dst_;  ///< The span's first output, and its weight.
  isa::Scoped<Scalar> span_weights_;
  isa::Scoped<Scalar> first_;  ///< The columns and the first output, at the current block of channels.
  isa::Scoped<Scalar> second_;
  isa::Scoped<Scalar> block_dst_;
  isa::Scoped<Scalar> dst_;  ///< The current output, and its weight.
  isa::Scoped<Scalar> weight_;
};

}  // namespace

isa::Assembly generate(const Spec& spec, const isa::Target& target) {
  Emitter emit(target);
  emit.function(Spec::row, [&] { Generator(emit, spec).emit_row(); });
  return emit.finish();
}

std::string name_of(const Spec& spec) {
  return join({spec.is_linear ? "resize_linear_" : "resize_nearest_", spec.channels, "_", spec.type});
}

}  // namespace qkiln::kernels::resize
