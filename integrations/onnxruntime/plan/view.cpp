#include "plan/view.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "graph/numbers.h"
#include "qkiln/error.h"

namespace qkiln::ort {
namespace {

Dims without_ones(Dims order, const Dims& dims) {
  std::erase_if(order, [&](std::int64_t axis) { return dims[axis] == 1; });
  return order;
}

}  // namespace

Dims order_of(Layout layout, std::size_t rank) {
  Dims order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (layout == Layout::channels_last && rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

View View::dense(StorageId storage, DataType type, const Dims& dims, Layout layout) {
  return dense(storage, type, dims, order_of(layout, dims.size()));
}

View View::dense(StorageId storage, DataType type, const Dims& dims, const Dims& order) {
  View view{.storage = storage, .type = type, .dims = dims, .strides = Dims(dims.size())};
  constexpr std::int64_t most_elements = std::int64_t{1} << 48;
  std::int64_t stride = 1;
  for (std::size_t i = order.size(); i-- > 0;) {
    view.strides[order[i]] = stride;
    const std::int64_t size = std::max<std::int64_t>(dims[order[i]], 1);
    expect_shape(size <= most_elements / stride, dims, "it is too large");
    stride *= size;
  }
  return view;
}

bool View::is_empty() const { return product_of(dims) == 0; }

bool View::repeats_elements() const {
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] > 1 && strides[axis] == 0) return true;
  }
  return false;
}

std::int64_t View::lowest_offset() const {
  std::int64_t lowest = offset;
  for (std::size_t axis = 0; axis < dims.size(); ++axis)
    lowest += std::max<std::int64_t>(dims[axis] - 1, 0) * std::min<std::int64_t>(strides[axis], 0);
  return lowest;
}

std::size_t View::extent_bytes() const {
  if (is_empty()) return 0;
  std::int64_t last = 0;
  for (std::size_t axis = 0; axis < dims.size(); ++axis) last += (dims[axis] - 1) * std::abs(strides[axis]);
  return (last + 1) * size_of(type);
}

std::int64_t View::position_of(const Dims& index) const {
  return std::inner_product(index.begin(), index.end(), strides.begin(), offset - lowest_offset());
}

MemoryDesc View::memory_desc() const {
  return dims.empty() ? MemoryDesc({1}, type) : MemoryDesc::strided(dims, type, strides, offset - lowest_offset());
}

Layout View::nearest_layout() const {
  const bool rows_are_adjacent = dims.size() > 2 && dims[1] > 1 && dims.back() > 1 && strides.back() == 1;
  return rows_are_adjacent ? Layout::row_major : Layout::channels_last;
}

Dims View::memory_order() const {
  Dims order = order_of(Layout::row_major, dims.size());
  std::ranges::sort(order, {}, [&](std::int64_t axis) {
    return std::tuple(strides[axis] != 0, -std::abs(strides[axis]), dims[axis] == 1, axis);
  });
  return order;
}

bool View::has_order_of(Layout layout) const {
  return without_ones(memory_order(), dims) == without_ones(order_of(layout, dims.size()), dims);
}

std::size_t View::innermost_axis() const { return without_ones(memory_order(), dims).back(); }

View View::slice(std::size_t axis, std::int64_t begin, std::int64_t size, std::int64_t step) const {
  View part = *this;
  part.dims[axis] = size;
  part.offset += begin * strides[axis];
  if (size > 1) part.strides[axis] *= step;
  return part;
}

View View::at(std::size_t axis, std::int64_t index) const {
  View part = slice(axis, index, 1);
  for (Dims* list : {&part.dims, &part.strides}) list->erase(list->begin() + static_cast<std::ptrdiff_t>(axis));
  return part;
}

View View::transposed(const Dims& order) const {
  expect_shape(std::ranges::is_permutation(order, order_of(Layout::row_major, dims.size())), dims,
               "the order of a Transpose does not fit it");
  View result = *this;
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    result.dims[axis] = dims[order[axis]];
    result.strides[axis] = strides[order[axis]];
  }
  return result;
}

View View::broadcast(const Dims& new_dims) const {
  View result = dense(storage, type, new_dims, Layout::row_major);
  result.offset = offset;
  std::ranges::fill(result.strides, 0);
  const std::size_t added = new_dims.size() - dims.size();
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    const bool is_kept = dims[axis] == new_dims[axis + added];
    expect_shape(is_kept || dims[axis] == 1, dims, "it does not broadcast to the other operand");
    if (is_kept) result.strides[axis + added] = strides[axis];
  }
  return result;
}

std::optional<View> View::reshaped(const Dims& new_dims) const {
  View result = dense(storage, type, new_dims, Layout::row_major);
  result.offset = offset;
  if (is_empty()) return result;

  // From the inside out, new axes are cut from a run of evenly spaced elements, which grows by whole old axes.
  std::size_t old_axis = dims.size();
  std::int64_t run_size = 1;
  std::int64_t run_stride = 1;
  for (std::size_t axis = new_dims.size(); axis-- > 0;) {
    while (run_size % new_dims[axis] != 0) {
      --old_axis;
      if (dims[old_axis] == 1) continue;
      if (run_size == 1) run_stride = strides[old_axis];
      if (strides[old_axis] != run_stride * run_size) return std::nullopt;
      run_size *= dims[old_axis];
    }
    result.strides[axis] = run_stride;
    run_stride *= new_dims[axis];
    run_size /= new_dims[axis];
  }
  return result;
}

std::optional<Pixels> View::pixels(Layout layout) const {
  if (dims.empty()) return Pixels{.count = 1, .channels = 1, .stride = 1};
  const std::size_t channel_axis = layout == Layout::channels_last && dims.size() > 2 ? 1 : dims.size() - 1;
  Pixels pixels{.count = 1, .channels = dims[channel_axis], .stride = dims[channel_axis]};
  bool are_even = pixels.channels == 1 || strides[channel_axis] == 1;
  for (std::size_t axis = dims.size(); axis-- > 0;) {
    if (axis == channel_axis || dims[axis] == 1) continue;
    if (pixels.count == 1) pixels.stride = strides[axis];
    are_even = are_even && strides[axis] == pixels.stride * pixels.count;
    pixels.count *= dims[axis];
  }
  if (is_empty()) return Pixels{.count = pixels.count, .channels = pixels.channels, .stride = pixels.channels};
  return are_even && pixels.stride >= pixels.channels ? std::optional(pixels) : std::nullopt;
}

bool advance(Dims& index, const Dims& dims) {
  for (std::size_t axis = dims.size(); axis-- > 0;) {
    if (++index[axis] < dims[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

void expect_shape(bool condition, const Dims& dims, std::string_view problem) {
  if (condition) return;
  std::string shape;
  for (const std::int64_t size : dims) shape += (shape.empty() ? "" : ", ") + std::to_string(size);
  throw Error(Status::invalid_argument, "a tensor has the shape [" + shape + "]: " + std::string(problem));
}

std::size_t resolve_axis(std::int64_t axis, const Dims& dims) {
  const std::int64_t rank = std::ssize(dims);
  if (axis < -rank || axis >= rank) expect_shape(false, dims, "it has no axis " + std::to_string(axis));
  return axis < 0 ? axis + rank : axis;
}

}  // namespace qkiln::ort
