#include <algorithm>
#include <span>

#include "plan/lower.h"

namespace qkiln::ort {
namespace {

/// The kernel keeps the batch, and the channels that `layout` has innermost.
void add_resize(Planner& planner, const op::Resize& resize, const View& src, const View& dst, Layout layout) {
  if (dst.is_empty()) return;
  const std::size_t channel_axis = layout == Layout::row_major ? src.dims.size() - 1 : 1;
  ResizeDesc desc{.mode = resize.mode,
                  .coordinates = resize.coordinates,
                  .type = src.type,
                  .batch = src.dims[0],
                  .channels = src.dims[channel_axis],
                  .src_pixel_stride = src.pixels(layout)->stride,
                  .dst_pixel_stride = dst.pixels(layout)->stride};
  for (std::size_t axis = 1; axis < src.dims.size(); ++axis) {
    if (axis == channel_axis) continue;
    desc.input.push_back(src.dims[axis]);
    desc.output.push_back(dst.dims[axis]);
    // ONNX Runtime copies a tensor that keeps its shape, whatever the scales.
    if (!resize.scales.empty() && dst.dims != src.dims) desc.scales.push_back(resize.scales[axis]);
  }
  planner.add_kernel(src, dst, Resize(desc, planner.engine()), ResizeValues{.src = resize.src, .dst = resize.dst});
}

/// Computed sizes may turn out to change any axes. Those are then the spatial ones of row-major images, three at a
/// time.
View resize_any_axes(Planner& planner, const op::Resize& resize, View src, const Dims& dims) {
  constexpr std::size_t most_axes = 3;
  expect_shape(resize.mode != ResizeMode::linear || dims.size() <= most_axes, src.dims,
               "a linear Resize cannot change its batch and channels");
  for (std::size_t first = 0; first < dims.size(); first += most_axes) {
    const std::size_t count = std::min(most_axes, dims.size() - first);
    const auto as_images = [&](const View& view) {
      const std::span all(view.dims);
      Dims images{product_of(all.first(first))};
      std::ranges::copy(all.subspan(first, count), std::back_inserter(images));
      images.push_back(product_of(all.subspan(first + count)));
      return view.reshaped(images).value();
    };
    Dims next = src.dims;
    std::copy_n(&dims[first], count, &next[first]);
    const View dst = planner.allocate(src.type, next, Layout::row_major);
    add_resize(planner, resize, as_images(src), as_images(dst), Layout::row_major);
    src = dst;
  }
  return src;
}

Dims resized_dims(const op::Resize& resize, const Dims& sizes, const Dims& dims) {
  expect_shape(dims.size() > 2 && dims.size() == std::max(resize.scales.size(), sizes.size()), dims,
               "a Resize is for another number of axes");
  Dims result = dims;
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (sizes.empty()) {
      if (resize.scales[axis] != 1)
        result[axis] = static_cast<std::int64_t>(static_cast<float>(dims[axis]) * resize.scales[axis]);
    } else if (sizes[axis] != -1) {
      expect_shape(sizes[axis] >= 0, sizes, "no Resize can give that");
      result[axis] = sizes[axis];
    }
  }
  return result;
}

}  // namespace

void lower(Planner& planner, const op::Resize& resize, const Operation& operation) {
  const Dims from = planner.tensor(operation.inputs[0]).view.dims;
  const Dims dims = resized_dims(resize, planner.sizes(operation.inputs[1]), from);
  const auto keeps = [&](std::size_t axis) {
    return resize.scales.empty() ? dims[axis] == from[axis] : resize.scales[axis] == 1;
  };
  if (!keeps(0) || (!keeps(1) && !keeps(dims.size() - 1))) {
    const View src = planner.copy_of(planner.tensor(operation.inputs[0]), Layout::row_major);
    planner.define(operation.outputs[0], {resize_any_axes(planner, resize, src, dims)});
    return;
  }
  const Layout layout = keeps(1) ? Layout::channels_last : Layout::row_major;
  const View src = planner.in_pixels(operation.inputs[0], layout);
  add_resize(planner, resize, src, planner.place_result(operation.outputs[0], src.type, dims, layout), layout);
}

}  // namespace qkiln::ort
