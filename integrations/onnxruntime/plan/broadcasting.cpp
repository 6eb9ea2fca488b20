#include "plan/broadcasting.h"

#include <algorithm>
#include <functional>

namespace qkiln::ort {
namespace {

/// Row-major operands stay so, unless `b` has a value for each channel of an image. In rows, that would be copied out.
Layout choose_layout(Planner& planner, TensorId a, TensorId b, const Dims& dims) {
  const Dims strides = planner.tensor(b).view.broadcast(dims).strides;
  if (dims.size() > 3 && dims[1] > 1 && strides[1] != 0 &&
      std::all_of(strides.begin() + 2, strides.end(), std::logical_not()))
    return Layout::channels_last;
  const auto is_row_major = [&](TensorId id) {
    return !is_full(planner, id, dims) || planner.tensor(id).view.nearest_layout() == Layout::row_major;
  };
  return is_row_major(a) && is_row_major(b) ? Layout::row_major : Layout::channels_last;
}

View whole_operand(Planner& planner, TensorId id, const Dims& dims, Layout layout) {
  if (planner.tensor(id).view.dims == dims) return planner.in_pixels(id, layout);
  const View view = planner.converted(id).broadcast(dims);
  return view.pixels(layout) ? view : planner.copy_of({view}, layout);
}

/// What `b` has for one pixel of each image of `a`. The kernel cannot repeat a value along the innermost axis.
View one_pixel_of(View b, const View& a) {
  const std::size_t innermost = a.innermost_axis();
  for (std::size_t axis = 0; axis < b.dims.size(); ++axis) {
    if (b.strides[axis] == 0 && axis != innermost) b = b.slice(axis, 0, 1);
  }
  return b;
}

/// The groups of `a` in which the kernel can repeat `b`, if there are any.
std::optional<AxisGroups> repeating_groups(const View& a, const View& b) {
  const AxisGroups groups(a, one_pixel_of(b, a).dims);
  return groups.merged(a) && groups.sizes(a.dims)[1] > 1 ? std::optional(groups) : std::nullopt;
}

CombineViews in_groups(Planner& planner, const View& a, const View& b, const AxisGroups& groups, TensorId result,
                       DataType dst_type) {
  const Dims sizes = groups.sizes(a.dims);
  // Only an image that is channels last can go straight into a concatenation.
  const bool is_image = a.has_order_of(Layout::channels_last) && a.innermost_axis() == 1 && sizes[2] == a.dims[1];
  const View dst = is_image ? planner.room_for(result, dst_type, a.dims, Layout::channels_last)
                            : planner.allocate(dst_type, a.dims, groups.order());
  planner.define(result, {dst});
  return {.a = groups.merged(a).value(),
          .b = planner.merged(one_pixel_of(b, a), groups),
          .dst = groups.merged(dst).value(),
          .b_shape = sizes[0] > 1 ? OperandShape::per_image_and_channel : OperandShape::per_channel};
}

}  // namespace

bool is_full(Planner& planner, TensorId id, const Dims& dims) {
  const View& view = planner.tensor(id).view;
  return view.dims == dims && !view.repeats_elements();
}

CombineViews place_operands(Planner& planner, TensorId a, TensorId b, const Dims& dims, TensorId result,
                            DataType dst_type) {
  const Layout layout = choose_layout(planner, a, b, dims);
  const auto in_layout = [&](const View& second, OperandShape b_shape) {
    return CombineViews{.a = whole_operand(planner, a, dims, layout),
                        .b = second,
                        .dst = planner.place_result(result, dst_type, dims, layout),
                        .layout = layout,
                        .b_shape = b_shape};
  };
  if (is_full(planner, b, dims)) return in_layout(whole_operand(planner, b, dims, layout), OperandShape::tensor);
  const View second = planner.converted(b).broadcast(dims);
  if (second.extent_bytes() == 1) return in_layout(second, OperandShape::scalar);

  const Tensor given = planner.tensor(a);
  const bool can_stay = is_full(planner, a, dims) && !given.pending &&
                        second.strides[given.view.innermost_axis()] != 0 && repeating_groups(given.view, second);
  const View first = can_stay ? given.view : whole_operand(planner, a, dims, layout);
  const std::optional<AxisGroups> groups = repeating_groups(first, second);
  return groups ? in_groups(planner, first, second, *groups, result, dst_type)
                : in_layout(whole_operand(planner, b, dims, layout), OperandShape::tensor);
}

}  // namespace qkiln::ort
