#pragma once

#include <xmmintrin.h>

namespace qkiln {
namespace detail {

/// Compilers move arithmetic across a change of MXCSR, but not out of a call that they cannot see through.
template <class Body>
[[gnu::noinline]] auto call_opaquely(const Body& body) {
  const Body* hidden = &body;
  asm volatile("" : "+r"(hidden) : : "memory");
  return (*hidden)();
}

}  // namespace detail

/// Runs `body` with rounding to nearest, denormals honoured and exceptions masked, then restores the caller's MXCSR,
/// status flags included.
template <class Body>
auto in_standard_float_mode(const Body& body) {
  constexpr unsigned standard_mode = 0x1F80;
  constexpr unsigned status_flags = 0x3F;
  struct Restorer {
    unsigned saved = _mm_getcsr();
    ~Restorer() { _mm_setcsr(saved); }
  } const restorer;
  if ((restorer.saved & ~status_flags) != standard_mode) _mm_setcsr(standard_mode);
  return detail::call_opaquely(body);
}

}  // namespace qkiln
