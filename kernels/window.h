#pragma once

#include <algorithm>
#include <array>
#include <ranges>

#include "base/arithmetic.h"
#include "qkiln/tiles.h"

namespace qkiln::kernels {

/// The `i` in [0, count) for which `first + i * step` lies in [0, size). The step is positive.
[[nodiscard]] inline Range inside(Index first, Index step, Index count, Index size) {
  const Index begin = first >= 0 ? 0 : std::min(count, ceil_div(-first, step));
  return {.begin = begin, .end = first >= size ? begin : std::clamp(ceil_div(size - first, step), begin, count)};
}

/// How a window slides along one spatial axis.
struct WindowAxis {
  Index kernel = 1;
  Index stride = 1;
  Index dilation = 1;
  Index input = 1;
  Index output = 1;
  Index pad = 0;  ///< Before the image; if negative, it crops. What lies after it shows only in `output`.

  /// The input position of a tap, which may lie in the padding.
  [[nodiscard]] Index position(Index output_index, Index tap) const {
    return output_index * stride + tap * dilation - pad;
  }
  [[nodiscard]] bool is_inside(Index position) const { return position >= 0 && position < input; }
  /// The input positions from the first that so many neighbouring outputs read to the last.
  [[nodiscard]] Index span_of(Index outputs) const { return (outputs - 1) * stride + (kernel - 1) * dilation + 1; }
  [[nodiscard]] Range taps_inside(Index output_index) const {
    return inside(position(output_index, 0), dilation, kernel, input);
  }
  [[nodiscard]] Range outputs_inside(Index tap) const { return inside(position(0, tap), stride, output, input); }
  /// The outputs that have all their taps inside the image.
  [[nodiscard]] Range whole_windows() const { return inside(-pad, stride, output, input - (kernel - 1) * dilation); }
};

/// Depth, height and width. Problems of lower rank have leading axes of size 1.
struct Window : std::array<WindowAxis, 3> {
  [[nodiscard]] Index product(Index WindowAxis::* field) const {
    return (*this)[0].*field * (*this)[1].*field * (*this)[2].*field;
  }
  [[nodiscard]] Index taps() const { return product(&WindowAxis::kernel); }
  [[nodiscard]] Index input_pixels() const { return product(&WindowAxis::input); }
  [[nodiscard]] Index output_pixels() const { return product(&WindowAxis::output); }
  /// Whether each output reads the input pixel of the same number, and no other.
  [[nodiscard]] bool is_pointwise() const {
    return std::ranges::all_of(*this, [](const WindowAxis& axis) {
      return axis.kernel == 1 && axis.pad == 0 && axis.input == axis.output && (axis.stride == 1 || axis.input == 1);
    });
  }
  /// Over one row.
  [[nodiscard]] static Window pointwise(Index pixels) {
    Window window{};
    window[2].input = window[2].output = pixels;
    return window;
  }
  /// Pixels from one output to the next in a dense tensor: along the batch, and then each axis.
  [[nodiscard]] std::array<Index, 4> adjacent_outputs() const {
    return {output_pixels(), (*this)[1].output * (*this)[2].output, (*this)[2].output, 1};
  }
  /// Likewise from one input to the next.
  [[nodiscard]] std::array<Index, 4> adjacent_inputs() const {
    return {input_pixels(), (*this)[1].input * (*this)[2].input, (*this)[2].input, 1};
  }
};

/// For code that runs along the last axis. While that is a single point, as when a signal is stored as a column, the
/// others move up in their order.
template <class Axes, class IsPoint>
void move_trailing_points_first(Axes& axes, IsPoint is_point) {
  auto backwards = std::views::reverse(axes);
  std::ranges::rotate(backwards, std::ranges::find_if_not(backwards, is_point));
}

}  // namespace qkiln::kernels
