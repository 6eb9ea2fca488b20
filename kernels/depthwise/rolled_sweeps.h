#pragma once

// The sweeps of a rolling loop. A line skips those whose rows all lie in the padding. What they would have added is the
// same for all its outputs, so it is added to the bias once. For 3x3 on words:
//
//     line          first      inner      last
//     rows a, b     pad, b     a, b       a, b
//     row c         c          c          skipped

#include <optional>
#include <vector>

#include "kernels/depthwise/walker.h"

namespace qkiln::kernels::depthwise {

struct PlacedSweep {
  const Sweep* shape = nullptr;
  Index first_row = 0;
  Index first_index = 0;  ///< In the format.

  [[nodiscard]] std::uint32_t row_bits() const { return ((1U << shape->rows) - 1) << first_row; }
};

class RolledSweeps {
 public:
  /// For so many bands that take turns.
  RolledSweeps(const Band& first, int bands);

  [[nodiscard]] std::span<const PlacedSweep> all() const { return sweeps_; }
  /// A filter's only sweep hardly ever lies in the padding, so it is not worth a test.
  [[nodiscard]] bool are_skipped() const { return starts_.has_value(); }

  /// Works out the starts of a line, for the band that the weights point at. It overwrites `sums`, which
  /// stand for the vectors from `first_vector` on.
  void prepare_starts(int band, int first_vector, const Walker& walker, const Tile& sums) const;
  /// What a vector of sums starts from.
  [[nodiscard]] isa::Address start(int band, int vector) const {
    return starts_ ? *starts_ + band_.offset_of(band, vector) : band_.stage.bias(vector);
  }

 private:
  const Band& band_;
  std::vector<PlacedSweep> sweeps_;
  std::optional<isa::Address> starts_;  ///< In the frame.
};

}  // namespace qkiln::kernels::depthwise
