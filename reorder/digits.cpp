#include "reorder/digits.h"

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

}  // namespace qkiln::reorder
