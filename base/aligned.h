#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>
#include <vector>

namespace qkiln {

/// Also the widest vector.
inline constexpr int cache_line = 64;

template <class Element>
struct LineAllocator {
  using value_type = Element;

  LineAllocator() = default;
  template <class Other>
  explicit LineAllocator(const LineAllocator<Other>& /*other*/) {}

  Element* allocate(std::size_t count) {
    return static_cast<Element*>(::operator new(count * sizeof(Element), std::align_val_t{cache_line}));
  }
  void deallocate(Element* elements, std::size_t /*count*/) {
    ::operator delete(elements, std::align_val_t{cache_line});
  }
  bool operator==(const LineAllocator&) const = default;
};

/// A vector that starts at a cache line.
template <class Element>
using Aligned = std::vector<Element, LineAllocator<Element>>;

/// The array that starts `offset` bytes into a block of memory.
template <class Element, class Byte>
auto* array_at(Byte* block, std::ptrdiff_t offset = 0) {
  return reinterpret_cast<std::conditional_t<std::is_const_v<Byte>, const Element, Element>*>(block + offset);
}

inline std::byte* next_line(std::byte* address) {
  return address + (-reinterpret_cast<std::uintptr_t>(address) % cache_line);
}

}  // namespace qkiln
