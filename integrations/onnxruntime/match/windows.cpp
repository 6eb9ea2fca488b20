#include <algorithm>

#include "match/operators.h"

namespace qkiln::ort {

op::Window read_window(const Node& node, const Dims& kernel) {
  const std::size_t axes = kernel.size();
  require(axes >= 1 && axes <= 3, "it does not have 1 to 3 spatial axes");
  op::Window window{.kernel = kernel,
                    .stride = attribute(node, "strides", Dims(axes, 1)),
                    .dilation = attribute(node, "dilations", Dims(axes, 1)),
                    .round_up = integer(node, "ceil_mode", 0) != 0};
  const auto auto_pad = attribute<std::string>(node, "auto_pad", "NOTSET");
  const bool is_explicit = auto_pad == "NOTSET" || auto_pad.empty();
  const Dims pads = is_explicit ? attribute(node, "pads", Dims(2 * axes, 0)) : Dims(2 * axes, 0);
  require(window.stride.size() == axes && window.dilation.size() == axes && pads.size() == 2 * axes,
          "its strides, dilations or pads do not fit its kernel");
  require(all_in_range(kernel, 1) && all_in_range(window.stride, 1) && all_in_range(window.dilation, 1) &&
              all_in_range(pads, 0),
          "its kernel, strides, dilations or pads are out of range");
  for (std::size_t axis = 0; axis < axes; ++axis) {
    require(all_in_range({kernel[axis] * window.dilation[axis]}, 1), "its dilated kernel is huge");
  }
  const auto middle = pads.begin() + std::ssize(kernel);
  window.padding = {.begin = {pads.begin(), middle}, .end = {middle, pads.end()}};
  if (is_explicit) return window;

  require(!window.round_up, "it has both auto_pad and ceil_mode");
  if (auto_pad == "VALID") return window;
  require(auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER", "its auto_pad is unknown");
  for (std::size_t axis = 0; axis < axes; ++axis) {
    require(node.op == "ConvTranspose" || (window.dilation[axis] == 1 && window.stride[axis] <= kernel[axis] + 1),
            "ONNX Runtime has its own rule for SAME padding with dilation, or with strides far beyond the kernel");
  }
  window.same = auto_pad == "SAME_UPPER" ? OddPixel::end : OddPixel::begin;
  return window;
}

op::Window read_pool_window(const Node& node) {
  op::Window window = read_window(node, attribute(node, "kernel_shape", Dims{}));
  double taps = 1;
  for (std::size_t axis = 0; axis < window.kernel.size(); ++axis) {
    taps *= static_cast<double>(window.kernel[axis]);
    require(taps <= 0x1p23, "its window is huge");
    const std::int64_t pad = std::max(window.padding.begin[axis], window.padding.end[axis]);
    require(pad == 0 || (pad < window.kernel[axis] && window.dilation[axis] == 1),
            "a window may lie wholly in the padding");
  }
  return window;
}

}  // namespace qkiln::ort
