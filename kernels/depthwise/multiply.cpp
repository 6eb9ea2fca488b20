#include "kernels/depthwise/band.h"

namespace qkiln::kernels::depthwise {

using isa::Address;
using Arguments = MultiplyArguments;

void Band::move_by(int bands) const {
  stage.advance(bands * vectors());
  emit.add(weights, bands * offset_of(spec.format.band_size()));
}

void Band::for_each_of(int bands, FunctionRef<void(int band)> body) const {
  const int last = bands - 1;
  for (int band = 0; band <= last; ++band) {
    body(band);
    move_by(band < last ? 1 : -last);
  }
}

void Band::add_skipped(const Tile& sums, const Address& weight_sums) const {
  const auto share = emit.vector();
  for (int v = 0; v < sums.vectors(); ++v) {
    emit.move(share, isa::Broadcast{emit.argument(&Arguments::src_zero_point)});
    emit.apply(isa::Op::multiply_i32, share, weight_sums + offset_of(0, v));
    emit.apply_to_all(isa::Op::add_i32, sums.column(v), share);
  }
}

void Band::finish(const Tile& sums, const Address& next_dst, const Address& next_residual) const {
  emit_lookahead(emit, emit.argument(&Arguments::lookahead), has_residual(), sums.pixels() * sums.channels());
  const auto dst_pointer = emit.scalar(next_dst);
  const auto residual_pointer = has_residual() ? emit.scalar(next_residual) : emit.scalar();
  const PixelAt dst_at = walk_pixels(emit, dst_pointer, emit.argument(&Arguments::dst_pitch));
  const PixelAt residual_at = walk_pixels(emit, residual_pointer, emit.argument(&Arguments::residual_pitch));
  stage.finish(sums, dst_at, residual_at);
  dst_at(sums.pixels());
  emit.store(next_dst, dst_pointer);
  if (!has_residual()) return;
  residual_at(sums.pixels());
  emit.store(next_residual, residual_pointer);
}

void emit_multiply(isa::Emitter& emit, isa::Entry<Arguments> entry, const MultiplySpec& spec) {
  emit.function(entry, [&] {
    const auto weights = emit.scalar(&Arguments::weights);
    const OutputStage stage(emit, spec.output, emit.argument(&Arguments::stage));
    const Band band{.emit = emit,
                    .spec = spec,
                    .stage = stage,
                    .weights = weights,
                    .first_channel = emit.variable(emit.argument(&Arguments::first_channel)),
                    .dst = emit.variable(emit.argument(&Arguments::dst)),
                    .residual = emit.variable(emit.argument(&Arguments::residual))};
    const auto leave = [&](int bands) {
      band.move_by(bands);
      emit.add(band.first_channel, bands * spec.band.channels);
      emit.add(band.dst, bands * spec.band.channels * size_of(spec.output.type));
      if (band.has_residual()) emit.add(band.residual, bands * spec.band.channels);
    };
    const auto emit_band = [&] {
      if (spec.schedule == Schedule::rolling) {
        emit_rolling(band, 1);
      } else {
        spec.schedule == Schedule::tiles ? emit_tiles(band) : emit_cropped(band);
      }
      leave(1);
    };
    if (!spec.pairs_bands) {
      emit.repeat_outer(emit.argument(&Arguments::bands), emit_band);
      return;
    }
    emit.if_set(emit.argument(&Arguments::pairs), [&] {
      emit.repeat_outer(emit.argument(&Arguments::pairs), [&] {
        emit_rolling(band, 2);
        leave(2);
      });
    });
    emit.if_set(emit.argument(&Arguments::has_odd_band), emit_band);
  });
}

}  // namespace qkiln::kernels::depthwise
