#pragma once

#include <array>
#include <string>
#include <vector>

#include "isa/base/aligned.h"
#include "kernels/depthwise/layout.h"
#include "kernels/weight_matrix.h"

namespace qkiln::kernels::depthwise {

/// Why these kernels do not suit the filter; empty if they do.
[[nodiscard]] std::string reason_to_decline(const Filter& filter, const isa::Target& target);

struct Weights {
  Weights(const WeightMatrix& matrix, const isa::Target& target);

  [[nodiscard]] Index size_bytes() const { return std::ssize(panels) + std::ssize(patterns); }

  ChannelSums sums;
  /// The spatial axes from outermost to innermost. The last with more than one tap is moved innermost.
  std::array<int, 3> axes{0, 1, 2};
  Layout layout;
  Aligned<std::byte> panels;

  /// For a shuffled layout: the first of the 16 input channels that each vector of outputs draws on, and the patterns
  /// that pick from them, as [vector][channel step][pixel of the cell].
  std::vector<Index> windows;
  Aligned<std::byte> patterns;
};

}  // namespace qkiln::kernels::depthwise
