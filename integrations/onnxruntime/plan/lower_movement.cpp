#include <algorithm>

#include "plan/lower.h"
#include "plan/shapes.h"

namespace qkiln::ort {
namespace {

/// Defines `id` as a view of `src` with these dims, or else as a copy, which is channels last if it can be.
void define_reshaped(Planner& planner, TensorId id, const Tensor& src, const Dims& dims) {
  if (const std::optional<View> view = src.view.reshaped(dims)) {
    planner.define(id, {.view = *view, .pending = src.pending});
    return;
  }
  const bool can_be_channels_last =
      View::dense(0, src.type(), dims, Layout::channels_last).reshaped(src.view.dims).has_value();
  const View dst = planner.allocate(src.type(), dims, can_be_channels_last ? Layout::channels_last : Layout::row_major);
  planner.copy(src, *dst.reshaped(src.view.dims));
  planner.define(id, {dst});
}

/// Parts that all lie in neither layout, such as images that are stacked on a new axis, keep the order of the first.
View place_concatenation(Planner& planner, const op::Concat& concat, const Operation& operation, const Dims& dims,
                         Layout layout) {
  const Tensor& first = planner.tensor(operation.inputs[0]);
  const auto has_own_order = [&](TensorId id) {
    const View& part = planner.tensor(id).view;
    return !part.repeats_elements() && !part.has_order_of(Layout::row_major) &&
           !part.has_order_of(Layout::channels_last);
  };
  if (std::ranges::all_of(operation.inputs, has_own_order))
    return planner.allocate(first.type(), dims, first.view.memory_order());

  // A model's declared shapes can be wrong. Results placed by them are then copied like any other.
  const auto channels = [&](TensorId id) { return planner.tensor(id).view.dims[1]; };
  if (resolve_axis(concat.axis, dims) == 1 && std::ranges::equal(operation.inputs, concat.channels, {}, channels))
    return planner.room_for(operation.outputs[0], first.type(), dims, layout);
  planner.give_up_room(operation.outputs[0]);
  return planner.allocate(first.type(), dims, layout);
}

}  // namespace

std::vector<Cut> cuts_of(const Planner& planner, const Operation& slice, Dims dims) {
  const Dims& starts = planner.sizes(slice.inputs[op::Slice::starts]);
  const Dims& ends = planner.sizes(slice.inputs[op::Slice::ends]);
  const Dims& axes = planner.sizes(slice.inputs[op::Slice::axes]);
  const Dims& steps = planner.sizes(slice.inputs[op::Slice::steps]);
  const auto fits = [&](const Dims& list) { return list.empty() || list.size() == starts.size(); };
  expect_shape(ends.size() == starts.size() && fits(axes) && fits(steps) && std::ranges::count(steps, 0) == 0, dims,
               "the lists of a Slice differ in length, or a step is 0");
  std::vector<Cut> cuts;
  for (std::int64_t i = 0; i < std::ssize(starts); ++i) {
    const std::size_t axis = resolve_axis(axes.empty() ? i : axes[i], dims);
    cuts.push_back(cut(dims[axis], starts[i], ends[i], steps.empty() ? 1 : steps[i]));
    cuts.back().axis = axis;
    dims[axis] = cuts.back().count;
  }
  return cuts;
}

void lower(Planner& planner, const op::Slice& /*slice*/, const Operation& operation) {
  Tensor src = planner.rearrangeable(operation.inputs[0]);
  for (const Cut& each : cuts_of(planner, operation, src.view.dims))
    src.view = src.view.slice(each.axis, each.first, each.count, each.step);
  planner.define(operation.outputs[0], src);
}

void lower(Planner& planner, const op::Pick& pick, const Operation& operation) {
  Tensor src = planner.rearrangeable(operation.inputs[0]);
  const std::size_t axis = resolve_axis(pick.axis, src.view.dims);
  src.view = src.view.at(axis, resolve_index(pick.index, src.view.dims, axis));
  planner.define(operation.outputs[0], src);
}

/// A conversion does not wait here, since there would be more elements to convert.
void lower(Planner& planner, const op::Expand& /*expand*/, const Operation& operation) {
  const Dims& shape = planner.sizes(operation.inputs[1]);
  expect_shape(std::ranges::all_of(shape, [](std::int64_t size) { return size >= 0; }), shape,
               "no Expand can give that");
  const View src = planner.converted(operation.inputs[0]);
  planner.define(operation.outputs[0], {src.broadcast(broadcast_dims(src.dims, shape))});
}

/// Splitting axes and reordering them are views, so joining them again is the one copy.
void lower(Planner& planner, const op::MoveBlocks& move, const Operation& operation) {
  using Rule = op::MoveBlocks::Rule;
  Tensor src = planner.rearrangeable(operation.inputs[0]);
  const Dims dims = src.view.dims;
  const std::int64_t size = move.size;
  const bool to_depth = move.rule == Rule::to_depth;
  expect_shape(dims.size() == 4 && (to_depth ? dims[2] % size + dims[3] % size : dims[1] % (size * size)) == 0, dims,
               "it is not an image that divides into such blocks");
  const Dims result = to_depth ? Dims{dims[0], dims[1] * size * size, dims[2] / size, dims[3] / size}
                               : Dims{dims[0], dims[1] / (size * size), dims[2] * size, dims[3] * size};
  const auto rearrange = [&](const Dims& parts, const Dims& order) {
    src.view = src.view.reshaped(parts).value().transposed(order);
  };
  if (to_depth) {
    rearrange({dims[0], dims[1], result[2], size, result[3], size}, {0, 3, 5, 1, 2, 4});
  } else if (move.rule == Rule::to_space_depth_first) {
    rearrange({dims[0], size, size, result[1], dims[2], dims[3]}, {0, 3, 4, 1, 5, 2});
  } else {
    rearrange({dims[0], result[1], size, size, dims[2], dims[3]}, {0, 1, 4, 2, 5, 3});
  }
  define_reshaped(planner, operation.outputs[0], src, result);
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

  const View whole = place_concatenation(planner, concat, operation, dims, layout);
  std::int64_t begin = 0;
  for (const TensorId id : operation.inputs) {
    const Tensor& part = planner.tensor(id);
    const View place = whole.slice(axis, begin, part.view.dims[axis]);
    if (part.pending || part.view != place) planner.copy(part, place);
    begin += part.view.dims[axis];
  }
  planner.define(operation.outputs[0], {whole});
}

void lower(Planner& planner, const op::Split& split, const Operation& operation) {
  const Tensor src = planner.rearrangeable(operation.inputs[0]);
  const std::size_t axis = resolve_axis(split.axis, src.view.dims);
  const Dims sizes = split_sizes(split, planner.sizes(operation.inputs[1]), src.view.dims, operation.outputs.size());
  std::int64_t begin = 0;
  for (std::size_t i = 0; i < sizes.size(); begin += sizes[i++]) {
    planner.define(operation.outputs[i], {.view = src.view.slice(axis, begin, sizes[i]), .pending = src.pending});
  }
}

void lower(Planner& planner, const op::Transpose& transpose, const Operation& operation) {
  const Tensor src = planner.rearrangeable(operation.inputs[0]);
  const Dims order = transposed_order(transpose, src.view.dims);
  planner.define(operation.outputs[0], {.view = src.view.transposed(order), .pending = src.pending});
}

/// In a channel shuffle the first Reshape and the Transpose are views, and the second Reshape is the one copy.
void lower(Planner& planner, const op::Reshape& reshape, const Operation& operation) {
  const Tensor src = planner.rearrangeable(operation.inputs[0]);
  define_reshaped(planner, operation.outputs[0], src,
                  reshaped_dims(reshape, planner.sizes(operation.inputs[1]), src.view.dims));
}

}  // namespace qkiln::ort
