#include "plan/axis_groups.h"

#include <algorithm>
#include <iterator>

namespace qkiln::ort {

AxisGroups::AxisGroups(const View& view, const Dims& one_pixel)
    : memory_order_(view.memory_order()), groups_(view.dims.size(), pixels) {
  Group next = view.dims == one_pixel ? channels : batch;
  for (const std::int64_t axis : memory_order_) {
    if (view.dims[axis] == one_pixel[axis]) {
      groups_[axis] = next;
    } else {
      next = channels;
    }
  }
}

void AxisGroups::shrink_batch() { std::replace(groups_.begin() + 1, groups_.end(), batch, channels); }

Dims AxisGroups::order() const {
  Dims order;
  for (const Group group : {batch, pixels, channels}) {
    std::ranges::copy_if(memory_order_, std::back_inserter(order),
                         [&](std::int64_t axis) { return groups_[axis] == group; });
  }
  return order;
}

Dims AxisGroups::sizes(const Dims& dims) const {
  Dims sizes{1, 1, 1};
  for (std::size_t axis = 0; axis < dims.size(); ++axis) sizes[groups_[axis]] *= dims[axis];
  return sizes;
}

std::optional<View> AxisGroups::merged(const View& view) const {
  const std::optional<View> result = view.transposed(order()).reshaped(sizes(view.dims));
  return result && result->pixels(Layout::row_major) ? result : std::nullopt;
}

}  // namespace qkiln::ort
