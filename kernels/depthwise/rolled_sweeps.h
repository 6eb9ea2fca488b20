#pragma once

// The sweeps of a rolling loop. A line skips those whose rows all lie in the padding. What they would have added is the
// same for all its outputs, so it is added to the bias once, which gives their *start*. For 3x3 on words:
//
//     line          first      inner      last
//     rows a, b     pad, b     a, b       a, b
//     row c         c          c          skipped

#include <optional>
#include <vector>

#include "kernels/depthwise/band.h"

namespace qkiln::kernels::depthwise {

struct PlacedSweep {
  const Sweep* shape = nullptr;
  Index first_row = 0;
  Index first_index = 0;  ///< In the format.

  [[nodiscard]] std::uint32_t row_bits() const { return ((1U << shape->rows) - 1) << first_row; }
};

class RolledSweeps {
 public:
  /// Emits the code that works out the starts of a line, for so many bands that take turns.
  RolledSweeps(const Band& first, int bands);

  [[nodiscard]] std::span<const PlacedSweep> all() const { return sweeps_; }
  /// A filter's only sweep hardly ever lies in the padding, so it is not worth a test.
  [[nodiscard]] bool are_skipped() const { return starts_.has_value(); }

  /// What a vector of sums starts from, in the band that the output stage points at.
  [[nodiscard]] isa::Address start(int band, int vector) const {
    return starts_ ? *starts_ + band_.offset_of(band, vector) : band_.stage.bias(vector);
  }

 private:
  void prepare_starts(int band) const;

  const Band& band_;
  std::vector<PlacedSweep> sweeps_;
  std::optional<isa::Address> starts_;  ///< In the frame.
};

}  // namespace qkiln::kernels::depthwise
