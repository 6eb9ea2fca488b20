#include "kernels/depthwise/rolled_sweeps.h"

namespace qkiln::kernels::depthwise {

RolledSweeps::RolledSweeps(const Band& first, int bands) : band_(first) {
  const Format& format = first.spec.format;
  Index row = 0;
  Index index = format.first_sweep_index();
  for (const Sweep& sweep : format.sweeps) {
    for (Index number = 0; number < sweep.count; ++number, row += sweep.rows, index += format.sweep_size(sweep)) {
      sweeps_.push_back({&sweep, row, index});
    }
  }
  if (sweeps_.size() > 1) starts_ = first.emit.local(static_cast<int>(first.offset_of(bands)));
}

void RolledSweeps::prepare_starts(int band, int first_vector, const Walker& walker, const Tile& sums) const {
  if (!starts_) return;
  isa::Emitter& emit = band_.emit;
  for (int v = 0; v < sums.vectors(); ++v) emit.load(sums(0, v), band_.stage.bias(first_vector + v));
  emit.if_any(walker.state(), band_.spec.walk.row_bits(), [&] {
    const auto spare = emit.scalar();
    const isa::Scalar inside = walker.rows_inside(spare);
    for (const PlacedSweep& sweep : sweeps_) {
      emit.if_none(inside, sweep.row_bits(), [&] {
        band_.add_skipped(sums, at(band_.weights, band_.offset_of(sweep.first_index, first_vector)));
      });
    }
  });
  for (int v = 0; v < sums.vectors(); ++v) emit.store(start(band, first_vector + v), sums(0, v));
}

}  // namespace qkiln::kernels::depthwise
