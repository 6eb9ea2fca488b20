#pragma once

// Where a rolling loop leaves its sums, one output after another. Those of a whole band go through the output stage.
//
// The stage packs four vectors into one of bytes, so it cannot follow a pass. Passes *park* their sums in the scratch,
// and a last loop takes them through the stage. That adds only loads and stores, where tiles would make cells again.
//
//                 output 0       output 1       ...
//     pass 0      v0 v1          v0 v1
//     pass 1            v2 v3          v2 v3

#include <optional>

#include "isa/invariants.h"
#include "kernels/depthwise/rolled_sweeps.h"

namespace qkiln::kernels::depthwise {

class Outlet {
 public:
  /// To the destination, or with `first_parked` to the scratch, from that vector of the band on.
  explicit Outlet(const Band& band, std::optional<Index> first_parked = {});

  /// That `put` needs beside the sums.
  [[nodiscard]] int spare_vectors() const;
  void hold_values(isa::Invariants& invariants) const;
  /// The sums of one output, in this one of the bands that take turns. They are overwritten.
  void put(const Tile& sums, int band) const;
  void advance() const;

 private:
  void fetch_beside(const isa::Address& dst) const;

  const Band& band_;
  isa::Emitter& emit_;
  std::optional<Index> first_parked_;
  isa::Scoped<isa::Scalar> next_;
  std::optional<isa::Scoped<isa::Scalar>> residual_;
};

/// Whether sums begin at 0, and get their starts in the loop that follows the passes, whose conversions leave adders
/// idle. A fused step adds a start for nothing, so it does not wait.
[[nodiscard]] inline bool starts_late(const Band& band) {
  return band.spec.pass_vectors > 0 &&
         isa::DotProduct::starts_with_product(band.emit.target(), band.spec.format.operands);
}

/// The loop that follows the passes.
void finish_parked(const Band& band, const RolledSweeps& sweeps);

}  // namespace qkiln::kernels::depthwise
