#pragma once

#include <set>
#include <string>

#include "isa/code.h"
#include "isa/target.h"

namespace qkiln::testing {

struct Audit {
  std::string fault{};                       ///< The first one; empty if there is none.
  std::set<std::string> instruction_sets{};  ///< By Zydis's names.
};

/// Decodes every instruction, and checks that a processor with no more than the target runs it, that each function
/// starts a frame, and that the caller's state survives.
Audit audit(const isa::Assembly& assembly, const isa::Target& target);

}  // namespace qkiln::testing
