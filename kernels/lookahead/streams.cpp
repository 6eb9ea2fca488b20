#include "kernels/lookahead/streams.h"

namespace qkiln::kernels {

void emit_lookahead(isa::Emitter& emit, const isa::Address& pointer, bool has_residual, int elements) {
  const auto lookahead = emit.scalar(pointer);
  const auto spare = emit.scalar();
  emit.if_not_zero(lookahead, [&] { emit_lookahead(emit, lookahead, spare, has_residual, elements); });
}

void emit_lookahead(isa::Emitter& emit, isa::Scalar lookahead, isa::Scalar spare, bool has_residual, int elements) {
  using Stream = Lookahead::Stream;
  const Index streams = has_residual ? 3 : 2;
  for (Index number = 0; number < streams; ++number) {
    const isa::Address stream = at(lookahead, number * Index{sizeof(Stream)});
    const isa::Address next = isa::Emitter::member(stream, &Stream::next);
    const isa::Address due = isa::Emitter::member(stream, &Stream::units_due);
    emit.load(spare, due);
    emit.add_multiple(spare, isa::Emitter::member(stream, &Stream::units_per_output), elements);
    const auto line = emit.scalar(next);
    emit.consume(spare, cache_line * Lookahead::units_per_byte, [&] {
      emit.prefetch(at(line));
      emit.add(line, cache_line);
    });
    emit.store(next, line);
    emit.store(due, spare);
  }
}

}  // namespace qkiln::kernels
