#include <algorithm>
#include <utility>

#include "plan/lower.h"
#include "plan/shapes.h"
#include "qkiln/elementwise.h"
#include "qkiln/pooling.h"

namespace qkiln::ort {
namespace {

void add_pooling(Planner& planner, PoolingDesc desc, const PoolingValues& values, const Operation& operation,
                 const Dims& dst_dims) {
  const View src = planner.in_pixels(operation.inputs[0], Layout::channels_last);
  const View dst = planner.place_result(operation.outputs[0], src.type, dst_dims, Layout::channels_last);
  if (dst.is_empty()) return;
  desc.type = src.type;
  desc.batch = src.dims[0];
  desc.channels = src.dims[1];
  desc.src_pixel_stride = src.pixels(Layout::channels_last)->stride;
  desc.dst_pixel_stride = dst.pixels(Layout::channels_last)->stride;
  planner.add_step(
      {src, dst}, make_step([pooling = Pooling(desc, planner.engine()), values](const StepContext& context) {
        pooling.run({.src = context.operands[0].buffer, .dst = context.operands[1].buffer}, values, context.executor);
      }));
}

}  // namespace

void lower(Planner& planner, const op::Clamp& clamp, const Operation& operation) {
  const Layout layout =
      clamp.is_per_channel() ? Layout::channels_last : planner.tensor(operation.inputs[0]).view.nearest_layout();
  const View src = planner.in_pixels(operation.inputs[0], layout);
  const View dst = planner.place_result(operation.outputs[0], src.type, src.dims, layout);
  if (dst.is_empty()) return;

  const auto [count, channels, stride] = *src.pixels(layout);
  const Elementwise kernel({.kind = ElementwiseKind::scale_shift,
                            .src_type = src.type,
                            .dst_type = src.type,
                            .pixels = count,
                            .channels = channels,
                            .a_pixel_stride = stride,
                            .dst_pixel_stride = dst.pixels(layout)->stride},
                           planner.engine());
  planner.add_step({src, dst}, make_step([kernel, &clamp](const StepContext& context) {
                     kernel.run({.a = context.operands[0].buffer, .dst = context.operands[1].buffer},
                                {.clip_min = clamp.low, .clip_max = clamp.high}, context.executor);
                   }));
}

void lower(Planner& planner, const op::MaxPool& pool, const Operation& operation) {
  const Dims dims = planner.tensor(operation.inputs[0]).view.dims;
  const Sweep swept = sweep(pool.window, dims, dims[resolve_axis(1, dims)]);
  add_pooling(planner,
              {.kind = PoolingKind::max,
               .input = swept.input,
               .window = pool.window.kernel,
               .stride = pool.window.stride,
               .dilation = pool.window.dilation,
               .padding = swept.padding},
              {}, operation, swept.result);
}

void lower(Planner& planner, const op::GlobalAverage& average, const Operation& operation) {
  Dims dims = planner.tensor(operation.inputs[0]).view.dims;
  expect_shape(dims.size() > 2, dims, "it has no spatial axis to average over");
  const std::int64_t pixels = product_of(std::span(dims).subspan(2));
  std::fill(dims.begin() + 2, dims.end(), 1);
  add_pooling(planner, {.kind = PoolingKind::global_average, .input = {pixels}},
              {.src = average.src, .dst = average.dst}, operation, dims);
}

}  // namespace qkiln::ort
