#include <algorithm>
#include <numeric>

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
    lower(planner, op::Mean{.src = average.src, .dst = average.dst}, operation);
    return;
  }
  const PoolingKind kind =
      average.counts_padding ? PoolingKind::rescaled_average_with_padding : PoolingKind::rescaled_average;
  add_pooling(planner, kind, average.window, {.src = average.src, .dst = average.dst}, operation);
}

/// The axes are brought into the order of a global average: the batch, those that are averaged, and the rest.
void lower(Planner& planner, const op::Mean& mean, const Operation& operation) {
  const View whole = planner.converted(operation.inputs[0]);
  expect_shape(mean.axes || whole.dims.size() > 2, whole.dims, "it has no spatial axis to average over");
  enum Role : std::uint8_t { batch, pixels, channels };
  std::vector<Role> roles(whole.dims.size(), mean.axes ? channels : pixels);
  if (!mean.axes) roles[1] = channels;
  if (!roles.empty()) roles[0] = batch;
  for (const std::int64_t axis : mean.axes.value_or(Dims{})) roles[resolve_axis(axis, whole.dims)] = pixels;

  Dims order(roles.size());
  Dims sizes{1, 1, 1};
  Dims result;
  for (std::size_t axis = 0; axis < roles.size(); ++axis) {
    sizes[roles[axis]] *= whole.dims[axis];
    if (roles[axis] != pixels || mean.keeps_axes) result.push_back(roles[axis] == pixels ? 1 : whole.dims[axis]);
  }
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::int64_t axis) { return std::pair(roles[axis], axis); });
  const View dst = planner.allocate(whole.type, result, Layout::row_major);
  planner.define(operation.outputs[0], {dst});
  if (dst.is_empty()) return;

  std::optional<View> src = whole.transposed(order).reshaped(sizes);
  if (!src || !src->pixels(Layout::row_major))
    src = planner.copy_of({whole.transposed(order)}, Layout::row_major).reshaped(sizes);
  const PoolingDesc desc{.kind = PoolingKind::global_average,
                         .type = whole.type,
                         .batch = sizes[batch],
                         .channels = sizes[channels],
                         .input = {sizes[pixels]},
                         .src_pixel_stride = src->pixels(Layout::row_major)->stride};
  planner.add_kernel(*src, dst, Pooling(desc, planner.engine()), PoolingValues{.src = mean.src, .dst = mean.dst});
}

}  // namespace qkiln::ort
