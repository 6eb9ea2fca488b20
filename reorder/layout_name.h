#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "qkiln/memory_desc.h"

namespace qkiln::reorder {

struct Layout {
  std::vector<int> order{};  ///< Logical axes, outermost first.
  std::vector<MemoryDesc::Block> blocks{};
};

/// Reads one of oneDNN's names, in either spelling.
[[nodiscard]] Layout parse_layout(std::string_view name);

/// The name in the spelling that calls the axes a, b, c and so on.
[[nodiscard]] std::string layout_name(const Layout& layout);

}  // namespace qkiln::reorder
