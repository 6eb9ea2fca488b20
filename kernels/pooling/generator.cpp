#include "kernels/pooling/generator.h"

#include <algorithm>
#include <bit>

#include "base/aligned.h"
#include "base/data_type.h"
#include "isa/invariants.h"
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
      : emit_(emit),
        spec_(spec),
        pixels_(spec.tile.pixels),
        per_vector_(channels_per_vector(spec.kind, emit.target())) {}

  void emit_outputs() {
    const int block = pixels_ > 1 ? per_vector_ : block_vectors * per_vector_;
    isa::Invariants invariants(emit_, {});
    if (pixels_ > 1) {
      invariants.hold_scalar(column_pitch());
      invariants.hold_scalar(emit_.argument(&Arguments::dst_pitch));
    }
    const auto pixel_dst = emit_.scalar(&Arguments::dst);
    walk(emit_.argument(&Arguments::pixels), emit_.scalar(&Arguments::src), [&](Scalar pixel_src) {
      const auto src = emit_.copy_of(pixel_src);
      const auto dst = emit_.copy_of(pixel_dst);
      const auto move_by = [&](int channels) {
        emit_.add(src, channels);
        emit_.add(dst, channels);
      };
      emit_.repeat(spec_.channels / block, [&] {
        emit_block(src, dst, block);
        move_by(block);
      });
      if (const auto rest = static_cast<int>(spec_.channels % block)) {
        const int tail = tail_for(rest);
        move_by(rest - tail);
        emit_block(src, dst, tail);
      }
      for (int pixel = 0; pixel < pixels_; ++pixel) emit_.add(pixel_dst, emit_.argument(&Arguments::dst_pitch));
    });
  }

 private:
  /// Loads one vector of a pixel's channels, in the form in which they are combined.
  using Load = FunctionRef<void(Vector values, const isa::Address& pixel, int vector)>;

  /// Part of a vector takes a single load if it is a power of two, so the last block may take some channels again.
  [[nodiscard]] int tail_for(int rest) const {
    const auto rounded = static_cast<int>(std::bit_ceil(static_cast<unsigned>(rest)));
    return rest < per_vector_ && rounded <= spec_.channels ? rounded : rest;
  }

  void walk(const isa::Address& loop, isa::Scoped<Scalar> pointer, FunctionRef<void(Scalar)> body) {
    emit_.repeat(loop + offsetof(Loop, count), [&] {
      body(pointer);
      emit_.add(pointer, loop + offsetof(Loop, pitch));
    });
  }

  [[nodiscard]] isa::Address taps_along(int axis) const {
    return emit_.argument(&Arguments::taps) + axis * Index{sizeof(Loop)};
  }

  [[nodiscard]] isa::Address column_pitch() const { return Emitter::member(taps_along(2), &Loop::pitch); }

  /// Combines each of the results with all its taps.
  void combine_taps(Scalar src, Op op, isa::VectorSpan results, Load load) {
    walk(taps_along(0), emit_.copy_of(src), [&](Scalar plane) {
      walk(taps_along(1), emit_.copy_of(plane), [&](Scalar row) {
        pixels_ > 1 ? combine_tile_row(row, op, results, load) : combine_row(row, op, results, load);
      });
    });
  }

  void fetch_ahead_of(const isa::Address& line) {
    if (spec_.bytes_ahead > 0) emit_.prefetch(line + spec_.bytes_ahead);
  }

  void combine_row(Scalar row, Op op, isa::VectorSpan vectors, Load load) {
    const auto values = emit_.vector();
    walk(taps_along(2), emit_.copy_of(row), [&](Scalar tap) {
      for (int v = 0; v < std::ssize(vectors); ++v) {
        if (v * per_vector_ % cache_line == 0) fetch_ahead_of(at(tap, v * per_vector_));
        load(values, at(tap), v);
        emit_.apply(op, vectors[v], values);
      }
    });
  }

  void combine_tile_row(Scalar row, Op op, isa::VectorSpan outputs, Load load) {
    const WindowAxis axis{.kernel = spec_.tile.taps, .stride = spec_.tile.stride};
    const auto values = emit_.vector();
    const auto pointer = emit_.copy_of(row);
    const PixelAt column_at = walk_pixels(emit_, pointer, column_pitch());
    for (int column = 0; column < axis.span_of(pixels_); ++column) {
      const Range readers = inside(axis.kernel - 1 - column, axis.stride, pixels_, axis.kernel);
      if (readers.size() <= 0) continue;
      const isa::Address pixel = column_at(column);
      fetch_ahead_of(pixel);
      load(values, pixel, 0);
      for (Index output = readers.begin; output < readers.end; ++output) emit_.apply(op, outputs[output], values);
    }
  }

  void emit_block(Scalar src, Scalar dst, int channels) {
    spec_.kind == PoolingKind::max ? emit_max(src, dst, channels) : emit_average(src, dst, channels);
  }

  void emit_max(Scalar src, Scalar dst, int channels) {
    // The last vector overlaps its neighbour, if it has one.
    const int bytes = std::min(channels, per_vector_);
    const auto start_of = [&](int v) { return std::min(v * per_vector_, channels - bytes); };
    const int vectors = ceil_div(channels, per_vector_);
    const isa::Vectors largest = emit_.vectors(pixels_ * vectors);
    for (const Vector vector : largest)
      emit_.load(vector, emit_.constant(static_cast<std::uint8_t>(lowest(spec_.type))));
    combine_taps(src, spec_.type == DataType::u8 ? Op::max_u8 : Op::max_i8, largest,
                 [&](Vector values, const isa::Address& pixel, int v) {
                   emit_.load_partial(values, pixel + start_of(v), bytes);
                 });
    const auto pointer = emit_.copy_of(dst);
    const PixelAt dst_at = walk_pixels(emit_, pointer, emit_.argument(&Arguments::dst_pitch));
    for (int index = 0; index < largest.size(); ++index) {
      emit_.store_partial(dst_at(index / vectors) + start_of(index % vectors), largest[index], bytes);
    }
  }

  void emit_average(Scalar src, Scalar dst, int channels) {
    const Tile sums(emit_, pixels_, channels);
    const auto load = [&](Vector values, const isa::Address& pixel, int v) {
      emit_.load_widened(values, pixel + v * per_vector_, spec_.type, 4,
                         std::min(per_vector_, channels - v * per_vector_));
    };
    sums_reals(spec_.kind) ? average_reals(src, sums.all(), load) : average_integers(src, sums.all(), load);
    const auto pointer = emit_.copy_of(dst);
    const PixelAt dst_at = walk_pixels(emit_, pointer, emit_.argument(&Arguments::dst_pitch));
    for (int first = 0, total = pixels_ * sums.vectors(); first < total; first += 4) {
      const Bundle bundle{sums, first, std::min(4, total - first)};
      narrow(bundle.registers());
      store(emit_, bundle, spec_.type, dst_at);
    }
  }

  void narrow(isa::VectorSpan means) {
    if (spec_.kind == PoolingKind::average) {
      narrow_to_bytes(emit_, means, spec_.type);
    } else if (spec_.kind == PoolingKind::global_average) {
      round_to_bytes(emit_, means, spec_.type,
                     {.zero_point = isa::Broadcast{emit_.argument(&Arguments::dst_zero_point)}});
    } else {
      round_to_bytes(emit_, means, spec_.type);
    }
  }

  void average_reals(Scalar src, isa::VectorSpan sums, Load load) {
    const auto zero_point = broadcast(emit_.argument(&Arguments::src_zero_point));
    const auto scale = broadcast(emit_.argument(&Arguments::src_scale));
    for (const Vector sum : sums) emit_.zero(sum);
    combine_taps(src, Op::add_f32, sums, [&](Vector values, const isa::Address& pixel, int v) {
      load(values, pixel, v);
      emit_.apply(Op::subtract_i32, values, zero_point);
      emit_.apply(Unary::i32_to_f32, values);
      emit_.apply(Op::multiply_f32, values, scale);
    });
    emit_.apply_to_all(Op::divide_f32, sums, isa::Broadcast{emit_.argument(&Arguments::divisor)});
    emit_.apply_to_all(Op::divide_f32, sums, isa::Broadcast{emit_.argument(&Arguments::dst_scale)});
    emit_.apply_to_all(Op::add_f32, sums, isa::Broadcast{emit_.argument(&Arguments::dst_offset)});
  }

  void average_integers(Scalar src, isa::VectorSpan sums, Load load) {
    for (const Vector sum : sums) emit_.move(sum, isa::Broadcast{emit_.argument(&Arguments::initial_sum)});
    combine_taps(src, Op::add_i32, sums, load);
    if (spec_.kind == PoolingKind::average) {
      divide(sums);
    } else {
      for (const Vector sum : sums) emit_.apply(Unary::i32_to_f32, sum);
      emit_.apply_to_all(Op::multiply_f32, sums, isa::Broadcast{emit_.argument(&Arguments::multiplier)});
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
  int pixels_;
  int per_vector_;
};

}  // namespace

isa::Assembly generate(const Spec& spec, const isa::Target& target) {
  Emitter emit(target);
  const auto one_pixel_of = [&](Index channels) { return Spec{spec.kind, spec.type, channels, {}, spec.bytes_ahead}; };
  emit.function(Spec::pixels, [&] { Generator(emit, one_pixel_of(spec.channels)).emit_outputs(); });
  if (spec.tile.pixels > 1) {
    const Spec tiles = spec.tile.is_folded ? one_pixel_of(spec.tile.pixels * spec.channels) : spec;
    emit.function(Spec::tiles, [&] { Generator(emit, tiles).emit_outputs(); });
  }
  return emit.finish();
}

std::string name_of(const Spec& spec) {
  return join({spec.kind == PoolingKind::max ? "max_pooling_" : "average_pooling_", spec.channels, "_", spec.type});
}

}  // namespace qkiln::kernels::pooling
