#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>
#include <string>
#include <vector>

#include "files/input.h"
#include "qkiln/types.h"

namespace qkiln::tools {

/// Starts every buffer on a cache line, so that timings do not depend on where the heap put it.
template <class T>
struct CacheLineAllocator {
  using value_type = T;
  static constexpr std::align_val_t alignment{64};

  CacheLineAllocator() = default;
  template <class Other>
  CacheLineAllocator(const CacheLineAllocator<Other>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(::operator new(count * sizeof(T), alignment)); }
  void deallocate(T* start, std::size_t /*count*/) { ::operator delete(start, alignment); }
  bool operator==(const CacheLineAllocator&) const = default;
};

using Bytes = std::vector<std::uint8_t, CacheLineAllocator<std::uint8_t>>;

inline constexpr std::size_t max_tensor_bytes = 1024 * mebibyte;
inline constexpr std::size_t max_tensor_rank = 8;

/// The number of elements. Throws if a size is negative, or the tensor would pass the limits above.
std::int64_t checked_count(DataType type, const Dims& shape);

/// Row-major values.
struct Tensor {
  DataType type = DataType::u8;
  Dims shape{0};
  Bytes bytes{};
  bool is_float16 = false;  ///< Whether its file said so. Otherwise `f16` stands for the bits of f16 or bf16.

  /// Every byte holds `fill`.
  static Tensor filled(DataType type, const Dims& shape, std::uint8_t fill = 0);

  [[nodiscard]] std::int64_t count() const { return std::ssize(bytes) / size_of(type); }

  /// An element as a number. For f16 and bf16 that is its bits, in both directions.
  [[nodiscard]] double get(std::int64_t index) const;
  /// `value` must lie in the type's range.
  void set(std::int64_t index, double value);

  template <class T>
  [[nodiscard]] std::vector<T> to_vector() const {
    std::vector<T> values(count());
    for (std::int64_t index = 0; index < std::ssize(values); ++index) values[index] = static_cast<T>(get(index));
    return values;
  }
};

struct Bounds {
  double lowest = 0;
  double highest = 0;
};

/// The finite values that `Tensor::set` takes.
Bounds bounds_of(DataType type);
bool is_integer(DataType type);
bool is_half(DataType type);

/// As in "1x3x224x224".
std::string join_dims(const Dims& dims);

}  // namespace qkiln::tools
