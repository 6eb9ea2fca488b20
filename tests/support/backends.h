#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "qkiln/engine.h"

namespace qkiln::testing {

/// Every backend but `portable`, slowest first.
std::span<const Isa> jit_isas();

/// The JIT backends to test, slowest first: those that this process can run, limited to the comma-separated names in
/// `QKILN_TEST_ISAS` if that is set. Naming one that it cannot run is an error, so that a run cannot pass by mistake.
const std::vector<Isa>& tested_isas();

/// `portable`, then `tested_isas()`.
const std::vector<Isa>& portable_and_tested_isas();

/// An engine on exactly this backend, shared by the whole test program.
const Engine& engine_for(Isa isa);

/// Why a JIT backend is not among `tested_isas()`, if it is not.
std::optional<std::string> reason_to_skip(Isa isa);

/// A line for each JIT backend that says whether it is tested.
std::string backend_report();

}  // namespace qkiln::testing
