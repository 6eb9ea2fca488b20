#pragma once

#include <memory>

#include "engine/kernel_factory.h"
#include "engine/settings.h"
#include "isa/target.h"

namespace qkiln::engine::jit {

/// The backend that generates code for a target. It plans, looks the plan's spec up in its cache, and hands both to the
/// family's driver.
[[nodiscard]] std::unique_ptr<KernelFactory> make_factory(const isa::Target& target, const Settings& settings);

}  // namespace qkiln::engine::jit
