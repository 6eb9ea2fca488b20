#include <algorithm>

#include "plan/lower.h"

namespace qkiln::ort {
namespace {

/// Outputs along one axis that are copies of evenly spaced inputs.
struct Stretch {
  std::int64_t size = 0;
  std::int64_t input = 0;
  std::int64_t step = 1;
};

/// The longest stretch that starts at a position, which counts from the first input and may lie in the padding.
Stretch stretch_at(op::Pad::Mode mode, std::int64_t position, std::int64_t inputs) {
  constexpr std::int64_t endless = INT64_MAX;
  if (position == 0) return {.size = inputs};
  if (mode == op::Pad::Mode::edge || inputs == 1) {
    return position < 0 ? Stretch{.size = -position, .step = 0}
                        : Stretch{.size = endless, .input = inputs - 1, .step = 0};
  }
  const std::int64_t period = mode == op::Pad::Mode::wrap ? inputs : 2 * (inputs - 1);
  const std::int64_t phase = (position % period + period) % period;
  if (mode == op::Pad::Mode::wrap) return {.size = inputs - phase, .input = phase};
  if (phase < inputs - 1) return {.size = inputs - 1 - phase, .input = phase};
  return {.size = period - phase, .input = period - phase, .step = -1};
}

std::int64_t at_least_0(std::int64_t number) { return std::max<std::int64_t>(number, 0); }

/// Copies each stretch of `axis`, and within it those of the later axes.
void copy_stretches(Planner& planner, op::Pad::Mode mode, const Dims& begins, const Tensor& src, const View& dst,
                    std::size_t axis) {
  if (axis == dst.dims.size()) {
    planner.copy(src, dst);
    return;
  }
  const std::int64_t begin = begins[axis];
  const std::int64_t inputs = src.view.dims[axis];
  const bool inside_only = mode == op::Pad::Mode::constant;
  const std::int64_t end = inside_only ? begin + inputs : dst.dims[axis];
  for (std::int64_t output = inside_only ? begin : 0; output < end;) {
    const Stretch stretch = stretch_at(mode, output - begin, inputs);
    const std::int64_t size = std::min(stretch.size, end - output);
    copy_stretches(planner, mode, begins,
                   {.view = src.view.slice(axis, stretch.input, size, stretch.step), .pending = src.pending},
                   dst.slice(axis, output, size), axis + 1);
    output += size;
  }
}

}  // namespace

void lower(Planner& planner, const op::Pad& pad, const Operation& operation) {
  Tensor src = planner.rearrangeable(operation.inputs[0]);
  const Dims& pads = planner.sizes(operation.inputs[1]);
  const std::size_t rank = src.view.dims.size();
  expect_shape(pads.size() == 2 * rank, src.view.dims, "the pads of a Pad are for another number of axes");
  constexpr std::int64_t most = 1 << 30;
  Dims dims = src.view.dims;
  Dims begins(rank);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const std::int64_t before = pads[axis];
    const std::int64_t after = pads[rank + axis];
    const bool are_moderate = std::min(before, after) >= -most && std::max(before, after) <= most;
    expect_shape(are_moderate && dims[axis] + before + after >= 0, src.view.dims,
                 "the pads of a Pad are huge, or cut off more than it has");
    src.view =
        src.view.slice(axis, at_least_0(-before), at_least_0(dims[axis] - at_least_0(-before) - at_least_0(-after)));
    begins[axis] = at_least_0(before);
    dims[axis] += before + after;
  }
  const View dst = planner.allocate(src.type(), dims, src.view.nearest_layout());
  planner.define(operation.outputs[0], {dst});
  if (dst.is_empty()) return;

  if (pad.mode == op::Pad::Mode::constant) {
    planner.fill(dst, std::nullopt, pad.value);
  } else {
    expect_shape(!src.view.is_empty(), src.view.dims, "it has no elements for a Pad to repeat");
  }
  copy_stretches(planner, pad.mode, begins, src, dst, 0);
}

}  // namespace qkiln::ort
