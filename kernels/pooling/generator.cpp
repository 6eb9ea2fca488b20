#include "kernels/pooling/generator.h"

#include <algorithm>

#include "base/data_type.h"
#include "kernels/output/access.h"
#include "kernels/output/narrow.h"

namespace qkiln::kernels::pooling {
namespace {

using isa::Emitter;
using isa::Op;
using isa::Scalar;
using isa::Unary;
using isa::Vector;

class Generator {
 public:
  Generator(Emitter& emit, const Spec& spec)
      : emit_(emit), spec_(spec), per_vector_(spec.kind == PoolingKind::max ? emit.vector_bytes() : emit.lanes()) {}

  void emit_pixels() {
    const int block = 4 * per_vector_;
    const auto pixel_dst = emit_.scalar(&Arguments::dst);
    walk(emit_.argument(&Arguments::pixels), emit_.scalar(&Arguments::src), [&](Scalar pixel_src) {
      const auto src = emit_.copy_of(pixel_src);
      const auto dst = emit_.copy_of(pixel_dst);
      emit_.repeat(spec_.channels / block, [&] {
        emit_block(src, dst, block);
        emit_.add(src, block);
        emit_.add(dst, block);
      });
      if (const auto tail = static_cast<int>(spec_.channels % block)) emit_block(src, dst, tail);
      emit_.add(pixel_dst, emit_.argument(&Arguments::dst_pitch));
    });
  }

 private:
  void walk(const isa::Address& loop, isa::Scoped<Scalar> pointer, FunctionRef<void(Scalar)> body) {
    emit_.repeat(loop + offsetof(Loop, count), [&] {
      body(pointer);
      emit_.add(pointer, loop + offsetof(Loop, pitch));
    });
  }

  void for_each_tap(Scalar first, std::size_t axis, FunctionRef<void(Scalar)> body) {
    if (axis == std::tuple_size_v<decltype(Arguments::taps)>) {
      body(first);
      return;
    }
    walk(emit_.argument(&Arguments::taps) + static_cast<Index>(axis * sizeof(Loop)), emit_.copy_of(first),
         [&](Scalar tap) { for_each_tap(tap, axis + 1, body); });
  }

  void emit_block(Scalar src, Scalar dst, int channels) {
    if (spec_.kind == PoolingKind::max) {
      emit_max(src, dst, channels);
      return;
    }
    const Tile sums(emit_, 1, channels);
    sums_reals(spec_.kind) ? average_reals(src, sums) : average_integers(src, sums);
    store(emit_, {sums}, spec_.type, only_pixel(dst));
  }

  void emit_max(Scalar src, Scalar dst, int channels) {
    // The last vector overlaps its neighbour, if it has one.
    const int bytes = std::min(channels, per_vector_);
    const auto start_of = [&](int v) { return std::min(v * per_vector_, channels - bytes); };
    const isa::Vectors largest = emit_.vectors(ceil_div(channels, per_vector_));
    const auto values = emit_.vector();
    for (const Vector vector : largest)
      emit_.load(vector, emit_.constant(static_cast<std::uint8_t>(lowest(spec_.type))));
    for_each_tap(src, 0, [&](Scalar tap) {
      for (int v = 0; v < largest.size(); ++v) {
        emit_.load_partial(values, at(tap, start_of(v)), bytes);
        emit_.apply(spec_.type == DataType::u8 ? Op::max_u8 : Op::max_i8, largest[v], values);
      }
    });
    for (int v = 0; v < largest.size(); ++v) emit_.store_partial(at(dst, start_of(v)), largest[v], bytes);
  }

  /// Calls `add(sum, values)` for each tap and vector of channels.
  void sum_taps(Scalar src, const Tile& sums, FunctionRef<void(Vector, Vector)> add) {
    const auto values = emit_.vector();
    for_each_tap(src, 0, [&](Scalar tap) {
      for (int v = 0; v < sums.vectors(); ++v) {
        emit_.load_widened(values, at(tap, v * per_vector_), spec_.type, 4,
                           std::min(per_vector_, sums.channels() - v * per_vector_));
        add(sums(0, v), values);
      }
    });
  }

  void average_reals(Scalar src, const Tile& tile) {
    const isa::VectorSpan sums = tile.all();
    const auto zero_point = broadcast(emit_.argument(&Arguments::src_zero_point));
    const auto scale = broadcast(emit_.argument(&Arguments::src_scale));
    for (const Vector sum : sums) emit_.zero(sum);
    sum_taps(src, tile, [&](Vector sum, Vector values) {
      emit_.apply(Op::subtract_i32, values, zero_point);
      emit_.apply(Unary::i32_to_f32, values);
      emit_.apply(Op::multiply_f32, values, scale);
      emit_.apply(Op::add_f32, sum, values);
    });
    emit_.apply_to_all(Op::divide_f32, sums, isa::Broadcast{emit_.argument(&Arguments::divisor)});
    emit_.apply_to_all(Op::divide_f32, sums, isa::Broadcast{emit_.argument(&Arguments::dst_scale)});
    emit_.apply_to_all(Op::add_f32, sums, isa::Broadcast{emit_.argument(&Arguments::dst_offset)});
    round_to_bytes(emit_, sums, spec_.type);
  }

  void average_integers(Scalar src, const Tile& tile) {
    const isa::VectorSpan sums = tile.all();
    for (const Vector sum : sums) emit_.move(sum, isa::Broadcast{emit_.argument(&Arguments::initial_sum)});
    sum_taps(src, tile, [&](Vector sum, Vector values) { emit_.apply(Op::add_i32, sum, values); });
    if (spec_.kind == PoolingKind::average) {
      divide(sums);
      narrow_to_bytes(emit_, sums, spec_.type);
    } else {
      for (const Vector sum : sums) emit_.apply(Unary::i32_to_f32, sum);
      emit_.apply_to_all(Op::multiply_f32, sums, isa::Broadcast{emit_.argument(&Arguments::multiplier)});
      round_to_bytes(emit_, sums, spec_.type,
                     {.zero_point = isa::Broadcast{emit_.argument(&Arguments::dst_zero_point)}});
    }
  }

  isa::Scoped<Vector> broadcast(const isa::Address& from) {
    auto result = emit_.vector();
    emit_.move(result, isa::Broadcast{from});
    return result;
  }

  /// The truncated product with the reciprocal is the rounded quotient of the magnitude, or one less. The remainder
  /// tells which.
  void divide(isa::VectorSpan sums) {
    const auto reciprocal = broadcast(emit_.argument(&Arguments::multiplier));
    const auto count = broadcast(emit_.argument(&Arguments::tap_count));
    const auto sign = emit_.vector();
    const auto remainder = emit_.vector();
    const auto product = emit_.vector();
    for (const Vector sum : sums) {
      emit_.apply(isa::Shift::right_i32, sign, sum, 31);
      emit_.apply(Unary::absolute_i32, remainder, sum);
      emit_.apply(Unary::i32_to_f32, sum, remainder);
      emit_.apply(Op::multiply_f32, sum, reciprocal);
      emit_.apply(Unary::truncate_to_i32, sum);
      emit_.apply(Op::multiply_i32, product, sum, count);
      emit_.apply(Op::subtract_i32, remainder, product);
      emit_.apply(Op::add_i32, remainder, remainder);
      const auto rounds_down = emit_.compare(isa::Comparison::greater_i32, count, remainder);
      emit_.apply(Op::add_i32, product, sum, emit_.constant(1));
      emit_.select(sum, rounds_down, sum, product);
      emit_.apply(Op::bit_xor, sum, sign);
      emit_.apply(Op::subtract_i32, sum, sign);
    }
  }

  Emitter& emit_;
  const Spec& spec_;
  int per_vector_;
};

}  // namespace

isa::Assembly generate(const Spec& spec, const isa::Target& target) {
  Emitter emit(target);
  emit.function(Spec::pixels, [&] { Generator(emit, spec).emit_pixels(); });
  return emit.finish();
}

std::string name_of(const Spec& spec) {
  return join({spec.kind == PoolingKind::max ? "max_pooling_" : "average_pooling_", spec.channels, "_", spec.type});
}

}  // namespace qkiln::kernels::pooling
