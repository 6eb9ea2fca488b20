#include <algorithm>
#include <cstring>
#include <numeric>

#include "plan/lower.h"
#include "plan/shapes.h"

namespace qkiln::ort {
namespace {

/// The tensor, in a form whose axes may be cut and rearranged. Only a conversion per tensor can stay pending then.
Tensor rearrangeable(Planner& planner, TensorId id) {
  const std::optional<Conversion>& pending = planner.tensor(id).pending;
  if (pending && pending->axis) planner.converted(id);
  return planner.tensor(id);
}

}  // namespace

void lower(Planner& planner, const op::Convert& convert, const Operation& operation) {
  const View src = planner.converted(operation.inputs[op::Convert::src]);
  Conversion conversion{.dst_type = convert.dst_type, .rounding = convert.rounding, .axis = {}, .values = {}};
  for (std::size_t i = 0; i < conversion.values.size(); ++i) {
    const std::optional<View> values = planner.parameter(operation.inputs[op::Convert::src_scale + i]);
    if (values && product_of(values->dims) != 1) conversion.axis = resolve_axis(convert.axis, src.dims);
    conversion.values[i] = values;
  }
  planner.define(operation.outputs[0], {.view = src, .pending = conversion});
}

void lower(Planner& planner, const op::Pad& pad, const Operation& operation) {
  const Tensor src = planner.tensor(operation.inputs[0]);
  Dims dims = src.view.dims;
  expect_shape(dims.size() == pad.padding.begin.size(), dims, "the pads of a Pad are for another number of axes");
  for (std::size_t axis = 0; axis < dims.size(); ++axis) dims[axis] += pad.padding.begin[axis] + pad.padding.end[axis];
  const View dst = planner.allocate(src.type(), dims, src.view.nearest_layout());
  planner.define(operation.outputs[0], {dst});
  if (dst.is_empty()) return;

  planner.add_step({dst}, make_step([value = pad.value](const StepContext& context) {
                     std::memset(context.operands[0].buffer.data, value, context.operands[0].buffer.bytes);
                   }));
  View inside = dst;
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    inside = inside.slice(axis, pad.padding.begin[axis], src.view.dims[axis]);
  }
  planner.copy(src, inside);
}

void lower(Planner& planner, const op::Concat& concat, const Operation& operation) {
  const Tensor& first = planner.tensor(operation.inputs[0]);
  const std::size_t axis = resolve_axis(concat.axis, first.view.dims);
  Dims dims = first.view.dims;
  dims[axis] = 0;
  Layout layout = Layout::row_major;
  for (const TensorId id : operation.inputs) {
    const View& part = planner.tensor(id).view;
    expect_shape(part.dims.size() == dims.size() && part.slice(axis, 0, dims[axis]).dims == dims, part.dims,
                 "it does not fit the other inputs of a Concat");
    dims[axis] += part.dims[axis];
    if (part.nearest_layout() == Layout::channels_last) layout = Layout::channels_last;
  }

  // A model's declared shapes can be wrong. Results placed by them are then copied like any other.
  std::optional<View> whole = planner.begun_concatenation(operation.outputs[0]);
  const auto channels = [&](TensorId id) { return planner.tensor(id).view.dims[axis]; };
  if (!whole || !std::ranges::equal(operation.inputs, concat.channels, {}, channels)) {
    whole = planner.allocate(first.type(), dims, layout);
  }
  std::int64_t begin = 0;
  for (const TensorId id : operation.inputs) {
    const Tensor& part = planner.tensor(id);
    const View place = whole->slice(axis, begin, part.view.dims[axis]);
    if (part.pending || part.view != place) planner.copy(part, place);
    begin += part.view.dims[axis];
  }
  planner.define(operation.outputs[0], {*whole});
}

void lower(Planner& planner, const op::Split& split, const Operation& operation) {
  const Tensor src = rearrangeable(planner, operation.inputs[0]);
  const std::size_t axis = resolve_axis(split.axis, src.view.dims);
  const Dims sizes = split_sizes(split, src.view.dims, operation.outputs.size());
  std::int64_t begin = 0;
  for (std::size_t i = 0; i < sizes.size(); begin += sizes[i++]) {
    planner.define(operation.outputs[i], {.view = src.view.slice(axis, begin, sizes[i]), .pending = src.pending});
  }
}

void lower(Planner& planner, const op::Transpose& transpose, const Operation& operation) {
  const Tensor src = rearrangeable(planner, operation.inputs[0]);
  Dims order = transpose.order;
  if (order.empty()) {
    order.resize(src.view.dims.size());
    std::iota(order.rbegin(), order.rend(), 0);
  }
  planner.define(operation.outputs[0], {.view = src.view.transposed(order), .pending = src.pending});
}

/// In a channel shuffle the first Reshape and the Transpose are views, and the second Reshape is the one copy.
void lower(Planner& planner, const op::Reshape& reshape, const Operation& operation) {
  const Tensor src = rearrangeable(planner, operation.inputs[0]);
  const Dims dims = reshaped_dims(reshape, src.view.dims);
  if (const std::optional<View> view = src.view.reshaped(dims)) {
    planner.define(operation.outputs[0], {.view = *view, .pending = src.pending});
    return;
  }
  const bool can_be_channels_last =
      View::dense(0, src.type(), dims, Layout::channels_last).reshaped(src.view.dims).has_value();
  const View dst = planner.allocate(src.type(), dims, can_be_channels_last ? Layout::channels_last : Layout::row_major);
  planner.copy(src, *dst.reshaped(src.view.dims));
  planner.define(operation.outputs[0], {dst});
}

}  // namespace qkiln::ort
