#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "qkiln/engine.h"
#include "qkiln/error.h"
#include "qkiln/types.h"
#include "support/guarded_buffer.h"

namespace qkiln::testing {

/// Compares two buffers of `type`, and describes the first element that differs.
::testing::AssertionResult same_elements(ConstBuffer actual, ConstBuffer expected, DataType type);

/// Whether `call` throws an `Error` of this status whose message contains `words`.
::testing::AssertionResult is_refused(const std::function<void()>& call, std::string_view words,
                                      Status status = Status::invalid_argument);

using EngineCheck = std::function<::testing::AssertionResult(const Engine&)>;

/// Runs `check` on an engine of each backend. Unless that is only `portable`, it then runs on one of
/// `crossed_targets()`, which the problem's text picks. A failure, an exception or a crash names both.
::testing::AssertionResult check_each_isa(std::span<const Isa> isas, const std::string& problem,
                                          const EngineCheck& check);
/// Likewise, on all of `crossed_targets()`.
::testing::AssertionResult check_each_target(const std::string& problem, const EngineCheck& check);

/// Whether a kernel belongs to the engine's own backend, and passes `check` with its buffers at each placement.
::testing::AssertionResult check_kernel(const Engine& engine, const std::string& kernel_name,
                                        std::span<const Placement> placements,
                                        const std::function<::testing::AssertionResult(Placement)>& check);

}  // namespace qkiln::testing
