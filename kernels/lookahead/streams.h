#pragma once

// Tensors that outgrow L3 come from memory, which is fast only if their lines are asked for early, in order, and a few
// at a time. A kernel jumps between pixels and channels, where the hardware does not follow, and a core may drop most
// of a long burst of prefetches. So each tensor has a *stream* that runs ahead of the work. For each tile of outputs,
// the code fetches as many further bytes of it as such a tile uses:
//
//                    lead                 next
//              <--------------->          v
//     | done   | computed now, | fetched  | still in memory
//              | in any order  |

#include <array>
#include <cstdint>

#include "isa/emitter.h"

namespace qkiln::kernels {

/// Generated code moves it on.
struct Lookahead {
  /// An output may use less than a byte of the source.
  static constexpr int units_per_byte = 64;

  struct Stream {
    std::uintptr_t next = 0;
    Index units_per_output = 0;
    Index units_due = 0;  ///< They make less than a line.
  };

  std::array<Stream, 3> streams{};  ///< Of the source, the destination and the residual.
};

/// Fetches for so many elements of the output, unless the pointer to the `Lookahead` is null. It borrows three scalar
/// registers.
void emit_lookahead(isa::Emitter& emit, const isa::Address& pointer, bool has_residual, int elements);
/// Likewise for a pointer that is not null. It overwrites `spare`, and borrows one register.
void emit_lookahead(isa::Emitter& emit, isa::Scalar lookahead, isa::Scalar spare, bool has_residual, int elements);

}  // namespace qkiln::kernels
