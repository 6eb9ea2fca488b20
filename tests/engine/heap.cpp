#include "heap.h"

#include <malloc.h>

#include <cstdlib>
#include <new>

#ifdef QKILN_SANITIZED_HEAP

// NOLINTNEXTLINE(bugprone-reserved-identifier): the sanitizers' interface, for which GCC has no header.
extern "C" std::size_t __sanitizer_get_current_allocated_bytes();

std::size_t qkiln::testing::heap_bytes() { return __sanitizer_get_current_allocated_bytes(); }
bool qkiln::testing::fail_allocation_after(int /*successes*/, int /*failures*/) { return false; }

#else

namespace {

thread_local int successes_left = -1;
thread_local int failures_left = 0;

void* allocate(std::size_t bytes, std::size_t alignment) {
  const bool must_fail = successes_left == 0 && failures_left > 0;
  if (must_fail) --failures_left;
  if (successes_left > 0) --successes_left;
  void* memory = must_fail ? nullptr : std::aligned_alloc(alignment, bytes);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace

std::size_t qkiln::testing::heap_bytes() { return mallinfo2().uordblks + mallinfo2().hblkhd; }

bool qkiln::testing::fail_allocation_after(int successes, int failures) {
  failures_left = failures;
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
