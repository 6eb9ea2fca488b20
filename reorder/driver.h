#pragma once

#include <memory>
#include <vector>

#include "reorder/plan.h"

namespace qkiln::reorder {

/// `code` has that of each piece's spec.
[[nodiscard]] std::unique_ptr<Kernel> make_kernel(const Problem& problem, Plan plan, std::vector<isa::SharedCode> code);

}  // namespace qkiln::reorder
