#pragma once

// Memory that is filled once and then streamed through, as packed weights are. Touching fresh memory costs more than
// most packing does, so the system is given advice. One that does not take it is only slower.

#include <algorithm>
#include <cstddef>
#include <memory>
#include <numeric>
#include <span>

#include "base/aligned.h"
#include "base/arithmetic.h"

namespace qkiln {

inline constexpr std::size_t page_bytes = 4096;

/// L1 keeps a line in one of its sets, by the line's place in a page. This is how many of so many successive runs start
/// within a line of the first one's place.
constexpr Index runs_in_one_set(Index runs, Index pitch) {
  if (-cache_line < pitch && pitch < cache_line) return 1;  // Runs that are so close share their lines too.
  constexpr Index page = page_bytes;
  const Index step = pitch % page + page;
  Index sharing = 0;
  for (Index run = 0; run < runs; ++run) {
    const Index place = run * step % page;
    if (std::min(place, page - place) < cache_line) ++sharing;
  }
  return sharing;
}

/// The room in L1 that each of some runs at this pitch takes up: a line, unless they share one. It is more with a
/// multiple of a large power of two, where they use only some of the cache's sets. So do neighbours at a pitch a few
/// bytes beside a multiple of a page.
constexpr Index crowding_of(Index pitch) {
  constexpr Index neighbours = 8;
  if (runs_in_one_set(neighbours, pitch) == neighbours) return page_bytes;
  return std::max(std::gcd(pitch, Index{page_bytes}), std::min(std::max(pitch, -pitch), Index{cache_line}));
}

/// Uninitialized bytes that start at a cache line.
///
/// Large ones ask for huge pages, which are several times cheaper to touch for the first time. They have a mapping of
/// their own, since on the heap the advice would outlast them, and swell whatever the host keeps there next.
class BulkMemory {
 public:
  explicit BulkMemory(std::size_t size);

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

 private:
  struct Release {
    std::size_t mapped_bytes;  ///< 0 on the heap.
    void operator()(std::byte* memory) const;
  };

  std::unique_ptr<std::byte, Release> memory_;
  std::span<std::byte> bytes_;
};

/// Maps the pages that lie wholly inside, in about half the time that a fault for each takes.
void populate(std::span<std::byte> memory);

}  // namespace qkiln
