#include "kernels/weight_matrix.h"

#include <algorithm>
#include <numeric>

namespace qkiln::kernels {

WeightMatrix::WeightMatrix(const WeightsView& view)
    : filter_(view.filter),
      depth_(filter_.depth()),
      values_(filter_.outputs() * depth_),
      excess_(filter_.outputs()),
      sums_(filter_.outputs()) {
  std::vector<Index> tap_offsets;
  for (Index z = 0; z < filter_.window[0].kernel; ++z) {
    for (Index y = 0; y < filter_.window[1].kernel; ++y) {
      for (Index x = 0; x < filter_.window[2].kernel; ++x) {
        tap_offsets.push_back(z * view.tap_strides[0] + y * view.tap_strides[1] + x * view.tap_strides[2]);
      }
    }
  }

  const int sign_bit = view.type == DataType::s8 ? 0x80 : 0;
  auto next = values_.begin();
  for (Index output = 0; output < filter_.outputs(); ++output) {
    const int zero_point = for_channel(view.zero_points, output) + sign_bit;
    for (const Index tap_offset : tap_offsets) {
      const std::uint8_t* tap = view.data + output * view.output_stride + tap_offset;
      for (Index input = 0; input < filter_.group_inputs; ++input) {
        *next++ = static_cast<std::int16_t>((tap[input * view.input_stride] ^ sign_bit) - zero_point);
      }
    }
    const auto [least, most] = std::ranges::minmax(row(output));
    excess_[output] = std::max(most - INT8_MAX, 0) + std::min(least - INT8_MIN, 0);
    sums_.weights[output] = std::accumulate(row(output).begin(), row(output).end(), std::uint32_t{0});
  }
}

bool WeightMatrix::fits_in_bytes() const {
  return std::ranges::all_of(excess_, [](int excess) { return excess == 0; });
}

void store_weight(std::byte* to, int weight, int element_bytes) {
  to[0] = static_cast<std::byte>(weight);
  if (element_bytes == 2) to[1] = static_cast<std::byte>(weight >> 8);
}

}  // namespace qkiln::kernels
