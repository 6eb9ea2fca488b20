#pragma once

#include <vector>

#include "base/arithmetic.h"
#include "qkiln/memory_desc.h"

namespace qkiln::reorder {

/// A layout reads an index along an axis as a number with one digit for each block, and one for the rest.
struct Digit {
  Index weight = 1;  ///< Indices per step of this digit.
  Index extent = 1;
  Index stride = 0;  ///< Elements per step of this digit.

  bool operator==(const Digit&) const = default;
};

/// An axis's digits, least significant first, in a form that is the same for equal layouts: digits that are always 0
/// are dropped, and those that continue each other are merged.
[[nodiscard]] std::vector<Digit> digits_of(const MemoryDesc& desc, int axis);

/// Whether the blocks of two layouts cut each other into thousands of different pieces, as large coprime ones do.
[[nodiscard]] bool are_fragmented(const MemoryDesc& a, const MemoryDesc& b);

[[nodiscard]] inline Index offset_along(const std::vector<Digit>& digits, Index index) {
  Index offset = 0;
  for (const Digit& digit : digits) offset += index / digit.weight % digit.extent * digit.stride;
  return offset;
}

}  // namespace qkiln::reorder
