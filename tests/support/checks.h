#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string_view>

#include "qkiln/error.h"
#include "qkiln/types.h"

namespace qkiln::testing {

/// Compares two buffers of `type`, and describes the first element that differs.
::testing::AssertionResult same_elements(ConstBuffer actual, ConstBuffer expected, DataType type);

/// Whether `call` throws an `Error` of this status whose message contains `words`.
::testing::AssertionResult is_refused(const std::function<void()>& call, std::string_view words,
                                      Status status = Status::invalid_argument);

}  // namespace qkiln::testing
