#include "kernels/product/step.h"

#include <array>

namespace qkiln::kernels::product {
namespace {

using isa::Address;
using isa::Emitter;
using isa::Op;

constexpr int sum_bytes = sizeof(std::int32_t);

}  // namespace

void emit_step(Emitter& emit, const Tile& sums, const isa::DotProduct& dot, const PixelAt& source,
               const Address& weights) {
  const auto load = [&](isa::Vector values, int pixel) { emit.move(values, isa::Broadcast{source(pixel)}); };
  emit_step_with(emit, sums, dot, load, weights);
}

void emit_step_with(Emitter& emit, const Tile& sums, const isa::DotProduct& dot,
                    FunctionRef<void(isa::Vector, int pixel)> load, const Address& weights) {
  const isa::Vectors held = emit.vectors(sums.pixels() > 1 ? sums.vectors() : 0);
  const auto values = emit.vector();
  for (int v = 0; v < held.size(); ++v) emit.load(held[v], weights + v * emit.vector_bytes());
  for (int pixel = 0; pixel < sums.pixels(); ++pixel) {
    load(values, pixel);
    dot.accumulate_all(sums.all().subspan(pixel * sums.vectors(), sums.vectors()), values, [&](int v) {
      return held.size() > 0 ? isa::Operand(held[v]) : weights + v * emit.vector_bytes();
    });
  }
}

WeightFetcher::WeightFetcher(Emitter& emit, bool streams, const std::optional<Address>& ahead)
    : emit_(emit), streams_(streams), ahead_(ahead.value_or(Address{})) {
  if (ahead) next_.emplace(emit.scalar(Emitter::member(ahead_, &Ahead::next)));
}

void WeightFetcher::fetch(const Tile& sums, const Address& weights) const {
  const Index bytes = streams_ ? sums.vectors() * emit_.vector_bytes() : 0;
  for (Index line = 0; line < bytes; line += cache_line) emit_.prefetch(weights + distance_ + line);
  if (!next_) return;
  emit_.prefetch_to_l2(at(*next_));
  emit_.add(*next_, Emitter::member(ahead_, &Ahead::bytes_per_step));
}

void WeightFetcher::pass_over(isa::Scalar panel, Index bytes) const {
  if (!streams_) return;
  const auto line = emit_.copy_of(panel);
  // The bytes may start anywhere in a line.
  emit_.repeat(ceil_div(bytes, cache_line) + 1, [&] {
    emit_.prefetch(at(line, distance_));
    emit_.add(line, cache_line);
  });
}

RowSums::RowSums(Emitter& emit, const Format& format, int most_pixels)
    : emit_(emit), format_(format), kept_(emit.local(most_pixels * sum_bytes)) {}

Address RowSums::ones(Index step) const {
  std::array<std::int8_t, isa::segment_bytes> ones{};
  for (int byte = 0; byte < isa::segment_bytes; ++byte) {
    const Index position = format_.step_offset(step) + byte % format_.step_length();
    ones[byte] = position >= step * format_.step_length() && position < format_.run_bytes ? 1 : 0;
  }
  return emit_.constant(ones);
}

void RowSums::keep(const Tile& products) const {
  for (int pixel = 0; pixel < products.pixels(); ++pixel)
    emit_.store_partial(kept_ + pixel * sum_bytes, products(pixel, 0), sum_bytes);
}

void RowSums::add_to(const Tile& sums, const Address& shifts) const {
  const auto held = emit_.vector();
  const auto product = emit_.vector();
  for (int v = 0; v < sums.vectors(); ++v) {
    emit_.load(held, shifts + v * emit_.vector_bytes());
    for (int pixel = 0; pixel < sums.pixels(); ++pixel) {
      emit_.apply(Op::multiply_i32, product, held, isa::Broadcast{kept_ + pixel * sum_bytes});
      emit_.apply(Op::add_i32, sums(pixel, v), product);
    }
  }
}

}  // namespace qkiln::kernels::product
