#pragma once

#include <string>

#include "reorder/problem.h"

namespace qkiln::engine {

inline constexpr const char* reorder_subject = "reorder: ";

void validate(const reorder::Problem& problem);
void validate(const ReorderValues& values, const reorder::Problem& problem);

/// Whether values that were prepared for one problem serve the other.
[[nodiscard]] bool take_same_values(const reorder::Problem& a, const reorder::Problem& b);

/// The problem as one line of text.
[[nodiscard]] std::string describe(const reorder::Problem& problem);

}  // namespace qkiln::engine
