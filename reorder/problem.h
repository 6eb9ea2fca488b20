#pragma once

// What the engine and every backend agree on about a reorder. All of it has been validated.

#include <cstddef>
#include <memory>
#include <optional>

#include "base/kernel.h"
#include "qkiln/reorder.h"

namespace qkiln::reorder {

struct Problem {
  MemoryDesc src;
  MemoryDesc dst;
  ReorderOptions options;

  /// How many values there are over these axes; 0 without axes.
  [[nodiscard]] Index count_over(std::optional<Axes> axes) const { return axes ? stride_over(axes, -1) : 0; }

  /// The distance between neighbours along `axis` in a list of values over `axes`.
  [[nodiscard]] Index stride_along(int axis, std::optional<Axes> axes) const {
    return axes && (axes->mask() >> axis & 1U) != 0 ? stride_over(axes, axis) : 0;
  }

  /// In the destination, its padding included.
  [[nodiscard]] Index elements() const {
    Index count = 1;
    for (const Index size : dst.padded_dims()) count *= size;
    return count;
  }

  /// Whether any value goes through f32 arithmetic on its way.
  [[nodiscard]] bool is_scaled() const {
    return options.src_scales || options.src_zero_points || options.dst_scales || options.dst_zero_points ||
           options.sum;
  }

 private:
  [[nodiscard]] Index stride_over(std::optional<Axes> axes, int after) const {
    Index stride = 1;
    for (int axis = after + 1; axis < src.rank(); ++axis) {
      if ((axes->mask() >> axis & 1U) != 0) stride *= src.dims()[axis];
    }
    return stride;
  }
};

/// How often a list of values is repeated in memory. A row can then hold several pixels of a few channels, and be a
/// whole number of vectors.
constexpr Index copies_of_list(Index count) { return count > 1 && count < 64 ? 16 * ceil_div(Index{8}, count) : 1; }

struct Call {
  const std::byte* src = nullptr;
  std::byte* dst = nullptr;
  std::byte* compensation = nullptr;
  const Prepared<ReorderValues>* values = nullptr;  ///< Null if the problem is not scaled.
};

class Kernel : public qkiln::Kernel<Call> {
 public:
  using qkiln::Kernel<Call>::Kernel;

  /// The result depends on the types, the options and the number of values alone.
  [[nodiscard]] virtual std::unique_ptr<Prepared<ReorderValues>> make_values() const = 0;
  /// A second pass that writes the compensation, and must wait for all of this one. Null if there is no need for it.
  [[nodiscard]] virtual const qkiln::Kernel<Call>* second_pass() const { return nullptr; }
};

}  // namespace qkiln::reorder
