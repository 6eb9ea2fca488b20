#include <algorithm>
#include <utility>

#include "plan/lower.h"
#include "plan/shapes.h"

namespace qkiln::ort {
namespace {

/// The values refer to the operation, which outlives the plan.
void add_unary(Planner& planner, ElementwiseKind kind, const PixelViews& views, const ElementwiseValues& values) {
  if (views.dst.is_empty()) return;
  const Elementwise kernel({.kind = kind,
                            .src_type = views.src.type,
                            .dst_type = views.dst.type,
                            .pixels = views.pixels.count,
                            .channels = views.pixels.channels,
                            .a_pixel_stride = views.pixels.stride,
                            .dst_pixel_stride = views.dst_stride},
                           planner.engine());
  planner.add_step(
      {views.src, views.dst}, make_step(kernel, [values](const Elementwise& own, const StepContext& context) {
        own.run({.a = context.operands[0].buffer, .dst = context.operands[1].buffer}, values, context.executor);
      }));
}

/// An input of one channel is repeated for each of a constant's, as ONNX broadcasts it.
PixelViews with_channels(Planner& planner, const Operation& operation, DataType dst_type, std::int64_t axis,
                         std::size_t channels) {
  Dims dims = planner.tensor(operation.inputs[0]).view.dims;
  std::int64_t& size = dims[resolve_axis(axis, dims)];
  if (channels == 1 || std::cmp_equal(size, channels)) return planner.in_and_out(operation, dst_type, axis);
  size = static_cast<std::int64_t>(channels);
  const TensorId repeated = operation.outputs[0];
  planner.define(repeated, {planner.converted(operation.inputs[0]).broadcast(dims)});
  return planner.in_and_out({.inputs = {repeated}, .outputs = operation.outputs}, dst_type, axis);
}

}  // namespace

void lower(Planner& planner, const op::Table& table, const Operation& operation) {
  const Layout layout = planner.tensor(operation.inputs[0]).view.nearest_layout();
  add_unary(planner, ElementwiseKind::table, planner.in_and_out(operation, table.dst_type, layout),
            {.table = table.entries});
}

void lower(Planner& planner, const op::Clamp& clamp, const Operation& operation) {
  const Tensor src = planner.tensor(operation.inputs[0]);
  const PixelViews views = clamp.is_per_channel()
                               ? with_channels(planner, operation, src.type(), 1, clamp.low.size())
                               : planner.in_and_out(operation, src.type(), src.view.nearest_layout());
  add_unary(planner, ElementwiseKind::scale_shift, views, {.clip_min = clamp.low, .clip_max = clamp.high});
}

void lower(Planner& planner, const op::ScaleShift& scale_shift, const Operation& operation) {
  ElementwiseValues values{.a = {.zero_point = scale_shift.src_zero_point},
                           .dst = {.zero_point = scale_shift.dst_zero_point},
                           .multipliers = scale_shift.multipliers,
                           .addends = scale_shift.addends,
                           .slopes = scale_shift.slopes};
  if (scale_shift.clamp) {
    values.clip_min = scale_shift.clamp->low;
    values.clip_max = scale_shift.clamp->high;
  }
  const std::size_t channels = std::max({values.multipliers.size(), values.addends.size(), values.slopes.size()});
  add_unary(planner, ElementwiseKind::scale_shift,
            with_channels(planner, operation, scale_shift.dst_type, scale_shift.axis, channels), values);
}

/// A reorder can add what its destination holds, so `b` is copied there first.
void lower(Planner& planner, const op::AddReals& sum, const Operation& operation) {
  const View a = planner.converted(operation.inputs[0]);
  const View b = planner.converted(operation.inputs[1]);
  const Dims dims = broadcast_dims(a.dims, b.dims);
  const Layout layout = a.nearest_layout();
  const View dst = planner.place_result(operation.outputs[0], sum.dst_type, dims, layout);
  if (dst.is_empty()) return;
  const auto add_reorder = [&](const View& src, const View& to, std::optional<Affine> old) {
    const bool quantizes = to.type != DataType::f32;
    ReorderOptions options{.sum = old.has_value()};
    ReorderValues values{.sum = old.value_or(Affine{})};
    if (quantizes) {
      options.dst_scales = options.dst_zero_points = Axes::per_tensor();
      values.dst_scales = {&sum.dst.scale, 1};
      values.dst_zero_points = {&sum.dst.zero_point, 1};
    }
    planner.add_reorder(src, to, options, values);
  };
  const View total = sum.b ? dst : planner.allocate(DataType::f32, dims, layout);
  planner.copy({b.broadcast(dims)}, total);
  add_reorder(a.broadcast(dims), total, sum.b.value_or(Affine{}));
  if (!sum.b) add_reorder(total, dst, std::nullopt);
}

}  // namespace qkiln::ort
