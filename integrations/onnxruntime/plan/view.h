#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "qkiln/memory_desc.h"
#include "qkiln/types.h"

namespace qkiln::ort {

using StorageId = std::size_t;

/// `channels_last` moves axis 1 innermost. With fewer than three axes the two are the same.
enum class Layout : std::uint8_t { row_major, channels_last };

/// A tensor as kernels see it: rows of adjacent channels, a constant stride apart.
struct Pixels {
  std::int64_t count = 0;
  std::int64_t channels = 0;
  std::int64_t stride = 0;
};

/// Where a tensor's elements lie in a storage. Dims are in ONNX's order; strides and offset count elements.
struct View {
  StorageId storage = 0;
  DataType type = DataType::u8;
  Dims dims{};
  Dims strides{};
  std::int64_t offset = 0;

  [[nodiscard]] static View dense(StorageId storage, DataType type, const Dims& dims, Layout layout);
  /// `order` has the axes, outermost first.
  [[nodiscard]] static View dense(StorageId storage, DataType type, const Dims& dims, const Dims& order);

  [[nodiscard]] bool is_empty() const;
  [[nodiscard]] bool repeats_elements() const;
  /// The offset of the element that comes first in memory. Strides may be negative.
  [[nodiscard]] std::int64_t lowest_offset() const;
  /// From there to the end of the last.
  [[nodiscard]] std::size_t extent_bytes() const;
  /// These two are for a buffer that starts there.
  [[nodiscard]] std::int64_t position_of(const Dims& index) const;
  [[nodiscard]] MemoryDesc memory_desc() const;
  /// The layout that is nearer to this one, and `channels_last` if both are.
  [[nodiscard]] Layout nearest_layout() const;
  /// The axes, outermost first. Those that repeat elements count as outermost.
  [[nodiscard]] Dims memory_order() const;
  /// Whether that is the layout's order, wherever axes of size 1 are.
  [[nodiscard]] bool has_order_of(Layout layout) const;
  /// The last in memory that has several elements. There must be one.
  [[nodiscard]] std::size_t innermost_axis() const;

  [[nodiscard]] View slice(std::size_t axis, std::int64_t begin, std::int64_t size, std::int64_t step = 1) const;
  /// One index of an axis, without that axis.
  [[nodiscard]] View at(std::size_t axis, std::int64_t index) const;
  [[nodiscard]] View transposed(const Dims& order) const;
  /// Repeats elements by NumPy's rule.
  [[nodiscard]] View broadcast(const Dims& new_dims) const;
  /// These two give nothing if the elements would have to move.
  [[nodiscard]] std::optional<View> reshaped(const Dims& new_dims) const;
  [[nodiscard]] std::optional<Pixels> pixels(Layout layout) const;

  bool operator==(const View&) const = default;
};

/// The axes, outermost first.
[[nodiscard]] Dims order_of(Layout layout, std::size_t rank);
/// Steps to the next index in row-major order, and returns whether there is one.
[[nodiscard]] bool advance(Dims& index, const Dims& dims);
/// Fails the run, with `problem` and the shape that has it.
void expect_shape(bool condition, const Dims& dims, std::string_view problem);
/// Resolves an axis that may count from the end.
[[nodiscard]] std::size_t resolve_axis(std::int64_t axis, const Dims& dims);

}  // namespace qkiln::ort
