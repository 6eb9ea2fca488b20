#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/convolution.h"
#include "kernels/weight_matrix.h"

namespace qkiln::kernels {

/// The weights of a few output channels less their zero points, as [output channel][tap][input channel].
class WeightRows {
 public:
  WeightRows() = default;
  WeightRows(Index count, Index depth) { resize(count, depth); }

  void resize(Index count, Index depth) {
    count_ = count;
    depth_ = depth;
    values_.resize(count * depth);
  }

  [[nodiscard]] Index count() const { return count_; }
  [[nodiscard]] Index depth() const { return depth_; }
  [[nodiscard]] std::span<std::int16_t> operator[](Index row) {
    return {&values_[row * depth_], static_cast<std::size_t>(depth_)};
  }
  [[nodiscard]] std::span<const std::int16_t> operator[](Index row) const {
    return {&values_[row * depth_], static_cast<std::size_t>(depth_)};
  }

 private:
  friend class WeightReader;

  Index count_ = 0;
  Index depth_ = 0;
  std::vector<std::int16_t> values_;
  std::vector<std::uint8_t> gathered_;  ///< Kept for its memory.
};

/// What every packer starts from. It reads a few channels at a time, so packing keeps no second copy.
class WeightReader {
 public:
  explicit WeightReader(const WeightsView& view);

  [[nodiscard]] const WeightsView& view() const { return view_; }
  [[nodiscard]] const Filter& filter() const { return view_.filter; }
  [[nodiscard]] Index expected_batch() const { return view_.batch; }
  [[nodiscard]] bool forms_matrix(Range outputs) const;
  /// It points at the caller's weights where they form a matrix, and otherwise at a copy in `spare`.
  [[nodiscard]] WeightMatrix matrix(Range outputs, std::vector<std::uint8_t>& spare) const;
  void read(Range outputs, WeightRows& rows) const;

  /// Whether every weight less its zero point is an s8.
  [[nodiscard]] bool fits_in_bytes() const;
  /// Whether the type's range alone shows that.
  [[nodiscard]] bool is_centred() const;
  /// Whether the magnitudes of each output channel's weights add up to no more than this.
  [[nodiscard]] bool magnitudes_stay_within(Index limit) const;

 private:
  /// The weights where they lie. A pitch is 0 if they are not evenly spaced.
  [[nodiscard]] WeightMatrix in_place(Range outputs) const;
  [[nodiscard]] WeightMatrix gather(Range outputs, std::vector<std::uint8_t>& rows) const;
  template <class Predicate>
  [[nodiscard]] bool all_rows(const Predicate& holds) const;

  WeightsView view_;
  std::vector<Index> tap_offsets_;
  Index tap_pitch_ = 0;  ///< 0 if the taps are not evenly spaced.
};

}  // namespace qkiln::kernels
