#include "heap.h"

#include <malloc.h>

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

#ifdef QKILN_SANITIZED_HEAP

// NOLINTNEXTLINE(bugprone-reserved-identifier): the sanitizers' interface, for which GCC has no header.
extern "C" std::size_t __sanitizer_get_current_allocated_bytes();

std::size_t qkiln::testing::heap_bytes() { return __sanitizer_get_current_allocated_bytes(); }
std::optional<std::size_t> qkiln::testing::peak_heap_growth(const std::function<void()>& /*body*/) { return {}; }
bool qkiln::testing::fail_allocation_after(int /*successes*/, int /*failures*/) { return false; }

#else

namespace {

thread_local int successes_left = -1;
thread_local int failures_left = 0;
thread_local std::optional<std::size_t> watched_peak;

void* allocate(std::size_t bytes, std::size_t alignment) {
  const bool must_fail = successes_left == 0 && failures_left > 0;
  if (must_fail) --failures_left;
  if (successes_left > 0) --successes_left;
  void* memory = must_fail ? nullptr : std::aligned_alloc(alignment, bytes);
  if (memory == nullptr) throw std::bad_alloc();
  if (watched_peak) watched_peak = std::max(*watched_peak, qkiln::testing::heap_bytes());
  return memory;
}

}  // namespace

std::size_t qkiln::testing::heap_bytes() { return mallinfo2().uordblks + mallinfo2().hblkhd; }

std::optional<std::size_t> qkiln::testing::peak_heap_growth(const std::function<void()>& body) {
  const std::size_t before = heap_bytes();
  watched_peak = before;
  body();
  return *std::exchange(watched_peak, std::nullopt) - before;
}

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
