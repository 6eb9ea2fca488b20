#include "support/guarded_buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <system_error>

namespace qkiln::testing {
namespace {

constexpr std::size_t page_bytes = 4096;
/// Wider than a page, so that an access one whole row too far does not leap over it.
constexpr std::size_t guard_bytes = 64 * page_bytes;

bool is_junk(const std::uint8_t* begin, const std::uint8_t* end) {
  // Equal to itself shifted by one: memcmp is many times faster than a loop in an emulator or under a sanitizer.
  return begin == end || (*begin == GuardedBuffer::junk && std::memcmp(begin, begin + 1, end - begin - 1) == 0);
}

}  // namespace

const char* to_string(Placement placement) {
  constexpr std::array names{"at_end", "at_start", "misaligned"};
  return names.at(static_cast<std::size_t>(placement));
}

GuardedBuffer::GuardedBuffer(std::size_t size, Placement placement) {
  const std::size_t lead = placement == Placement::misaligned ? 1 : 0;
  const std::size_t accessible_bytes = (lead + size + page_bytes - 1) / page_bytes * page_bytes;
  const std::size_t mapped_bytes = accessible_bytes + (2 * guard_bytes);
  void* mapping = mmap(nullptr, mapped_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  accessible_ = {static_cast<std::uint8_t*>(mapping) + guard_bytes, accessible_bytes};
  if (mprotect(accessible_.data(), accessible_bytes, PROT_READ | PROT_WRITE) != 0) {
    const int cause = errno;
    munmap(mapping, mapped_bytes);
    throw std::system_error(cause, std::generic_category(), "mprotect");
  }
  std::memset(accessible_.data(), junk, accessible_bytes);
  bytes_ = placement == Placement::at_end ? accessible_.last(size) : accessible_.subspan(lead, size);
}

GuardedBuffer::GuardedBuffer(ConstBuffer contents, Placement placement) : GuardedBuffer(contents.bytes, placement) {
  std::copy_n(static_cast<const std::uint8_t*>(contents.data), contents.bytes, data());
}

GuardedBuffer::~GuardedBuffer() { munmap(accessible_.data() - guard_bytes, accessible_.size() + (2 * guard_bytes)); }

bool GuardedBuffer::slack_is_intact() const {
  return is_junk(accessible_.data(), begin()) && is_junk(end(), accessible_.data() + accessible_.size());
}

Bytes GuardedBuffer::contents() const {
  if (!slack_is_intact()) throw std::runtime_error("bytes outside a buffer were written");
  return {begin(), end()};
}

std::shared_ptr<std::uint8_t[]> lazy_zeros(std::size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  return {static_cast<std::uint8_t*>(start), [bytes](std::uint8_t* mapping) { munmap(mapping, bytes); }};
}

}  // namespace qkiln::testing
