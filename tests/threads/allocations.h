#pragma once

#include <cstdint>

namespace qkiln::testing {

/// How many times any thread has allocated so far.
std::int64_t allocations_so_far();

template <class Body>
std::int64_t count_allocations(const Body& body) {
  const std::int64_t before = allocations_so_far();
  body();
  return allocations_so_far() - before;
}

}  // namespace qkiln::testing
