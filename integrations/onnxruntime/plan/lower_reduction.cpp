#include <functional>
#include <set>

#include "plan/lower.h"
#include "qkiln/pooling.h"

namespace qkiln::ort {
namespace {

using AxesBackwards = std::set<std::size_t, std::greater<>>;

/// What all stages of a reduction do to a shape.
struct Reduced {
  Dims one_pixel;          ///< The source's dims, with 1 for each axis that is reduced.
  Dims dims;               ///< The result's.
  std::int64_t terms = 1;  ///< How many times the mean the result is.
};

/// The last comes first, so that erasing one moves no other.
AxesBackwards axes_of(const op::Reduce::Stage& stage, const Dims& dims) {
  expect_shape(stage.axes || dims.size() > 2, dims, "it has no spatial axis to pool");
  AxesBackwards axes;
  for (const std::int64_t axis : stage.axes.value_or(Dims{})) axes.insert(resolve_axis(axis, dims));
  for (std::size_t axis = 2; !stage.axes && axis < dims.size(); ++axis) axes.insert(axis);
  return axes;
}

Reduced reduce_dims(const op::Reduce& reduce, const Dims& dims) {
  Reduced reduced{.one_pixel = dims, .dims = dims};
  Dims source_axes = order_of(Layout::row_major, dims.size());
  for (const op::Reduce::Stage& stage : reduce.stages) {
    for (const std::size_t axis : axes_of(stage, reduced.dims)) {
      if (stage.rule == op::Reduce::Rule::sum) reduced.terms *= reduced.dims[axis];
      reduced.dims[axis] = reduced.one_pixel[source_axes[axis]] = 1;
      if (stage.keeps_axes) continue;
      for (Dims* list : {&reduced.dims, &source_axes}) list->erase(list->begin() + static_cast<std::ptrdiff_t>(axis));
    }
  }
  return reduced;
}

}  // namespace

/// Each is a pooling of whole images, whose pixels are the axes that are reduced.
void lower(Planner& planner, const op::Reduce& reduce, const Operation& operation) {
  const View whole = planner.converted(operation.inputs[0]);
  const Reduced reduced = reduce_dims(reduce, whole.dims);
  AxisGroups groups(whole, reduced.one_pixel);
  // A single channel would leave the other lanes idle, which costs more than a transpose.
  if (groups.sizes(whole.dims).back() == 1) groups.shrink_batch();
  const View result = planner.allocate(whole.type, reduced.one_pixel, groups.order());
  planner.define(operation.outputs[0], {result.reshaped(reduced.dims).value()});
  if (result.is_empty()) return;
  const bool is_max = reduce.stages[0].rule == op::Reduce::Rule::max;
  // ONNX reduces nothing to these, but pools no empty image.
  if (whole.is_empty() && reduce.stages[0].axes) {
    planner.fill(result, std::nullopt,
                 is_max ? static_cast<std::int32_t>(lowest_of(whole.type)) : reduce.dst.zero_point);
    return;
  }
  expect_shape(!whole.is_empty(), whole.dims, "it has no pixels to pool");

  const View src = planner.merged(whole, groups);
  const PoolingDesc desc{.kind = is_max ? PoolingKind::max : PoolingKind::global_average,
                         .type = whole.type,
                         .batch = src.dims[0],
                         .channels = src.dims[2],
                         .input = {src.dims[1]},
                         .window = is_max ? Dims{src.dims[1]} : Dims{},
                         .src_pixel_stride = src.pixels(Layout::row_major)->stride};
  PoolingValues values{.src = reduce.src, .dst = reduce.dst};
  values.src.scale *= static_cast<float>(reduced.terms);
  planner.add_kernel(src, result, Pooling(desc, planner.engine()), values);
}

}  // namespace qkiln::ort
