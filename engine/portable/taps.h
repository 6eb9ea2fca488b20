#pragma once

#include "kernels/window.h"

namespace qkiln::engine::portable {

/// Calls `visit(tap, input_pixel)` for each tap of an output pixel that lies inside the image. Taps and pixels are
/// numbered in row-major order, pixels over the whole batch.
template <class Visit>
void for_each_tap(const kernels::Window& window, Index output_pixel, const Visit& visit) {
  const auto& [depth, height, width] = static_cast<const std::array<kernels::WindowAxis, 3>&>(window);
  const Index image = output_pixel / window.output_pixels();
  const Index z = output_pixel / width.output / height.output % depth.output;
  const Index y = output_pixel / width.output % height.output;
  const Index x = output_pixel % width.output;
  const Range planes = depth.taps_inside(z);
  const Range rows = height.taps_inside(y);
  const Range columns = width.taps_inside(x);
  for (Index plane = planes.begin; plane < planes.end; ++plane) {
    for (Index row = rows.begin; row < rows.end; ++row) {
      const Index input_row = (image * depth.input + depth.position(z, plane)) * height.input + height.position(y, row);
      for (Index column = columns.begin; column < columns.end; ++column) {
        visit((plane * height.kernel + row) * width.kernel + column,
              input_row * width.input + width.position(x, column));
      }
    }
  }
}

/// Likewise for a transposed convolution, where only some taps have an input pixel that reaches this output.
template <class Visit>
void for_each_transposed_tap(const kernels::Window& window, Index output_pixel, const Visit& visit) {
  for (Index tap = 0; tap < window.taps(); ++tap) {
    Index input_pixel = output_pixel / window.output_pixels();
    Index outputs = window.output_pixels();
    Index taps = window.taps();
    const bool is_reached = std::ranges::all_of(window, [&](const kernels::WindowAxis& axis) {
      outputs /= axis.output;
      taps /= axis.kernel;
      const Index spread = output_pixel / outputs % axis.output + axis.pad - tap / taps % axis.kernel * axis.dilation;
      if (spread < 0 || spread % axis.stride != 0 || spread / axis.stride >= axis.input) return false;
      input_pixel = input_pixel * axis.input + spread / axis.stride;
      return true;
    });
    if (is_reached) visit(tap, input_pixel);
  }
}

}  // namespace qkiln::engine::portable
