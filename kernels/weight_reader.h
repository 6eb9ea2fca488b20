#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "kernels/convolution.h"
#include "kernels/weight_matrix.h"

namespace qkiln::kernels {

/// What every packer starts from. It reads a few channels at a time, so packing keeps no second copy.
class WeightReader {
 public:
  /// Writes an output channel's weights for some input channels of one tap, side by side.
  using CopyTap = std::function<void(Index output, Index tap, Range inputs, std::uint8_t* to)>;

  /// With `computed`, the weights lie nowhere, and the view's address and strides are not used.
  explicit WeightReader(const WeightsView& view, CopyTap computed = {});

  [[nodiscard]] const WeightsView& view() const { return view_; }
  [[nodiscard]] const Filter& filter() const { return view_.filter; }
  [[nodiscard]] Index expected_batch() const { return view_.batch; }
  [[nodiscard]] bool forms_matrix(Range outputs) const;
  /// It points at the caller's weights where they form a matrix, and otherwise at a copy in `spare`.
  [[nodiscard]] WeightMatrix matrix(Range outputs, Range weights, std::vector<std::uint8_t>& spare) const;
  /// Likewise, with each channel's weights side by side.
  [[nodiscard]] WeightMatrix rows(Range outputs, Range weights, std::vector<std::uint8_t>& spare) const;
  void copy_tap(Index output, Index tap, Range inputs, std::uint8_t* to) const;

  /// Whether every weight less its zero point is an s8. Most families ask, so it keeps the answer, and is for one
  /// thread.
  [[nodiscard]] bool fits_in_bytes() const;
  /// Whether the type's range alone shows that.
  [[nodiscard]] bool is_centred() const;
  /// Whether their negatives are s8 too.
  [[nodiscard]] bool fits_in_bytes_with_either_sign() const;
  /// Whether the magnitudes of each output channel's weights add up to no more than this.
  [[nodiscard]] bool magnitudes_stay_within(Index limit) const;

 private:
  /// The weights where they lie. A pitch is 0 if they are not evenly spaced.
  [[nodiscard]] WeightMatrix in_place(Range outputs) const;
  void copy_row(Index output, Range weights, std::uint8_t* to) const;
  /// Asks `holds(row, centred)` of each output channel, where `centred` takes the zero point off a byte of the row.
  template <class Predicate>
  [[nodiscard]] bool all_rows(const Predicate& holds) const;

  WeightsView view_;
  CopyTap computed_;
  std::vector<Index> tap_offsets_;
  Index tap_pitch_ = 0;  ///< 0 if the taps are not evenly spaced.
  mutable std::optional<bool> fits_in_bytes_;
};

}  // namespace qkiln::kernels
