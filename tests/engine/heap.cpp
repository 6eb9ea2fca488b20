#include "heap.h"

#include <malloc.h>

#include <atomic>
#include <cstdlib>
#include <new>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define QKILN_SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define QKILN_SANITIZED
#endif
#endif

namespace {
std::atomic<std::uint64_t> allocations = 0;
}  // namespace

std::uint64_t qkiln::testing::allocation_count() { return allocations; }

#ifdef QKILN_SANITIZED

// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizers' interface, for which GCC has no header.
extern "C" std::size_t __sanitizer_get_current_allocated_bytes();
extern "C" void __sanitizer_malloc_hook(const volatile void* /*memory*/, std::size_t /*bytes*/) {
  allocations.fetch_add(1, std::memory_order_relaxed);
}
// NOLINTEND(bugprone-reserved-identifier)

std::size_t qkiln::testing::heap_bytes() { return __sanitizer_get_current_allocated_bytes(); }
bool qkiln::testing::fail_allocation_after(int /*successes*/) { return false; }

#else

namespace {

thread_local int successes_left = -1;

void* allocate(std::size_t bytes, std::size_t alignment) {
  allocations.fetch_add(1, std::memory_order_relaxed);
  void* memory = nullptr;
  const bool must_fail = successes_left >= 0 && successes_left-- == 0;
  if (must_fail || posix_memalign(&memory, alignment, bytes) != 0) throw std::bad_alloc();
  return memory;
}

}  // namespace

std::size_t qkiln::testing::heap_bytes() { return mallinfo2().uordblks + mallinfo2().hblkhd; }

bool qkiln::testing::fail_allocation_after(int successes) {
  successes_left = successes;
  return true;
}

void* operator new(std::size_t bytes) { return allocate(bytes, alignof(std::max_align_t)); }
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return allocate(bytes, static_cast<std::size_t>(alignment));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}

#endif
