#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <type_traits>

#include "base/text.h"

namespace qkiln {

using Index = std::int64_t;

/// For a dividend that is not negative.
template <std::integral Number>
constexpr Number ceil_div(Number dividend, std::type_identity_t<Number> divisor) {
  return dividend / divisor + (dividend % divisor != 0 ? 1 : 0);
}

template <std::integral Number>
constexpr Number round_up(Number value, std::type_identity_t<Number> multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// For estimates.
constexpr double real(Index count) { return static_cast<double>(count); }

/// The size, a multiple of `unit`, that cuts `total` into as few blocks as `most` would, but of nearly equal size.
constexpr Index even_block(Index total, Index most, Index unit = 1) {
  const Index largest = std::max(most / unit * unit, unit);
  return round_up(total <= largest ? total : ceil_div(total, ceil_div(total, largest)), unit);
}

/// Products of the caller's sizes. It refuses what no address space could hold, which leaves planners room to add and
/// double without checks.
class Checked {
 public:
  /// The words, joined, say what overflows.
  constexpr explicit Checked(const char* first, const char* second = "", const char* third = "",
                             const char* fourth = "")
      : words_{first, second, third, fourth} {}

  [[nodiscard]] Index size(std::initializer_list<Index> factors) const {
    constexpr Index most = Index{1} << 56;
    Index result = 1;
    for (const Index factor : factors) {
      if (__builtin_mul_overflow(result, factor, &result) || result > most || result < -most) {
        fail(Status::invalid_argument, {words_[0], words_[1], words_[2], words_[3], " overflows: the limit is 2^56"});
      }
    }
    return result;
  }

  void limit(std::initializer_list<Index> factors) const { static_cast<void>(size(factors)); }

 private:
  std::array<const char*, 4> words_;
};

}  // namespace qkiln
