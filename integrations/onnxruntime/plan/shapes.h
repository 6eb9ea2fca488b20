#pragma once

#include <cstddef>
#include <cstdint>

#include "graph/operations.h"
#include "qkiln/padding.h"

/// ONNX's rules for the shapes of results. Each refuses an input that does not fit.
namespace qkiln::ort {

/// A window, applied to images of one size.
struct Sweep {
  Dims input;  ///< The spatial sizes.
  Padding padding;
  Dims result;  ///< [batch, channels, spatial...].
};

/// Whether an image may be smaller than the window.
enum class Shortfall : std::uint8_t { refused, allowed };

[[nodiscard]] Sweep sweep(const op::Window& window, const Dims& dims, std::int64_t result_channels,
                          Shortfall shortfall);
[[nodiscard]] Dims reshaped_dims(const op::Reshape& reshape, const Dims& argument, const Dims& dims);
[[nodiscard]] Dims transposed_order(const op::Transpose& transpose, const Dims& dims);
[[nodiscard]] Dims split_sizes(const op::Split& split, Dims sizes, const Dims& dims, std::size_t parts);
[[nodiscard]] Dims broadcast_dims(const Dims& a, const Dims& b);

/// The evenly spaced indices that a Slice keeps of an axis.
struct Cut {
  std::int64_t first = 0;
  std::int64_t count = 0;
  std::int64_t step = 1;
  std::size_t axis = 0;
};
[[nodiscard]] Cut cut(std::int64_t size, std::int64_t start, std::int64_t end, std::int64_t step);
/// Resolves an index that may count from the end.
[[nodiscard]] std::int64_t resolve_index(std::int64_t index, const Dims& dims, std::size_t axis);

/// A sweep for a transposed convolution.
struct SpreadSweep : Sweep {
  Dims output_padding{};
};
[[nodiscard]] SpreadSweep sweep(const op::Window& window, const op::Spread& spread, const Dims& dims,
                                std::int64_t result_channels);

}  // namespace qkiln::ort
