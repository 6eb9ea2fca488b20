#include <algorithm>
#include <utility>

#include "graph/combine.h"
#include "plan/broadcasting.h"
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
