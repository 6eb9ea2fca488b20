#include "reorder/overlap.h"

#include <algorithm>
#include <cstdlib>

#include "reorder/digits.h"

namespace qkiln::reorder {

Footprint::Footprint(const MemoryDesc& desc) : element_bytes_(size_of(desc.type())), empty_(desc.size_bytes() == 0) {
  if (empty_) return;
  first_ = desc.offset() * element_bytes_;
  for (int axis = 0; axis < desc.rank(); ++axis) {
    for (const Digit& digit : digits_of(desc, axis)) {
      const Step step{.bytes = std::abs(digit.stride) * element_bytes_, .count = digit.extent - 1};
      if (digit.stride < 0) first_ -= step.bytes * step.count;
      steps_.push_back(step);
    }
  }
  std::ranges::sort(steps_, {}, &Step::bytes);
}

bool Footprint::overlaps_itself() const {
  if (!steps_.empty() && steps_.front().bytes == 0) return true;
  Index budget = 10'000'000;
  return can_cancel(steps_.size(), 0, false, budget);
}

/// Whether the shortest `steps` steps, each taken forwards or backwards, can undo a move by `distance`. With nested
/// strides, no step can be undone by the shorter ones, and the search ends at once.
bool Footprint::can_cancel(std::size_t steps, Index distance, bool moved, Index& budget) const {
  if (steps == 0) return moved && distance == 0;
  const Step& step = steps_[steps - 1];
  Index shorter_reach = 0;
  for (std::size_t shorter = 0; shorter + 1 < steps; ++shorter) {
    shorter_reach += steps_[shorter].bytes * steps_[shorter].count;
  }
  const Index least = std::max(moved ? -step.count : 0, (-shorter_reach - distance) / step.bytes);
  const Index most = std::min(step.count, (shorter_reach - distance) / step.bytes);
  for (Index taken = least; taken <= most; ++taken) {
    if (--budget < 0) {
      fail(Status::unsupported, {"reorder: cannot tell whether the dst strides make it overlap itself"});
    }
    if (can_cancel(steps - 1, distance + taken * step.bytes, moved || taken != 0, budget)) return true;
  }
  return false;
}

/// The bytes spanned by the steps that are no multiple of the period; with 0, by all.
Index Footprint::span_modulo(Index period) const {
  Index span = element_bytes_;
  for (const Step& step : steps_) span += period != 0 && step.bytes % period == 0 ? 0 : step.bytes * step.count;
  return span;
}

bool Footprint::may_overlap(const void* buffer, const Footprint& other, const void* other_buffer) const {
  if (empty_ || other.empty_) return false;
  const auto distance = static_cast<Index>(reinterpret_cast<std::uintptr_t>(other_buffer) + other.first_ -
                                           reinterpret_cast<std::uintptr_t>(buffer) - first_);
  if (distance >= span_modulo(0) || -distance >= other.span_modulo(0)) return false;
  const auto separates = [&](const Step& step) {
    const Index period = step.bytes;
    if (period == 0) return false;
    const Index phase = (distance % period + period) % period;
    return phase >= span_modulo(period) && phase + other.span_modulo(period) <= period;
  };
  return std::ranges::none_of(steps_, separates) && std::ranges::none_of(other.steps_, separates);
}

}  // namespace qkiln::reorder
