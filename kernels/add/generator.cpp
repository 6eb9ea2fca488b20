#include "kernels/add/generator.h"

#include <algorithm>

#include "isa/lanes.h"

namespace qkiln::kernels::add {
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
        type_(spec.type),
        a_(emit.scalar(call_field(offsetof(AddCall, a)))),
        b_(emit.scalar(call_field(offsetof(AddCall, b)))),
        dst_(emit.scalar(call_field(offsetof(AddCall, dst)))),
        a_ratio_(emit.vector()),
        b_ratio_(emit.vector()),
        offset_(emit.vector()) {}

  void emit_rows() {
    emit_.broadcast_32(a_ratio_, call_field(offsetof(AddCall, a_ratio)));
    emit_.broadcast_32(b_ratio_, call_field(offsetof(AddCall, b_ratio)));
    emit_.broadcast_32(offset_, call_field(offsetof(AddCall, offset)));
    emit_.repeat(Emitter::argument(&Arguments::rows), [&] {
      const auto remaining = emit_.scalar(&Arguments::length);
      for (int count = emit_.vector_bytes(); count > 0; count /= 2)
        emit_.consume(remaining, count, [&] { emit_elements(count); });
      emit_.add(a_, Emitter::argument(&Arguments::a_gap));
      emit_.add(b_, Emitter::argument(&Arguments::b_gap));
      emit_.add(dst_, Emitter::argument(&Arguments::dst_gap));
    });
  }

 private:
  static isa::Address call_field(Index offset) { return Emitter::argument(&Arguments::call) + offset; }

  void emit_elements(int count) {
    const int lanes = emit_.lanes();
    const isa::Vectors sums = emit_.vectors(ceil_div(count, lanes));
    const auto b_term = emit_.vector();
    for (int v = 0; v < sums.size(); ++v) {
      load(b_term, at(b_, v * lanes), std::min(count, lanes));
      load(sums[v], at(a_, v * lanes), std::min(count, lanes));
      emit_.fused_multiply_add(b_term, b_ratio_, offset_);
      emit_.fused_multiply_add(sums[v], a_ratio_, b_term);
      // Conversion turns any overflow into INT32_MIN, which would saturate the wrong way.
      emit_.apply(Op::min_f32, sums[v], emit_.constant(0x1p10F));
      emit_.apply(Unary::round_to_i32, sums[v]);
    }
    isa::pack(emit_, sums, type_);
    isa::order_packed(emit_, sums[0], 1);
    emit_.store_partial(at(dst_), sums[0], count);
    for (const Scalar pointer : std::array<Scalar, 3>{a_, b_, dst_}) emit_.add(pointer, count);
  }

  void load(Vector value, const isa::Address& from, int count) {
    emit_.load_widened(value, from, type_, 4, count);
    emit_.apply(Unary::i32_to_f32, value);
  }

  Emitter& emit_;
  DataType type_;
  isa::Scoped<Scalar> a_;
  isa::Scoped<Scalar> b_;
  isa::Scoped<Scalar> dst_;
  isa::Scoped<Vector> a_ratio_;
  isa::Scoped<Vector> b_ratio_;
  isa::Scoped<Vector> offset_;
};

}  // namespace

isa::Assembly generate(const Spec& spec, const isa::Target& target) {
  Emitter emit(target);
  emit.function([&] { Generator(emit, spec).emit_rows(); });
  return emit.finish();
}

std::string name_of(const Spec& spec) { return join({"add_", spec.type}); }

}  // namespace qkiln::kernels::add
