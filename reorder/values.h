#pragma once

#include <array>

#include "base/aligned.h"
#include "reorder/spec.h"

namespace qkiln::reorder {

/// A reorder's scales and zero points as the streams that the generated code reads.
class Values final : public Prepared<ReorderValues> {
 public:
  Values(const Problem& problem, const Conversion& conversion);

  void fill(const ReorderValues& values) override;

  /// With the addresses of the streams of values, and all that does not change from box to box.
  [[nodiscard]] const Arguments& arguments() const { return arguments_; }

 private:
  [[nodiscard]] bool may_overflow(const ReorderValues& values) const;

  Conversion conversion_;
  std::array<Aligned<float>, Stream::count> floats_;
  Aligned<std::int32_t> dst_zero_points_;
  Arguments arguments_;
};

}  // namespace qkiln::reorder
