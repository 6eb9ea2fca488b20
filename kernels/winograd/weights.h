#pragma once

// Winograd's F(2x2, 3x3) in integers: 16 products for four outputs in place of 36.
//
//     4 Y = A' [ (G g G') . (B' d B) ] A        B' = 1  0 -1  0      G = 2  0  0      A' = 1  1  1  0
//                                                    0  1  1  0          1  1  1           0  1 -1 -1
//                                                    0 -1  1  0          1 -1  1
//                                                    0  1  0 -1          0  0  2
//
// G is twice the usual matrix, so that it has no halves. Both transforms fit in 16 bits, and everything is exact modulo
// 2^32, so the final shift is exact whenever four times the sum fits in s32. The packer checks that.
//
// A larger or deeper filter is a sum of 3x3 parts, whose transforms line up as further input channels of one product.

#include <array>
#include <string>
#include <vector>

#include "kernels/dense/weights.h"

namespace qkiln::kernels::winograd {

inline constexpr int patch_size = 4;
inline constexpr int positions = patch_size * patch_size;

/// The first tap of a 3x3 part, on each axis.
using FilterPart = std::array<Index, 3>;

/// Why this kernel does not suit the weights; empty if it does.
[[nodiscard]] std::string reason_to_decline(const WeightMatrix& matrix, const isa::Target& target);

struct Weights {
  Weights(const WeightMatrix& matrix, const isa::Target& target);

  [[nodiscard]] Index size_bytes() const { return panels.size_bytes(); }
  /// The panels of a pass lie side by side for each position, in the order in which they are read.
  [[nodiscard]] const std::byte* start(Index group, Index pass, int position) const {
    return panels.weights((group * group_panels + pass * pass_panels) * positions + position * panels_in(pass));
  }
  [[nodiscard]] Index panels_in(Index pass) const { return std::min(pass_panels, group_panels - pass * pass_panels); }
  [[nodiscard]] Index passes() const { return ceil_div(group_panels, pass_panels); }

  ChannelSums sums;
  std::vector<FilterPart> parts;
  dense::Panels panels;  ///< All whole: the last of a group is padded with zeros.
  Index group_panels;
  Index pass_panels;  ///< Those that are multiplied and transformed back together.
};

}  // namespace qkiln::kernels::winograd
