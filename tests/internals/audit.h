#pragma once

#include <set>
#include <string>

#include "isa/code.h"
#include "qkiln/engine.h"

namespace qkiln::testing {

struct Audit {
  std::string fault{};                       ///< The first one; empty if there is none.
  std::set<std::string> instruction_sets{};  ///< By Zydis's names.
};

/// Decodes every instruction, and checks that a processor with no more than `isa` runs it and that the caller's
/// state survives.
Audit audit(const isa::Assembly& assembly, Isa isa);

}  // namespace qkiln::testing
