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
  planner.add_step({views.src, views.dst}, make_step([kernel, values](const StepContext& context) {
                     kernel.run({.a = context.operands[0].buffer, .dst = context.operands[1].buffer}, values,
                                context.executor);
                   }));
}

}  // namespace

void lower(Planner& planner, const op::Table& table, const Operation& operation) {
  const Layout layout = planner.tensor(operation.inputs[0]).view.nearest_layout();
  add_unary(planner, ElementwiseKind::table, planner.in_and_out(operation, table.dst_type, layout),
            {.table = table.entries});
}

void lower(Planner& planner, const op::Clamp& clamp, const Operation& operation) {
  const Tensor src = planner.tensor(operation.inputs[0]);
  const Layout layout = clamp.is_per_channel() ? Layout::channels_last : src.view.nearest_layout();
  add_unary(planner, ElementwiseKind::scale_shift, planner.in_and_out(operation, src.type(), layout),
            {.clip_min = clamp.low, .clip_max = clamp.high});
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
  add_unary(planner, ElementwiseKind::scale_shift,
            planner.in_and_out(operation, scale_shift.dst_type, scale_shift.axis), values);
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
