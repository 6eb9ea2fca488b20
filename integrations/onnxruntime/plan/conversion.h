#pragma once

#include <array>
#include <memory>
#include <optional>

#include "plan/reorder_store.h"
#include "plan/step.h"
#include "plan/view.h"
#include "qkiln/reorder.h"

namespace qkiln::ort {

struct Conversion {
  DataType dst_type = DataType::u8;
  Rounding rounding = Rounding::divide_even;
  std::optional<int> axis{};  ///< None if the values are per tensor.
  /// The source's scale and zero point, then the destination's.
  std::array<std::optional<View>, 4> values{};
};

/// A step whose operands are the source, the destination and the conversion's four values.
[[nodiscard]] std::unique_ptr<Step> make_conversion_step(const View& src, const View& dst, const Conversion& conversion,
                                                         bool values_vary, ReorderStore& reorders);

}  // namespace qkiln::ort
