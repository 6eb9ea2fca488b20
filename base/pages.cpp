#include "base/pages.h"

#include <sys/mman.h>

#include <new>

#include "base/aligned.h"

namespace qkiln {
namespace {

constexpr std::size_t huge_page_bytes = std::size_t{1} << 21;
/// MADV_POPULATE_WRITE, which the headers of glibc before 2.35 lack.
constexpr int populate_for_writing = 23;

std::span<std::byte> whole_pages(std::span<std::byte> memory, std::size_t page) {
  void* start = memory.data();
  std::size_t bytes = memory.size();
  if (std::align(page, page, start, bytes) == nullptr) return {};
  return {static_cast<std::byte*>(start), bytes / page * page};
}

}  // namespace

BulkMemory::BulkMemory(std::size_t size) {
  if (size < huge_page_bytes) {
    memory_ = {LineAllocator<std::byte>().allocate(size), Release{0}};
    bytes_ = {memory_.get(), size};
    return;
  }
  // The slack for finding the start of a huge page is never touched.
  const std::size_t mapped_bytes = size + huge_page_bytes;
  void* const mapping = mmap(nullptr, mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  memory_ = {static_cast<std::byte*>(mapping), Release{mapped_bytes}};
  bytes_ = {whole_pages({memory_.get(), mapped_bytes}, huge_page_bytes).data(), size};
  madvise(bytes_.data(), size / huge_page_bytes * huge_page_bytes, MADV_HUGEPAGE);
}

void BulkMemory::Release::operator()(std::byte* memory) const {
  if (mapped_bytes > 0) {
    munmap(memory, mapped_bytes);
  } else {
    LineAllocator<std::byte>().deallocate(memory, 0);
  }
}

void populate(std::span<std::byte> memory) {
  const std::span pages = whole_pages(memory, page_bytes);
  if (pages.size() > page_bytes) madvise(pages.data(), pages.size(), populate_for_writing);
}

}  // namespace qkiln
