// Generated code also reads arrays that the library allocates, aligned to cache lines: packed weights, offsets and
// prepared values. In a program that links this file, the byte after each such array is inaccessible. An array is then
// only as aligned as its size is, which is enough: one that is read in aligned vectors holds whole vectors.

#include <map>
#include <memory>
#include <mutex>
#include <new>

#include "support/guarded_buffer.h"

namespace {

using qkiln::testing::GuardedBuffer;

struct Blocks {
  std::mutex mutex;
  std::map<const void*, std::unique_ptr<GuardedBuffer>> by_address;
};

Blocks& blocks() {
  // Never destroyed, as other static objects may free their memory later.
  static auto* const all = new Blocks;
  return *all;
}

}  // namespace

void* operator new(std::size_t bytes, std::align_val_t /*alignment*/) {
  auto block = std::make_unique<GuardedBuffer>(bytes);
  void* memory = block->data();
  const std::scoped_lock lock(blocks().mutex);
  blocks().by_address.emplace(memory, std::move(block));
  return memory;
}

void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept {
  const std::scoped_lock lock(blocks().mutex);
  blocks().by_address.erase(memory);
}

void operator delete(void* memory, std::size_t /*bytes*/, std::align_val_t alignment) noexcept {
  operator delete(memory, alignment);
}
