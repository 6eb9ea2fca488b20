#pragma once

#include <cstdint>
#include <vector>

#include "base/arithmetic.h"
#include "qkiln/memory_desc.h"

namespace qkiln::reorder {

/// The bytes that a tensor occupies, relative to the start of its buffer.
class Footprint {
 public:
  explicit Footprint(const MemoryDesc& desc);

  /// Whether two elements lie at one place. Throws if the strides are too tangled to tell in reasonable time.
  [[nodiscard]] bool overlaps_itself() const;

  /// False if two tensors share no byte because they lie apart, or take turns at a common period as the channel ranges
  /// of one tensor do. Allocates nothing.
  [[nodiscard]] bool may_overlap(const void* buffer, const Footprint& other, const void* other_buffer) const;

 private:
  struct Step {
    Index bytes = 0;
    Index count = 0;  ///< One less than the extent.
  };

  [[nodiscard]] Index span_modulo(Index period) const;
  [[nodiscard]] bool can_cancel(std::size_t steps, Index distance, bool moved, Index& budget) const;

  std::vector<Step> steps_;  ///< Shortest first.
  Index first_ = 0;
  Index element_bytes_;
  bool empty_;
};

}  // namespace qkiln::reorder
