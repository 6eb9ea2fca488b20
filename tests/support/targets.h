#pragma once

// Kernels must be right for any `Target`, not only for those in the table of backends with this processor's caches.

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "isa/target.h"
#include "qkiln/engine.h"

namespace qkiln::testing {

struct NamedTarget {
  std::string name;
  Isa isa;  ///< The backend that it is derived from.
  isa::Target target;
};

/// Each backend's target with every optional feature and without, and a 16-byte one with the fused dot product. So
/// every width meets every dot product. It is the same list on every processor, which need not run them.
const std::vector<NamedTarget>& all_instruction_sets();

/// The first of them for a backend.
const NamedTarget& target_of(Isa isa);

/// Those of them that this process runs and `tested_isas()` selects.
const std::vector<NamedTarget>& tested_instruction_sets();

/// With costs that make the direct family win wherever it can take a filter, and lose.
NamedTarget preferring_direct(NamedTarget target);
NamedTarget avoiding_direct(NamedTarget target);
/// Likewise for its long steps.
NamedTarget preferring_long_steps(NamedTarget target);
NamedTarget avoiding_long_steps(NamedTarget target);

/// Each tested one with tiny caches, with huge ones, and with costs that make the rarer kernels win.
const std::vector<NamedTarget>& crossed_targets();

/// Shared by the whole test program.
const Engine& engine_for(const NamedTarget& target);

/// For `INSTANTIATE_TEST_SUITE_P`.
inline auto each_of(const std::vector<NamedTarget>& targets) {
  return ::testing::Range(targets.data(), targets.data() + targets.size());
}
inline std::string name_of_target(const ::testing::TestParamInfo<const NamedTarget*>& info) { return info.param->name; }

}  // namespace qkiln::testing
