#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

#include "files/tensor.h"

namespace qkiln::tools {

/// Seeded values. The standard library's distributions differ between vendors, so a seed would not carry; these do.
class Random {
 public:
  explicit Random(std::uint64_t seed) : bits_(seed) {}

  /// Both bounds are included.
  std::int64_t between(std::int64_t lowest, std::int64_t highest);
  std::int32_t between32(std::int32_t lowest, std::int32_t highest);
  /// Any value of an integer type.
  std::int32_t value_of(DataType type);
  double real(double lowest, double highest);
  double normal(double deviation);
  bool one_in(int chances) { return between(1, chances) == 1; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

  /// Every bit is random: the whole range of an integer type.
  Tensor bits(DataType type, const Dims& shape);
  /// Uniform values of a floating-point type.
  Tensor reals(DataType type, const Dims& shape, Bounds bounds);

 private:
  std::mt19937_64 bits_;
};

}  // namespace qkiln::tools
