#include "kernels/elementwise/generator.h"

#include "base/names.h"
#include "kernels/output/access.h"
#include "kernels/output/activate.h"
#include "kernels/output/combine.h"
#include "kernels/output/narrow.h"

namespace qkiln::kernels::elementwise {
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
        a_(emit.scalar(&Arguments::a)),
        b_(emit.scalar(&Arguments::b)),
        dst_(emit.scalar(&Arguments::dst)),
        values_(emit.scalar()),
        sum_(SumOperands::at(emit.argument(&Arguments::sum))),
        product_(ProductOperands::at(emit.argument(&Arguments::product))),
        a_zero_point_(Broadcast{emit.argument(&Arguments::a_zero_point)}),
        narrowing_(within_bounds(emit.argument(&Arguments::bounds))) {
    switch (spec.kind) {
      case ElementwiseKind::table:
        emit.load(values_, emit.argument(&Arguments::table));
        return;
      case ElementwiseKind::scale_shift:
        narrowing_.zero_point = Broadcast{emit.argument(&Arguments::dst_zero_point)};
        hold({&a_zero_point_, &*narrowing_.zero_point});
        break;
      case ElementwiseKind::multiply:
        hold({&product_.a_zero_point, &product_.b_zero_point, &product_.ratio, &product_.offset});
        break;
      default:
        hold({&sum_.a_ratio, &sum_.b_ratio, &sum_.offset});
        if (!emit.fuses_multiply_add()) hold({&sum_.doubt_shift, &sum_.doubt_bits});
    }
    hold({&*narrowing_.min, &*narrowing_.max});
  }

  void emit_rows() {
    emit_.repeat(emit_.argument(&Arguments::rows), [&] {
      const auto remaining = emit_.scalar(&Arguments::length);
      if (spec_.kind == ElementwiseKind::scale_shift) emit_.load(values_, emit_.argument(&Arguments::row_values));
      for (int count = emit_.vector_bytes(); count > 0; count /= 2) {
        emit_.consume(remaining, count, [&] {
          spec_.kind == ElementwiseKind::table ? look_up(count) : compute(count);
          advance(count);
        });
      }
      emit_.add(a_, emit_.argument(&Arguments::a_gap));
      emit_.add(b_, emit_.argument(&Arguments::b_gap));
      emit_.add(dst_, emit_.argument(&Arguments::dst_gap));
    });
  }

 private:
  /// Moves operands into registers, for the whole function.
  void hold(std::initializer_list<isa::Operand*> operands) {
    for (isa::Operand* operand : operands) {
      const Vector held = held_.emplace_back(emit_.vector());
      emit_.move(held, *operand);
      *operand = held;
    }
  }

  void advance(int count) {
    emit_.add(a_, count);
    if (reads_b(spec_.kind)) emit_.add(b_, count);
    emit_.add(dst_, count);
    if (spec_.kind == ElementwiseKind::scale_shift) emit_.add(values_, count * Index{sizeof(float)});
  }

  void look_up(int count) {
    const auto bytes = emit_.vector();
    emit_.load_partial(bytes, at(a_), count);
    isa::ByteTable::emit_look_up(emit_, bytes, at(values_));
    emit_.store_partial(at(dst_), bytes, count);
  }

  void compute(int count) {
    const Tile tile(emit_, 1, count);
    // Some cores convert and add floats in the same two pipes, so whatever is exact is done in integers.
    const auto load = spec_.kind == ElementwiseKind::add ? load_as_floats : load_as_integers;
    for (int v = 0; v < tile.vectors(); ++v) {
      load(emit_, tile(0, v), tile, v, spec_.src_type, only_pixel(a_));
      if (!reads_b(spec_.kind)) continue;
      const auto b = emit_.vector();
      load(emit_, b, tile, v, spec_.src_type, only_pixel(b_));
      spec_.kind == ElementwiseKind::multiply ? combine(emit_, tile(0, v), b, product_)
                                              : combine(emit_, tile(0, v), b, sum_);
    }
    if (spec_.kind == ElementwiseKind::scale_shift) scale_and_shift(tile);
    round_to_bytes(emit_, tile.all(), spec_.dst_type, narrowing_, emit_.argument(&Arguments::may_overflow));
    store(emit_, {tile}, spec_.dst_type, only_pixel(dst_));
  }

  void scale_and_shift(const Tile& tile) {
    const auto each_with = [&](RowValues::List RowValues::* list, const auto& body) {
      for (int v = 0; v < tile.vectors(); ++v) {
        // The end of a row is not aligned to a vector.
        const auto values = emit_.vector();
        emit_.load_partial(values, Emitter::member(at(values_, v * emit_.vector_bytes()), list),
                           std::min(tile.channels(), emit_.lanes()) * 4);
        body(tile(0, v), values);
      }
    };
    const auto apply = [&](Op op, RowValues::List RowValues::* list) {
      each_with(list, [&](Vector value, Vector operand) { emit_.apply(op, value, operand); });
    };
    emit_.apply_to_all(Op::subtract_i32, tile.all(), a_zero_point_);
    for (const Vector value : tile.all()) emit_.apply(isa::Unary::i32_to_f32, value);
    apply(Op::multiply_f32, &RowValues::multipliers);
    apply(Op::add_f32, &RowValues::addends);
    emit_.if_set(emit_.argument(&Arguments::has_slopes), [&] {
      each_with(&RowValues::slopes, [&](Vector value, Vector slope) { leak(emit_, value, slope); });
    });
    emit_.if_set(emit_.argument(&Arguments::has_min_and_max), [&] {
      apply(Op::max_f32, &RowValues::min);
      apply(Op::min_f32, &RowValues::max);
    });
  }

  Emitter& emit_;
  const Spec& spec_;
  isa::Scoped<Scalar> a_;
  isa::Scoped<Scalar> b_;
  isa::Scoped<Scalar> dst_;
  isa::Scoped<Scalar> values_;  ///< The table, or the next of the `RowValues`.
  SumOperands sum_;
  ProductOperands product_;
  isa::Operand a_zero_point_;
  ByteNarrowing narrowing_;
  std::vector<isa::Scoped<Vector>> held_;
};

}  // namespace

isa::Assembly generate(const Spec& spec, const isa::Target& target) {
  Emitter emit(target);
  emit.function(Spec::rows, [&] { Generator(emit, spec).emit_rows(); });
  return emit.finish();
}

std::string_view to_string(ElementwiseKind kind) {
  static constexpr auto names =
      std::to_array<std::string_view>({"table", "scale_shift", "add", "subtract", "multiply"});
  return name_in(names, kind, "elementwise: kind");
}

std::string name_of(const Spec& spec) { return join({to_string(spec.kind), "_", spec.src_type, "_", spec.dst_type}); }

}  // namespace qkiln::kernels::elementwise
