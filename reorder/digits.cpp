#include "reorder/digits.h"

#include <algorithm>
#include <numeric>

namespace qkiln::reorder {

std::vector<Digit> digits_of(const MemoryDesc& desc, int axis) {
  std::vector<Digit> digits;
  Index weight = 1;
  const auto append = [&](Index extent, Index stride) {
    if (extent <= 1) return;
    if (!digits.empty() && digits.back().stride * digits.back().extent == stride) {
      digits.back().extent *= extent;
    } else {
      digits.push_back({.weight = weight, .extent = extent, .stride = stride});
    }
    weight *= extent;
  };

  Index stride = 1;
  for (std::size_t place = desc.blocks().size(); place-- > 0;) {
    const MemoryDesc::Block& block = desc.blocks()[place];
    if (block.axis == axis) append(block.size, stride);
    stride *= block.size;
  }
  append(desc.padded_dims()[axis] / weight, desc.strides()[axis]);
  return digits;
}

bool are_fragmented(const MemoryDesc& a, const MemoryDesc& b) {
  if (a.blocks().empty() || b.blocks().empty()) return false;
  constexpr double most_pieces = 4096;
  double pieces = 1;
  for (int axis = 0; axis < a.rank(); ++axis) {
    double along_axis = 1;
    for (const Digit& first : digits_of(a, axis)) {
      for (const Digit& second : digits_of(b, axis)) {
        const auto [small, large] = std::minmax(first.weight, second.weight);
        if (large % small == 0) continue;
        // Until the pattern repeats, a piece ends wherever either block does.
        const double period = std::min(real(small / std::gcd(small, large)) * real(large), real(a.dims()[axis]));
        along_axis = std::max(along_axis, period / real(small) + period / real(large));
      }
    }
    pieces *= along_axis;
  }
  return pieces > most_pieces;
}

}  // namespace qkiln::reorder
