#include "kernels/normalization/generator.h"

#include <algorithm>

#include "base/aligned.h"
#include "base/data_type.h"
#include "base/names.h"
#include "isa/lanes.h"
#include "kernels/output/access.h"
#include "kernels/output/activate.h"
#include "kernels/output/narrow.h"

namespace qkiln::kernels::normalization {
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
        src_(emit.scalar(&Arguments::src)),
        state_(emit.scalar(&Arguments::states)),
        powers_(emit.scalar(&Arguments::powers)) {}

  void find_largest() {
    const Op max = spec_.src_type == DataType::u8 ? Op::max_u8 : Op::max_i8;
    const auto largest = emit_.vector();
    const auto values = emit_.vector();
    for_each_row([&] {
      emit_.load(largest, emit_.constant(static_cast<std::uint8_t>(lowest(spec_.src_type))));
      sweep(emit_.vector_bytes(), [&](int count) {
        emit_.load_partial(values, at(src_), count);
        if (count < emit_.vector_bytes() && spec_.src_type == DataType::s8) {
          emit_.apply(Op::bit_or, values, two_parts(count, 0, 0x80));
        }
        emit_.apply(max, largest, values);
      });
      isa::reduce(emit_, max, largest, lanes_in_use(4));
      for (const int bits : {16, 8}) {
        emit_.apply(isa::Shift::right_u32, values, largest, bits);
        emit_.apply(max, largest, values);
      }
      emit_.widen(largest, spec_.src_type, 4);
      store_result(0, largest);
    });
  }

  void sum() {
    const isa::Vectors sums = emit_.vectors(2);
    for_each_row([&] {
      for (const Vector each : sums) emit_.zero(each);
      is_softmax() ? sum_powers(sums[0], sums[1]) : sum_moments(sums[0], sums[1]);
      for (int number = 0; number < sums.size(); ++number) {
        isa::reduce(emit_, Op::add_i32, sums[number], lanes_in_use(is_softmax() ? 1 : 2));
        store_result(number, sums[number]);
      }
    });
  }

  void normalize() {
    const auto dst = emit_.scalar(&Arguments::dst);
    const auto gains = emit_.scalar();
    const auto biases = emit_.scalar();
    for_each_row([&] {
      emit_.load(gains, emit_.argument(&Arguments::gains));
      emit_.load(biases, emit_.argument(&Arguments::biases));
      sweep(emit_.vector_bytes(), [&](int count) {
        const Tile tile(emit_, 1, count);
        if (spec_.keeps_powers) {
          for_each_kept(tile, [&](Vector power, const isa::Address& place) { emit_.load(power, place); });
        } else {
          load_centred(tile);
        }
        emit_.apply_to_all(Op::multiply_f32, tile.all(), factor(&PixelFactors::factor));
        if (!is_softmax()) {
          emit_.if_set(emit_.argument(&Arguments::has_gains), [&] { apply_list(Op::multiply_f32, tile, gains); });
          emit_.if_set(emit_.argument(&Arguments::has_biases), [&] { apply_list(Op::add_f32, tile, biases); });
        }
        store_outputs(tile, dst);
        emit_.add(dst, count * size_of(spec_.dst_type));
      });
      emit_.add(dst, emit_.argument(&Arguments::dst_gap));
    });
  }

 private:
  void for_each_row(Emitter::Body body) {
    emit_.repeat(emit_.argument(&Arguments::rows), [&] {
      body();
      emit_.add(src_, emit_.argument(&Arguments::src_gap));
      emit_.add(state_, Index{sizeof(RowState)});
    });
  }

  [[nodiscard]] bool is_softmax() const { return spec_.kind == NormalizationKind::softmax; }

  [[nodiscard]] int lanes_in_use(int elements_in_each) const {
    return spec_.is_short ? std::min(ceil_div(spec_.tail, elements_in_each), emit_.lanes()) : emit_.lanes();
  }

  /// Calls `body(count)` to emit the code for `most` elements, and for those that are left at the end of a row.
  void sweep(int most, FunctionRef<void(int)> body) {
    const auto step = [&](int count) {
      body(count);
      emit_.add(src_, count);
    };
    if (spec_.is_short) {
      for (int done = 0; done < spec_.tail; done += most) step(std::min(most, spec_.tail - done));
      return;
    }
    const auto remaining = emit_.scalar(&Arguments::length);
    emit_.consume(remaining, most, [&] { step(most); });
    if (const int rest = spec_.tail % most) emit_.if_equal(remaining, rest, [&] { step(rest); });
  }

  /// Calls `body(power, place)` for each of a tile's registers, and moves past their places.
  void for_each_kept(const Tile& tile, FunctionRef<void(Vector, const isa::Address&)> body) {
    for (int v = 0; v < tile.vectors(); ++v) body(tile(0, v), at(powers_, v * emit_.vector_bytes()));
    emit_.add(powers_, tile.vectors() * emit_.vector_bytes());
  }

  /// A constant whose first `bytes` have one value, and the rest another.
  [[nodiscard]] isa::Address two_parts(int bytes, std::uint8_t first, std::uint8_t rest) {
    std::array<std::uint8_t, cache_line> pattern{};
    std::fill(std::fill_n(pattern.begin(), bytes, first), pattern.end(), rest);
    return emit_.constant(pattern);
  }

  void keep_first(Vector value, int bytes) {
    if (bytes < emit_.vector_bytes()) emit_.apply(Op::bit_and, value, two_parts(bytes, UINT8_MAX, 0));
  }

  void store_result(int number, Vector value) {
    constexpr int bytes = sizeof(std::int32_t);
    emit_.store_partial(Emitter::member(at(state_), &RowState::results) + number * bytes, value, bytes);
  }

  [[nodiscard]] Broadcast factor(float PixelFactors::* field) const {
    return {Emitter::member(Emitter::member(at(state_), &RowState::factors), field)};
  }

  /// For softmax, that includes raising to the power.
  void load_centred(const Tile& tile) {
    for (int v = 0; v < tile.vectors(); ++v)
      load_as_floats(emit_, tile(0, v), tile, v, spec_.src_type, only_pixel(src_));
    emit_.apply_to_all(Op::subtract_f32, tile.all(), factor(&PixelFactors::centre));
    if (!is_softmax()) return;
    emit_.apply_to_all(Op::multiply_f32, tile.all(), Broadcast{emit_.argument(&Arguments::rate)});
    raise_two(emit_, tile.all());
  }

  void sum_powers(Vector high, Vector low) {
    sweep(emit_.vector_bytes(), [&](int count) {
      const Tile tile(emit_, 1, count);
      load_centred(tile);
      if (spec_.keeps_powers)
        for_each_kept(tile, [&](Vector power, const isa::Address& place) { emit_.store(place, power); });
      const auto part = emit_.vector();
      for (int v = 0; v < tile.vectors(); ++v) {
        const Vector power = tile(0, v);
        emit_.apply(Op::multiply_f32, power, emit_.constant(softmax_unit));
        emit_.apply(isa::Unary::round_to_i32, power);
        keep_first(power, float_bytes(tile, v));
        emit_.apply(isa::Shift::right_u32, part, power, low_bits);
        emit_.apply(Op::add_i32, high, part);
        emit_.apply(Op::bit_and, power, emit_.constant((1 << low_bits) - 1));
        emit_.apply(Op::add_i32, low, power);
      }
    });
  }

  void sum_moments(Vector values, Vector squares) {
    const auto words = emit_.vector();
    const auto products = emit_.vector();
    sweep(emit_.vector_bytes() / 2, [&](int count) {
      emit_.load_widened(words, at(src_), spec_.src_type, 2, count);
      keep_first(words, 2 * count);
      emit_.apply(Op::dot_i16, products, words, emit_.constant(std::int16_t{1}));
      emit_.apply(Op::add_i32, values, products);
      emit_.apply(Op::dot_i16, words, words);
      emit_.apply(Op::add_i32, squares, words);
    });
  }

  /// Combines the tile with the next values of the caller's list, and moves past them.
  void apply_list(Op op, const Tile& tile, Scalar list) {
    const auto values = emit_.vector();
    for (int v = 0; v < tile.vectors(); ++v) {
      emit_.load_partial(values, at(list, v * emit_.vector_bytes()), float_bytes(tile, v));
      emit_.apply(op, tile(0, v), values);
    }
    emit_.add(list, tile.channels() * Index{sizeof(float)});
  }

  void store_outputs(const Tile& tile, Scalar dst) {
    if (spec_.dst_type == DataType::f32) {
      for (int v = 0; v < tile.vectors(); ++v)
        emit_.store_partial(at(dst, v * emit_.vector_bytes()), tile(0, v), float_bytes(tile, v));
      return;
    }
    emit_.apply_to_all(Op::multiply_f32, tile.all(), Broadcast{emit_.argument(&Arguments::dst_reciprocal)});
    round_to_bytes(emit_, tile.all(), spec_.dst_type,
                   {.zero_point = Broadcast{emit_.argument(&Arguments::dst_zero_point)}});
    store(emit_, {tile}, spec_.dst_type, only_pixel(dst));
  }

  [[nodiscard]] int float_bytes(const Tile& tile, int vector) const {
    return 4 * std::min(tile.channels() - vector * emit_.lanes(), emit_.lanes());
  }

  Emitter& emit_;
  const Spec& spec_;
  isa::Scoped<Scalar> src_;
  isa::Scoped<Scalar> state_;
  isa::Scoped<Scalar> powers_;
};

}  // namespace

isa::Assembly generate(const Spec& spec, const isa::Target& target) {
  Emitter emit(target);
  if (spec.kind == NormalizationKind::softmax)
    emit.function(Spec::find_largest, [&] { Generator(emit, spec).find_largest(); });
  emit.function(Spec::sum, [&] { Generator(emit, spec).sum(); });
  emit.function(Spec::normalize, [&] { Generator(emit, spec).normalize(); });
  return emit.finish();
}

std::string_view to_string(NormalizationKind kind) {
  static constexpr auto names = std::to_array<std::string_view>({"softmax", "layer_norm"});
  return name_in(names, kind, "normalization: kind");
}

std::string name_of(const Spec& spec) { return join({to_string(spec.kind), "_", spec.src_type, "_", spec.dst_type}); }

}  // namespace qkiln::kernels::normalization
