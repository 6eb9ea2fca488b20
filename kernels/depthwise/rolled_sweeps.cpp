#include "kernels/depthwise/rolled_sweeps.h"

namespace qkiln::kernels::depthwise {

RolledSweeps::RolledSweeps(const Band& first, int bands) : band_(first) {
  const Format& format = first.spec.format;
  for (Index sweep = 0; sweep < format.sweep_count(); ++sweep) {
    sweeps_.push_back({&format.shape_of(sweep), sweep * format.sweeps[0].rows, format.index_of(sweep)});
  }
  if (sweeps_.size() == 1) return;
  starts_ = first.emit.local(static_cast<int>(first.offset_of(bands)));
  first.for_each_of(bands, [&](int band) { prepare_starts(band); });
}

void RolledSweeps::prepare_starts(int band) const {
  isa::Emitter& emit = band_.emit;
  const Tile sums = band_.sums(1);
  band_.stage.load_bias(sums);
  const auto bits = emit.scalar(&MultiplyArguments::state);
  emit.if_any(bits, band_.spec.walk.row_bits(), [&] {
    emit.invert_bits(bits);
    for (const PlacedSweep& sweep : sweeps_) {
      emit.if_none(bits, sweep.row_bits(),
                   [&] { band_.add_skipped(sums, at(band_.weights, band_.offset_of(sweep.first_index))); });
    }
  });
  for (int v = 0; v < sums.vectors(); ++v) emit.store(start(band, v), sums(0, v));
}

}  // namespace qkiln::kernels::depthwise
