#include "reorder/dynamic/generator.h"

#include "isa/lanes.h"
#include "reorder/estimate.h"

namespace qkiln::reorder {
namespace {

using isa::Broadcast;
using isa::Emitter;
using isa::Op;
using isa::Scalar;
using isa::Vector;

constexpr int float_bytes = sizeof(float);
/// As many as narrow into one vector of bytes.
constexpr int vectors_per_round = 4;

struct QuantizerArguments {
  const std::byte* src = nullptr;
  std::byte* dst = nullptr;
  Index count = 0;
  RealRange* range = nullptr;
  Affine affine{};
  float estimate_factor = 0;
  float estimate_addend = 0;
};

constexpr isa::Entry<QuantizerArguments> widen_entry{0};
constexpr isa::Entry<QuantizerArguments> quantize_entry{1};

/// Loads a round of values, and then each smaller power of two. Lanes beyond the last value hold 0.
void sweep(Emitter& emit, FunctionRef<void(const isa::Vectors& values, int count)> body) {
  const auto src = emit.scalar(&QuantizerArguments::src);
  const auto remaining = emit.scalar(&QuantizerArguments::count);
  for (int count = vectors_per_round * emit.lanes(); count > 0; count /= 2) {
    emit.consume(remaining, count, [&] {
      const isa::Vectors values = emit.vectors(ceil_div(count, emit.lanes()));
      for (int v = 0; v < values.size(); ++v) {
        emit.load_partial(values[v], at(src, v * emit.vector_bytes()), std::min(count, emit.lanes()) * float_bytes);
      }
      body(values, count);
      emit.add(src, count * float_bytes);
    });
  }
}

void emit_widen(Emitter& emit) {
  const auto range = emit.scalar(&QuantizerArguments::range);
  const isa::Vectors minima = emit.vectors(vectors_per_round);
  const isa::Vectors maxima = emit.vectors(vectors_per_round);
  const isa::Address min = Emitter::member(at(range), &RealRange::min);
  const isa::Address max = Emitter::member(at(range), &RealRange::max);
  for (const Vector each : minima) emit.move(each, Broadcast{min});
  for (const Vector each : maxima) emit.move(each, Broadcast{max});
  sweep(emit, [&](const isa::Vectors& values, int /*count*/) {
    // With NaN, both operations give their second operand.
    for (int v = 0; v < values.size(); ++v) {
      emit.apply(Op::min_f32, minima[v], values[v], minima[v]);
      emit.apply(Op::max_f32, maxima[v], values[v], maxima[v]);
    }
  });
  const auto store_all = [&](Op op, const isa::Vectors& extremes, const isa::Address& place) {
    for (int v = 1; v < extremes.size(); ++v) emit.apply(op, extremes[0], extremes[v]);
    isa::reduce(emit, op, extremes[0], emit.lanes());
    emit.store_partial(place, extremes[0], float_bytes);
  };
  store_all(Op::min_f32, minima, min);
  store_all(Op::max_f32, maxima, max);
}

/// Replaces an estimate by the rounded quotient, in the same fixed point. NaN gives the zero point.
void divide(Emitter& emit, Vector estimate, Vector value) {
  const isa::Address affine = emit.argument(&QuantizerArguments::affine);
  emit.apply(Op::divide_f32, estimate, value, Broadcast{Emitter::member(affine, &Affine::scale)});
  {
    const auto ordered = emit.compare(isa::Comparison::ordered_f32, estimate, estimate);
    emit.zero_unless(ordered, estimate);
  }
  emit.apply(isa::Unary::round_to_i32, estimate);
  emit.apply(Op::add_i32, estimate, Broadcast{Emitter::member(affine, &Affine::zero_point)});
  emit.apply(isa::Shift::left_32, estimate, Estimate::fraction_bits);
}

void emit_quantize(Emitter& emit) {
  const auto dst = emit.scalar(&QuantizerArguments::dst);
  const auto factor = emit.vector();
  const auto addend = emit.vector();
  emit.move(factor, Broadcast{emit.argument(&QuantizerArguments::estimate_factor)});
  emit.move(addend, Broadcast{emit.argument(&QuantizerArguments::estimate_addend)});
  sweep(emit, [&](const isa::Vectors& values, int count) {
    const isa::Vectors estimates = emit.vectors(values.size());
    for (int v = 0; v < values.size(); ++v) {
      emit.estimate_multiply_add(estimates[v], values[v], factor, addend);
      emit.apply(isa::Unary::round_to_i32, estimates[v]);
    }
    Estimate::emit_if_in_doubt(emit, estimates, [&] {
      for (int v = 0; v < values.size(); ++v) divide(emit, estimates[v], values[v]);
    });
    for (const Vector estimate : estimates) emit.apply(isa::Shift::right_i32, estimate, Estimate::fraction_bits);
    isa::pack(emit, {estimates.begin(), estimates.end()}, DataType::u8);
    isa::order_packed(emit, estimates[0], 1);
    emit.store_partial(at(dst), estimates[0], count);
    emit.add(dst, count);
  });
}

class Quantizer final : public QuantizerKernel {
 public:
  Quantizer(const isa::Target& target, isa::SharedCode code) : QuantizerKernel(target.name), code_(std::move(code)) {}

  void widen(RealRange& range, const std::byte* src, Index count) const override {
    code_->call(widen_entry, {.src = src, .count = count, .range = &range});
  }

  void quantize(const std::byte* src, std::byte* dst, Index count, Affine affine) const override {
    code_->call(quantize_entry, {.src = src,
                                 .dst = dst,
                                 .count = count,
                                 .affine = affine,
                                 .estimate_factor = Estimate::factor(affine.scale),
                                 .estimate_addend = Estimate::addend(affine.zero_point)});
  }

 private:
  isa::SharedCode code_;
};

}  // namespace

isa::Assembly generate(const QuantizerSpec& /*spec*/, const isa::Target& target) {
  Emitter emit(target);
  emit.function(widen_entry, [&] { emit_widen(emit); });
  emit.function(quantize_entry, [&] { emit_quantize(emit); });
  return emit.finish();
}

std::string name_of(const QuantizerSpec& /*spec*/) { return "dynamic_quantizer"; }

std::unique_ptr<QuantizerKernel> make_quantizer(const isa::Target& target, isa::SharedCode code) {
  return std::make_unique<Quantizer>(target, std::move(code));
}

}  // namespace qkiln::reorder
