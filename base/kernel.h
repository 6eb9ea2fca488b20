#pragma once

#include <string>
#include <string_view>

#include "base/arithmetic.h"
#include "qkiln/tiles.h"

namespace qkiln {

/// The one unit of work: a kernel's output as a grid of rows by panels, any rectangle of which it can compute alone.
///
/// A row is the fewest pixels that the kernel can compute apart, and a panel the fewest channels. The costs are
/// estimates in cycles, from which the engine decides how many threads a job is worth and along which side to cut it.
struct Work {
  Index rows = 0;
  Index panels = 1;
  double cycles_each = 0;       ///< One panel of one row.
  double cycles_per_row = 0;    ///< What a share pays once for each of its rows, such as staging the source.
  double cycles_per_panel = 0;  ///< And once for each of its panels, such as fetching the weights.
  /// So many rows are best computed together. A lower tile is worth its waste only once for each thread.
  Index tile_rows = 1;

  [[nodiscard]] double cycles(Index some_rows, Index some_panels) const {
    const auto height = real(some_rows);
    const auto width = real(some_panels);
    return height * width * cycles_each + height * cycles_per_row + width * cycles_per_panel;
  }
  [[nodiscard]] double cycles() const { return cycles(rows, panels); }
  /// The same work, cut into another number of rows.
  [[nodiscard]] Work in_rows(Index count) const {
    const double growth = real(rows) / real(count);
    return {count, panels, cycles_each * growth, cycles_per_row * growth, cycles_per_panel};
  }
};

/// A rectangle of a `Work`.
struct Share {
  Range rows{};
  Range panels{};

  [[nodiscard]] bool is_empty() const { return rows.size() == 0 || panels.size() == 0; }
};

/// A planned computation. It knows no threads: the engine hands out shares of its work.
template <class Call>
class Kernel {
 public:
  /// The backend's name comes from the kernel itself, so that it shows whose code runs.
  Kernel(std::string_view backend, std::string_view kind, const Work& work)
      : name_(join({backend, ":", kind})), work_(work) {}
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  virtual ~Kernel() = default;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::string_view kind() const { return std::string_view(name_).substr(name_.find(':') + 1); }
  [[nodiscard]] const Work& work() const { return work_; }
  /// The share is not empty. Takes no lock and allocates nothing.
  virtual void run(const Call& call, const Share& share) const = 0;

 private:
  std::string name_;
  Work work_;
};

/// The caller's scales, zero points and the like, in the form that one kind of kernel reads.
template <class Values>
class Prepared {
 public:
  Prepared() = default;
  Prepared(const Prepared&) = delete;
  Prepared& operator=(const Prepared&) = delete;
  virtual ~Prepared() = default;

  /// The values are valid. Allocates nothing.
  virtual void fill(const Values& values) = 0;
};

[[nodiscard]] constexpr bool contains(Range range, Index value) { return value >= range.begin && value < range.end; }

/// Cuts a range of numbers at the multiples of `size`. Calls `body(n, range)` for the `n`-th stretch of `size`
/// numbers, with the range counted from that stretch's start.
template <class Body>
void for_each_stretch(Range range, Index size, const Body& body) {
  for (Index number = range.begin / size; number * size < range.end; ++number) {
    body(number, Range{std::max<Index>(range.begin - number * size, 0), std::min(range.end - number * size, size)});
  }
}

}  // namespace qkiln
