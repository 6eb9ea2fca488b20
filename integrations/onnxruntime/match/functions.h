#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "graph/graph.h"

namespace qkiln::ort {

/// What an element-wise node computes from one element of each input. A truth value is 0 or 1, and an input that is
/// left out is NaN.
using Function = std::function<double(std::span<const double> inputs)>;

[[nodiscard]] bool is_function(std::string_view op);
/// Declines a node that is none.
[[nodiscard]] Function function_of(const Node& node);

}  // namespace qkiln::ort
