#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "qkiln/types.h"

namespace qkiln {

/// Where each element of a tensor lies in a buffer.
///
/// Dims are always in logical order (N, C, ... or G, O, I, ...), whatever the layout. A layout may cut axes into
/// blocks, which lie innermost and dense; the axis is then padded to a whole number of them.
class QKILN_API MemoryDesc {
 public:
  static constexpr int max_rank = 8;

  struct Block {
    int axis = 0;
    std::int64_t size = 1;

    bool operator==(const Block&) const = default;
  };

  /// Row-major.
  MemoryDesc(const Dims& dims, DataType type);
  /// A layout named as in oneDNN, in either spelling: "nhwc" or "acdb", "nChw16c" or "aBcd16b", "OIhw4i16o4i".
  MemoryDesc(const Dims& dims, DataType type, std::string_view layout);
  /// Strides and offset count elements. Strides may be 0 or negative, if no element lies before the buffer.
  [[nodiscard]] static MemoryDesc strided(const Dims& dims, DataType type, const Dims& strides,
                                          std::int64_t offset = 0);

  [[nodiscard]] int rank() const { return static_cast<int>(dims_.size()); }
  [[nodiscard]] DataType type() const { return type_; }
  [[nodiscard]] const Dims& dims() const { return dims_; }
  [[nodiscard]] const Dims& padded_dims() const { return padded_dims_; }
  /// Outermost first.
  [[nodiscard]] const std::vector<Block>& blocks() const { return blocks_; }
  /// Elements from one index to the next on each axis; on a blocked axis, from one whole set of its blocks to the next.
  [[nodiscard]] const Dims& strides() const { return strides_; }
  /// Elements from the start of the buffer to the element whose indices are all 0.
  [[nodiscard]] std::int64_t offset() const { return offset_; }
  /// From the start of the buffer to the end of the last element, padding included.
  [[nodiscard]] std::size_t size_bytes() const { return size_bytes_; }

  /// Elements from the start of the buffer to the one at `index`, which may lie in the padding.
  [[nodiscard]] std::int64_t offset_of(const Dims& index) const;

  /// The part of this tensor that starts at `begin` and has `dims`, in the same buffer. On a blocked axis it must start
  /// at a block's edge, and end at one or at the end of the axis.
  [[nodiscard]] MemoryDesc view(const Dims& begin, const Dims& dims) const;

  /// Whether type, dims and padding are equal and every element lies at the same place.
  [[nodiscard]] bool operator==(const MemoryDesc& other) const;

 private:
  MemoryDesc() = default;
  void measure();

  Dims dims_;
  DataType type_ = DataType::f32;
  Dims padded_dims_;
  std::vector<Block> blocks_;
  Dims strides_;
  std::int64_t offset_ = 0;
  std::size_t size_bytes_ = 0;
};

/// One line for people, such as "f32 1x100x28x28 aBcd16b".
[[nodiscard]] QKILN_API std::string to_string(const MemoryDesc& desc);
QKILN_API std::ostream& operator<<(std::ostream& stream, const MemoryDesc& desc);

}  // namespace qkiln
