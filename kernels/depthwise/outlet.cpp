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
  const isa::Address dst = at(next_, channel * size_of(band_.spec.output.type));
  if (band_.spec.format.crosses_rows()) fetch_beside(dst);
  band_.stage.finish(sums, [&](int /*pixel*/) { return dst; }, [&](int /*pixel*/) { return at(*residual_, channel); });
}

/// Each store lies in another row, and would wait for its cache line. The next band or line starts in the one where
/// this ends, so the one after it is fetched.
void Outlet::fetch_beside(const isa::Address& dst) const {
  const Index bytes = round_up(band_.spec.band.channels * size_of(band_.spec.output.type), cache_line);
  for (Index offset = 2 * bytes; offset < 3 * bytes; offset += cache_line) emit_.prefetch(dst + offset);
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
