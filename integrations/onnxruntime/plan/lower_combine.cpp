#include <algorithm>
#include <functional>
#include <utility>

#include "graph/combine.h"
#include "plan/lower.h"
#include "plan/shapes.h"

namespace qkiln::ort {
namespace {

/// Whether one element of `a` meets a whole row of `b`, in ONNX's order of axes. ONNX Runtime then takes it as `b`.
bool is_scalar_in_rows(const Dims& a, const Dims& b) {
  for (std::size_t back = 1; back <= std::max(a.size(), b.size()); ++back) {
    const auto is_one = [&](const Dims& dims) { return back > dims.size() || dims[dims.size() - back] == 1; };
    if (!is_one(a) || !is_one(b)) return is_one(a);
  }
  return false;
}

/// Whether it has an element of its own for each of the result's.
bool is_full(Planner& planner, TensorId id, const Dims& dims) {
  const View& view = planner.tensor(id).view;
  return view.dims == dims && !view.repeats_elements();
}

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

/// The kernel's tensors. Each has `pixels(layout)`, unless `b` is a scalar.
struct CombineViews {
  View a;
  View b;
  View dst;
  Layout layout = Layout::row_major;
  OperandShape b_shape = OperandShape::tensor;
};

View whole_operand(Planner& planner, TensorId id, const Dims& dims, Layout layout) {
  if (planner.tensor(id).view.dims == dims) return planner.in_pixels(id, layout);
  const View view = planner.converted(id).broadcast(dims);
  return view.pixels(layout) ? view : planner.copy_of({view}, layout);
}

/// The last in memory that has several elements.
std::int64_t innermost_axis(const View& view) {
  Dims order = view.memory_order();
  std::erase_if(order, [&](std::int64_t axis) { return view.dims[axis] == 1; });
  return order.back();
}

/// What `b` has for one pixel of each image of `a`. The kernel cannot repeat a value along the innermost axis.
View one_pixel_of(View b, const View& a) {
  const std::size_t innermost = innermost_axis(a);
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
  const bool is_image = a.has_order_of(Layout::channels_last) && innermost_axis(a) == 1 && sizes[2] == a.dims[1];
  const View dst = is_image ? planner.room_for(result, dst_type, a.dims, Layout::channels_last)
                            : planner.allocate(dst_type, a.dims, groups.order());
  planner.define(result, {dst});
  return {.a = groups.merged(a).value(),
          .b = planner.merged(one_pixel_of(b, a), groups),
          .dst = groups.merged(dst).value(),
          .b_shape = sizes[0] > 1 ? OperandShape::per_image_and_channel : OperandShape::per_channel};
}

/// Defines the result. A `b` that the kernel cannot repeat is copied out.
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
                        second.strides[innermost_axis(given.view)] != 0 && repeating_groups(given.view, second);
  const View first = can_stay ? given.view : whole_operand(planner, a, dims, layout);
  const std::optional<AxisGroups> groups = repeating_groups(first, second);
  return groups ? in_groups(planner, first, second, *groups, result, dst_type)
                : in_layout(whole_operand(planner, b, dims, layout), OperandShape::tensor);
}

/// Copies s8 to u8 or back, shifted by 128.
void change_sign(Planner& planner, const View& src, const View& dst) {
  const std::int32_t zero_point = src.type == DataType::s8 ? -128 : 128;
  planner.add_reorder(src, dst, {.src_zero_points = Axes::per_tensor()}, {.src_zero_points = {&zero_point, 1}});
}

void add_combine(Planner& planner, const op::Combine& combine, const CombineViews& views, std::int32_t shift) {
  const auto& [a, b, dst, layout, b_shape] = views;
  const Pixels pixels = *dst.pixels(layout);
  const bool is_per_image = b_shape == OperandShape::per_image_and_channel;
  const bool b_has_pixels = is_per_image || b_shape == OperandShape::tensor;
  const std::int64_t batch = is_per_image ? dst.dims[0] : 1;
  const Elementwise kernel({.kind = combine.kind,
                            .src_type = a.type,
                            .dst_type = dst.type,
                            .batch = batch,
                            .pixels = pixels.count / batch,
                            .channels = pixels.channels,
                            .b_shape = b_shape,
                            .a_pixel_stride = a.pixels(layout)->stride,
                            .b_pixel_stride = b_has_pixels ? b.pixels(layout)->stride : 0,
                            .dst_pixel_stride = pixels.stride},
                           planner.engine());
  const op::Clamp clamp = combine.clamp.value_or(op::Clamp::none(combine.dst_type));
  const float low = clamp.low[0] + static_cast<float>(shift);
  const float high = clamp.high[0] + static_cast<float>(shift);
  planner.add_step({a, b, dst}, make_step(kernel, [values = values_of(combine, shift), low, high](
                                                      const Elementwise& own, const StepContext& context) mutable {
                     const std::span<const Operand> operands = context.operands;
                     values.clip_min = {&low, 1};
                     values.clip_max = {&high, 1};
                     own.run({.a = operands[0].buffer, .b = operands[1].buffer, .dst = operands[2].buffer}, values,
                             context.executor);
                   }));
}

}  // namespace

void lower(Planner& planner, const op::Combine& combine, const Operation& operation) {
  auto& facts = planner.memo<CombineFacts>(combine);
  bool is_exchanged = false;
  TensorId a = operation.inputs[0];
  TensorId b = operation.inputs[1];
  const auto dims_of = [&](TensorId id) { return planner.tensor(id).view.dims; };
  const auto exchange = [&] {
    std::swap(a, b);
    is_exchanged = !is_exchanged;
  };
  const Dims dims = broadcast_dims(dims_of(a), dims_of(b));
  if (std::ranges::count(dims, 0) > 0) {
    planner.place_result(operation.outputs[0], combine.dst_type, dims, Layout::channels_last);
    return;
  }
  if (is_scalar_in_rows(dims_of(a), dims_of(b))) exchange();
  // The kernel broadcasts only `b`.
  if (!is_full(planner, a, dims) && is_full(planner, b, dims) && facts.is_commutative(planner.tensor(a).type()))
    exchange();
  const op::Combine ordered = is_exchanged ? exchanged(combine) : combine;

  const CombineViews views = place_operands(planner, a, b, dims, operation.outputs[0], combine.dst_type);
  if (!facts.needs_unsigned(is_exchanged)) {
    add_combine(planner, ordered, views, 0);
    return;
  }
  CombineViews as_u8 = views;
  as_u8.a = as_u8.dst = planner.allocate(DataType::u8, views.a.dims, views.layout);
  as_u8.b = planner.allocate(DataType::u8, views.b.dims, views.layout);
  change_sign(planner, views.a, as_u8.a);
  change_sign(planner, views.b, as_u8.b);
  add_combine(planner, ordered, as_u8, 128);
  change_sign(planner, as_u8.dst, views.dst);
}

}  // namespace qkiln::ort
