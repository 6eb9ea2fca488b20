#include "threads/allocations.h"

#include <atomic>
#include <cstddef>

namespace {
std::atomic<std::int64_t> allocations = 0;
}

std::int64_t qkiln::testing::allocations_so_far() { return allocations; }

// NOLINTBEGIN(bugprone-reserved-identifier, misc-use-internal-linkage): these names belong to the runtime.
extern "C" {
#ifdef QKILN_SANITIZED_HEAP
void __sanitizer_malloc_hook(const volatile void* /*memory*/, std::size_t /*size*/) { ++allocations; }
#else
// Every form of operator new ends in one of these two.
void* __libc_malloc(std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);

void* malloc(std::size_t size) {
  ++allocations;
  return __libc_malloc(size);
}

void* aligned_alloc(std::size_t alignment, std::size_t size) {
  ++allocations;
  return __libc_memalign(alignment, size);
}
#endif
}
// NOLINTEND(bugprone-reserved-identifier, misc-use-internal-linkage)
