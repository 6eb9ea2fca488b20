#include <utility>

#include "plan/lower.h"

namespace qkiln::ort {
namespace {

/// The axes from `axis` on, as the channels of a pixel.
PixelViews with_later_axes(Planner& planner, const Operation& operation, DataType dst_type, std::size_t axis) {
  const View whole = planner.converted(operation.inputs[0]);
  const Dims rows{product_of(std::span(whole.dims).first(axis)), product_of(std::span(whole.dims).subspan(axis))};
  std::optional<View> src = whole.reshaped(rows);
  if (!src || !src->pixels(Layout::row_major)) src = planner.copy_of({whole}, Layout::row_major).reshaped(rows);
  const View dst = planner.allocate(dst_type, whole.dims, Layout::row_major);
  planner.define(operation.outputs[0], {dst});
  return {.src = *src, .dst = dst, .pixels = *src->pixels(Layout::row_major), .dst_stride = rows[1]};
}

}  // namespace

void lower(Planner& planner, const op::Normalize& normalize, const Operation& operation) {
  const std::size_t axis = resolve_axis(normalize.axis, planner.tensor(operation.inputs[0]).view.dims);
  const PixelViews views = normalize.takes_later_axes
                               ? with_later_axes(planner, operation, normalize.dst_type, axis)
                               : planner.in_and_out(operation, normalize.dst_type, normalize.axis);
  if (views.dst.is_empty()) return;
  const Normalization kernel({.kind = normalize.kind,
                              .src_type = views.src.type,
                              .dst_type = normalize.dst_type,
                              .pixels = views.pixels.count,
                              .channels = views.pixels.channels,
                              .src_pixel_stride = views.pixels.stride,
                              .dst_pixel_stride = views.dst_stride},
                             planner.engine());
  const auto for_each_channel = [&](const std::vector<float>& list) {
    return list.size() == 1 ? std::vector<float>(views.pixels.channels, list[0]) : list;
  };
  planner.add_step({views.src, views.dst}, make_step(kernel, [&normalize, gains = for_each_channel(normalize.gains),
                                                              biases = for_each_channel(normalize.biases)](
                                                                 const Normalization& own, const StepContext& context) {
                     own.run({.src = context.operands[0].buffer, .dst = context.operands[1].buffer},
                             {.src = normalize.src,
                              .dst = normalize.dst,
                              .epsilon = normalize.epsilon,
                              .gains = gains,
                              .biases = biases},
                             context.executor);
                   }));
}

}  // namespace qkiln::ort
