#include "plan/lower.h"
#include "plan/shapes.h"
#include "qkiln/pooling.h"

namespace qkiln::ort {
namespace {

void add_pooling(Planner& planner, PoolingKind kind, const op::Window& window, const PoolingValues& values,
                 const Operation& operation) {
  const View src = planner.in_pixels(operation.inputs[0], Layout::channels_last);
  const Sweep swept = sweep(window, src.dims, src.dims[resolve_axis(1, src.dims)], Shortfall::allowed);
  const View dst = planner.place_result(operation.outputs[0], src.type, swept.result, Layout::channels_last);
  if (dst.is_empty()) return;
  const PoolingDesc desc{.kind = kind,
                         .type = src.type,
                         .batch = src.dims[0],
                         .channels = src.dims[1],
                         .input = swept.input,
                         .window = window.kernel,
                         .stride = window.stride,
                         .dilation = window.dilation,
                         .padding = swept.padding,
                         .src_pixel_stride = src.pixels(Layout::channels_last)->stride,
                         .dst_pixel_stride = dst.pixels(Layout::channels_last)->stride};
  planner.add_kernel(src, dst, Pooling(desc, planner.engine()), values);
}

}  // namespace

void lower(Planner& planner, const op::MaxPool& pool, const Operation& operation) {
  add_pooling(planner, PoolingKind::max, pool.window, {}, operation);
}

void lower(Planner& planner, const op::Average& average, const Operation& operation) {
  const Dims dims = planner.tensor(operation.inputs[0]).view.dims;
  const Sweep swept = sweep(average.window, dims, 1, Shortfall::allowed);
  const Dims zeros(swept.input.size(), 0);
  // ONNX Runtime sums such a window in integers.
  if (swept.input == average.window.kernel && swept.padding == Padding{.begin = zeros, .end = zeros}) {
    lower(planner, op::Reduce{.src = average.src, .dst = average.dst}, operation);
    return;
  }
  const PoolingKind kind =
      average.counts_padding ? PoolingKind::rescaled_average_with_padding : PoolingKind::rescaled_average;
  add_pooling(planner, kind, average.window, {.src = average.src, .dst = average.dst}, operation);
}

}  // namespace qkiln::ort
