#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/convolution.h"
#include "kernels/output/values.h"

namespace qkiln::kernels {

/// What every packer starts from: the weights less their zero points, as [output channel][tap][input channel].
class WeightMatrix {
 public:
  explicit WeightMatrix(const WeightsView& view);

  [[nodiscard]] const Filter& filter() const { return filter_; }
  [[nodiscard]] std::span<const std::int16_t> row(Index output) const {
    return std::span(values_).subspan(output * depth_, depth_);
  }
  [[nodiscard]] const ChannelSums& sums() const { return sums_; }

  /// The smallest amount to take off a row so that it fits in s8. There is one, since a row spans at most 256 values.
  [[nodiscard]] int excess(Index output) const { return excess_[output]; }
  [[nodiscard]] bool fits_in_bytes() const;

 private:
  Filter filter_;
  Index depth_;
  std::vector<std::int16_t> values_;
  std::vector<int> excess_;
  ChannelSums sums_;
};

/// Writes one element of a dot product's weights.
void store_weight(std::byte* to, int weight, int element_bytes);

}  // namespace qkiln::kernels
