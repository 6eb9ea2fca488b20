#include "plan/reorder_store.h"

#include <algorithm>
#include <tuple>

namespace qkiln::ort {
namespace {

/// Where a view lies is left to each run.
auto layout_of(const View& view) { return std::tie(view.type, view.strides, view.dims); }

/// No step asks for compensation.
auto arithmetic_of(const ReorderOptions& options) {
  return std::tie(options.src_scales, options.src_zero_points, options.dst_scales, options.dst_zero_points,
                  options.rounding, options.sum);
}

}  // namespace

Reorder ReorderStore::planned(const View& src, const View& dst, const ReorderOptions& options) {
  constexpr std::size_t most_entries = 32;
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return layout_of(entry.src) == layout_of(src) && layout_of(entry.dst) == layout_of(dst) &&
           arithmetic_of(entry.options) == arithmetic_of(options);
  });
  if (found != entries_.end()) return found->reorder;
  entries_.push_front({src, dst, options, Reorder(src.memory_desc(), dst.memory_desc(), options, engine_)});
  if (entries_.size() > most_entries) entries_.pop_back();
  return entries_.front().reorder;
}

}  // namespace qkiln::ort
