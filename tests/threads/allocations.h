#pragma once

#include <cstdint>
#include <latch>

namespace qkiln::testing {

/// How many times any thread has allocated so far.
std::int64_t allocations_so_far();

/// A starting thread may allocate for itself. The tasks wait for each other, or the caller would do a late thread's.
void await_start(auto& pool) {
  std::latch started(pool.concurrency());
  pool.parallel_for(pool.concurrency(), [&](int) { started.arrive_and_wait(); });
}

template <class Body>
std::int64_t count_allocations(const Body& body) {
  const std::int64_t before = allocations_so_far();
  body();
  return allocations_so_far() - before;
}

}  // namespace qkiln::testing
