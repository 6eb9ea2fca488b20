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

struct SecondOperand {
  View view;
  OperandShape shape = OperandShape::tensor;
  std::int64_t pixel_stride = 0;
};

View whole_operand(Planner& planner, TensorId id, const Dims& dims, Layout layout) {
  if (planner.tensor(id).view.dims == dims) return planner.in_pixels(id, layout);
  const View view = planner.converted(id).broadcast(dims);
  return view.pixels(layout) ? view : planner.copy_of({view}, layout);
}

/// The kernel repeats values that are the same for each pixel of an image. Any other broadcast is copied out.
SecondOperand second_operand(Planner& planner, TensorId id, const Dims& dims, Layout layout) {
  if (!is_full(planner, id, dims) && !dims.empty()) {
    View view = planner.converted(id).broadcast(dims);
    const std::size_t channel_axis = layout == Layout::channels_last && dims.size() > 2 ? 1 : dims.size() - 1;
    const auto repeats = [&](std::size_t axis) { return view.strides[axis] == 0 || dims[axis] == 1; };
    bool is_same_in_image = true;
    for (std::size_t axis = 1; axis < dims.size(); ++axis)
      is_same_in_image = is_same_in_image && (axis == channel_axis || repeats(axis));
    const bool is_same_in_batch = is_same_in_image && (channel_axis == 0 || repeats(0));
    if (is_same_in_batch && repeats(channel_axis)) return {view, OperandShape::scalar};
    if (is_same_in_image) {
      for (std::size_t axis = is_same_in_batch ? 0 : 1; axis < dims.size(); ++axis) {
        if (axis != channel_axis) view = view.slice(axis, 0, 1);
      }
      if (!view.pixels(layout)) view = planner.copy_of({view}, layout);
      return is_same_in_batch ? SecondOperand{view, OperandShape::per_channel}
                              : SecondOperand{view, OperandShape::per_image_and_channel, view.pixels(layout)->stride};
    }
  }
  const View view = whole_operand(planner, id, dims, layout);
  return {view, OperandShape::tensor, view.pixels(layout)->stride};
}

/// Copies s8 to u8 or back, shifted by 128.
void change_sign(Planner& planner, const View& src, const View& dst) {
  const std::int32_t zero_point = src.type == DataType::s8 ? -128 : 128;
  planner.add_reorder(src, dst, {.src_zero_points = Axes::per_tensor()}, {.src_zero_points = {&zero_point, 1}});
}

void add_combine(Planner& planner, const op::Combine& combine, const View& a, const SecondOperand& b, const View& dst,
                 Layout layout, std::int32_t shift) {
  const Pixels pixels = *dst.pixels(layout);
  const std::int64_t batch = b.shape == OperandShape::per_image_and_channel ? dst.dims[0] : 1;
  const Elementwise kernel({.kind = combine.kind,
                            .src_type = a.type,
                            .dst_type = dst.type,
                            .batch = batch,
                            .pixels = pixels.count / batch,
                            .channels = pixels.channels,
                            .b_shape = b.shape,
                            .a_pixel_stride = a.pixels(layout)->stride,
                            .b_pixel_stride = b.pixel_stride,
                            .dst_pixel_stride = pixels.stride},
                           planner.engine());
  const op::Clamp clamp = combine.clamp.value_or(op::Clamp::none(combine.dst_type));
  const float low = clamp.low[0] + static_cast<float>(shift);
  const float high = clamp.high[0] + static_cast<float>(shift);
  planner.add_step({a, b.view, dst}, make_step(kernel, [values = values_of(combine, shift), low, high](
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
  if (is_scalar_in_rows(dims_of(a), dims_of(b))) exchange();
  // The kernel broadcasts only `b`.
  if (!is_full(planner, a, dims) && is_full(planner, b, dims) && facts.is_commutative(planner.tensor(a).type()))
    exchange();
  const op::Combine ordered = is_exchanged ? exchanged(combine) : combine;

  const Layout layout = choose_layout(planner, a, b, dims);
  const View first = whole_operand(planner, a, dims, layout);
  const View dst = planner.place_result(operation.outputs[0], combine.dst_type, dims, layout);
  if (dst.is_empty()) return;
  SecondOperand second = second_operand(planner, b, dims, layout);
  if (!facts.needs_unsigned(is_exchanged)) {
    add_combine(planner, ordered, first, second, dst, layout, 0);
    return;
  }
  const View total = planner.allocate(DataType::u8, dims, layout);
  const View operand = planner.allocate(DataType::u8, second.view.dims, layout);
  change_sign(planner, first, total);
  change_sign(planner, std::exchange(second.view, operand), operand);
  if (second.pixel_stride != 0) second.pixel_stride = operand.pixels(layout)->stride;
  add_combine(planner, ordered, total, second, total, layout, 128);
  change_sign(planner, total, dst);
}

}  // namespace qkiln::ort
