#pragma once

#include <cstddef>
#include <functional>
#include <optional>

namespace qkiln::testing {

/// The bytes that are allocated now.
std::size_t heap_bytes();

/// The most that `body` adds to them at any time. Nothing under a sanitizer.
std::optional<std::size_t> peak_heap_growth(const std::function<void()>& body);

/// Lets this many allocations succeed and the next `failures` fail; with -1, none fails. Returns false under a
/// sanitizer, which keeps `operator new` to itself.
bool fail_allocation_after(int successes, int failures = 1);

}  // namespace qkiln::testing
