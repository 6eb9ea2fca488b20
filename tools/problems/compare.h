#pragma once

#include <optional>
#include <string>

#include "files/tensor.h"

namespace qkiln::tools {

/// Describes the first element that differs, if any does. Without a tolerance the bits must be equal, so -0 is not +0;
/// either way any NaN equals any other. The two must have the same type.
std::optional<std::string> first_difference(const Tensor& actual, const Tensor& expected,
                                            std::optional<double> tolerance = std::nullopt);

}  // namespace qkiln::tools
