#include "kernels/depthwise/outlet.h"

namespace qkiln::kernels::depthwise {

using Arguments = MultiplyArguments;

Outlet::Outlet(const Band& band, std::optional<Index> first_parked)
    : band_(band),
      emit_(band.emit),
      first_parked_(first_parked),
      next_(emit_.scalar(first_parked ? emit_.argument(&Arguments::parked) : band.dst)) {
  if (!first_parked && band.has_residual()) residual_.emplace(emit_.scalar(band.residual));
}

int Outlet::spare_vectors() const {
  if (first_parked_) return 0;
  return OutputStage::spare_registers(emit_.target(), band_.spec.output) + (band_.vectors() == 1 ? 1 : 0);
}

void Outlet::hold_values(isa::Invariants& invariants) const {
  if (first_parked_) return;
  invariants.hold_scalar(emit_.argument(&Arguments::dst_pitch));
  band_.stage.hold_values(invariants, band_.vectors());
  if (residual_) invariants.hold_scalar(emit_.argument(&Arguments::residual_pitch));
}

void Outlet::put(const Tile& sums, int band) const {
  if (first_parked_) {
    for (int v = 0; v < sums.vectors(); ++v) emit_.store(at(next_, band_.offset_of(0, *first_parked_ + v)), sums(0, v));
    return;
  }
  const Index channel = band * band_.spec.band.channels;
  band_.stage.finish(
      sums, [&](int /*pixel*/) { return at(next_, channel * size_of(band_.spec.output.type)); },
      [&](int /*pixel*/) { return at(*residual_, channel); });
}

void Outlet::advance() const {
  first_parked_ ? emit_.add(next_, band_.offset_of(1)) : emit_.add(next_, emit_.argument(&Arguments::dst_pitch));
  if (residual_) emit_.add(*residual_, emit_.argument(&Arguments::residual_pitch));
}

void finish_parked(const Band& band, const RolledSweeps& sweeps) {
  isa::Emitter& emit = band.emit;
  const Outlet outlet(band);
  const auto parked = emit.scalar(&Arguments::parked);
  const Tile sums = band.sums(1);
  const isa::Vectors starts = emit.vectors(starts_late(band) ? sums.vectors() : 0);
  for (int v = 0; v < starts.size(); ++v) emit.load(starts[v], sweeps.start(0, v));
  // The loop's counter, and one for the stage.
  isa::Invariants invariants(emit, {.vectors = outlet.spare_vectors(), .scalars = 2});
  outlet.hold_values(invariants);
  emit.repeat(emit.argument(&Arguments::pixels), [&] {
    for (int v = 0; v < sums.vectors(); ++v) {
      const isa::Address sum = at(parked, band.offset_of(0, v));
      starts_late(band) ? emit.apply(isa::Op::add_i32, sums(0, v), starts[v], sum) : emit.load(sums(0, v), sum);
    }
    emit.add(parked, band.offset_of(1));
    outlet.put(sums, 0);
    outlet.advance();
  });
}

}  // namespace qkiln::kernels::depthwise
