#include "plan/shapes.h"

#include <algorithm>
#include <numeric>

#include "plan/view.h"

namespace qkiln::ort {
namespace {

Dims apply_shape(Dims shape, const Dims& dims, bool zero_copies) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 0 || !zero_copies) continue;
    expect_shape(axis < dims.size(), dims, "a Reshape copies an axis that it does not have");
    shape[axis] = dims[axis];
  }
  const auto inferred = std::ranges::find(shape, -1);
  std::int64_t known = 1;
  for (auto size = shape.begin(); size != shape.end(); ++size) {
    expect_shape(size == inferred || (*size >= 0 && !__builtin_mul_overflow(known, *size, &known)), shape,
                 "no Reshape can give that");
  }
  if (inferred != shape.end()) {
    expect_shape(known > 0, dims, "the size that a Reshape leaves open could be any");
    *inferred = product_of(dims) / known;
  }
  expect_shape(product_of(shape) == product_of(dims), dims, "a Reshape asks for another number of elements");
  return shape;
}

Dims flatten(std::int64_t axis, const Dims& dims) {
  const std::size_t outer = axis == std::ssize(dims) ? dims.size() : resolve_axis(axis, dims);
  return {product_of(std::span(dims).first(outer)), product_of(std::span(dims).subspan(outer))};
}

Dims squeeze(const Dims& axes, const Dims& dims) {
  constexpr std::int64_t dropped = -1;
  Dims result = dims;
  for (const std::int64_t axis : axes) {
    expect_shape(dims[resolve_axis(axis, dims)] == 1, dims, "a Squeeze drops an axis whose size is not 1");
    result[resolve_axis(axis, dims)] = dropped;
  }
  std::erase(result, axes.empty() ? 1 : dropped);
  return result;
}

Dims unsqueeze(const Dims& axes, const Dims& dims) {
  Dims result(dims.size() + axes.size(), 0);
  for (const std::int64_t axis : axes) result[resolve_axis(axis, result)] = 1;
  expect_shape(std::ranges::count(result, 0) == std::ssize(dims), dims, "an Unsqueeze adds an axis twice");
  auto next = dims.begin();
  for (std::int64_t& size : result) {
    if (size == 0) size = *next++;
  }
  return result;
}

}  // namespace

Sweep sweep(const op::Window& window, const Dims& dims, std::int64_t result_channels, Shortfall shortfall) {
  expect_shape(dims.size() == window.kernel.size() + 2, dims, "it does not have the spatial axes of the kernel");
  Sweep sweep{.input = {dims.begin() + 2, dims.end()}, .padding = window.padding, .result = {dims[0], result_channels}};
  if (window.same)
    sweep.padding = same_padding(sweep.input, window.kernel, window.stride, window.dilation, *window.same);
  for (std::size_t axis = 0; axis < sweep.input.size(); ++axis) {
    const std::int64_t stride = window.stride[axis];
    const std::int64_t image_end = sweep.padding.begin[axis] + sweep.input[axis];
    const std::int64_t span = ((window.kernel[axis] - 1) * window.dilation[axis]) + 1;
    const std::int64_t slack = image_end + sweep.padding.end[axis] - span;
    // ONNX Runtime divides towards zero, which gives an image that is a little too small one window.
    const bool rounds_up = window.round_up || slack < 0;
    // Rounding up adds a window only if that starts inside the image.
    const std::int64_t overhang = rounds_up ? (stride - (slack % stride)) % stride : 0;
    const std::int64_t added = slack + overhang < image_end ? overhang : 0;
    const std::int64_t count = ((slack + added) / stride) + 1;
    expect_shape(count >= 0 && (slack >= 0 || shortfall == Shortfall::allowed), dims, "it is smaller than the kernel");
    sweep.padding.end[axis] += added;
    sweep.result.push_back(count);
  }
  return sweep;
}

SpreadSweep sweep(const op::Window& window, const op::Spread& spread, const Dims& dims, std::int64_t result_channels) {
  expect_shape(dims.size() == window.kernel.size() + 2, dims, "it does not have the spatial axes of the kernel");
  SpreadSweep sweep{
      {.input = {dims.begin() + 2, dims.end()}, .padding = window.padding, .result = {dims[0], result_channels}},
      spread.output_padding};
  for (std::size_t axis = 0; axis < sweep.input.size(); ++axis) {
    const std::int64_t input = sweep.input[axis];
    expect_shape(input > 0 && input <= 1 << 30, dims, "a ConvTranspose cannot take an image of that size");
    std::int64_t& added = sweep.output_padding[axis];
    const std::int64_t whole =
        (input - 1) * window.stride[axis] + (window.kernel[axis] - 1) * window.dilation[axis] + 1;
    std::int64_t& begin = sweep.padding.begin[axis];
    std::int64_t& end = sweep.padding.end[axis];
    if (window.same || !spread.output.empty()) {
      const std::int64_t excess =
          whole + added - (spread.output.empty() ? input * window.stride[axis] : spread.output[axis]);
      const std::int64_t cut = std::max<std::int64_t>(excess, 0);
      begin = window.same == OddPixel::end ? cut / 2 : cut - cut / 2;
      end = cut - begin;
      // A size that is asked for is reached by adding outputs, but SAME adds none.
      if (!spread.output.empty()) added += cut - excess;
    }
    expect_shape(whole + added > begin + end, dims, "the pads of a ConvTranspose leave nothing of it");
    sweep.result.push_back(whole + added - begin - end);
  }
  return sweep;
}

Dims reshaped_dims(const op::Reshape& reshape, const Dims& argument, const Dims& dims) {
  using Rule = op::Reshape::Rule;
  switch (reshape.rule) {
    case Rule::flatten:
      return flatten(argument[0], dims);
    case Rule::squeeze:
      return squeeze(argument, dims);
    case Rule::unsqueeze:
      return unsqueeze(argument, dims);
    default:
      return apply_shape(argument, dims, reshape.rule == Rule::reshape);
  }
}

Dims transposed_order(const op::Transpose& transpose, const Dims& dims) {
  using Rule = op::Transpose::Rule;
  if (transpose.rule == Rule::given) return transpose.order;
  Dims order = order_of(Layout::row_major, dims.size());
  if (transpose.rule == Rule::reverse) return {order.rbegin(), order.rend()};
  expect_shape(dims.size() > 2, dims, "it is not a batch of images");
  std::rotate(order.begin() + 1, transpose.rule == Rule::channels_to_front ? order.end() - 1 : order.begin() + 2,
              order.end());
  return order;
}

Dims split_sizes(const op::Split& split, Dims sizes, const Dims& dims, std::size_t parts) {
  const std::int64_t total = dims[resolve_axis(split.axis, dims)];
  if (sizes.empty()) {
    const auto count = static_cast<std::int64_t>(parts);
    sizes.assign(parts, (total + count - 1) / count);
    sizes.back() = total - (sizes.back() * (count - 1));
  }
  expect_shape(sizes.size() == parts && std::ranges::min(sizes) >= 0 && std::ranges::max(sizes) <= total &&
                   std::reduce(sizes.begin(), sizes.end()) == total,
               dims, "the parts of a Split do not add up to it");
  return sizes;
}

Dims broadcast_dims(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  const std::span aligned = std::span(result).last(shorter.size());
  for (std::size_t axis = 0; axis < shorter.size(); ++axis) {
    if (shorter[axis] == 1) continue;
    expect_shape(aligned[axis] == 1 || aligned[axis] == shorter[axis], shorter,
                 "it does not broadcast to the other operand");
    aligned[axis] = shorter[axis];
  }
  return result;
}

Cut cut(std::int64_t size, std::int64_t start, std::int64_t end, std::int64_t step) {
  if (size == 0) return {};
  step = std::clamp(step, -size, size);
  const auto from_start = [&](std::int64_t index) { return index < 0 ? index + size : index; };
  const std::int64_t highest = step > 0 ? size : size - 1;
  start = std::clamp<std::int64_t>(from_start(start), 0, highest);
  // ONNX Runtime reads the largest integer as "to the end", in either direction.
  const bool is_open = step < 0 && (end == INT32_MAX || end == INT64_MAX);
  end = is_open ? -1 : std::clamp<std::int64_t>(from_start(end), step > 0 ? 0 : -1, highest);
  const std::int64_t count = (end - start + step + (step > 0 ? -1 : 1)) / step;
  return count > 0 ? Cut{.first = start, .count = count, .step = step} : Cut{};
}

std::int64_t resolve_index(std::int64_t index, const Dims& dims, std::size_t axis) {
  const std::int64_t size = dims[axis];
  if (index < -size || index >= size)
    expect_shape(false, dims, "it has no index " + std::to_string(index) + " on axis " + std::to_string(axis));
  return index < 0 ? index + size : index;
}

}  // namespace qkiln::ort
