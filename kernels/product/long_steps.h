#pragma once

// Few channels leave most lanes of a dot step idle. A long step gives each channel a segment of four lanes instead, and
// so takes four times as much of the source. With two segments in a vector:
//
//     source of pixel p     | k0..k15     | k16..k31    | ...          step 0, step 1, ...
//                              \ broadcast
//     weights of step 0     | c0: k0..k15 | c1: k0..k15 |  | c2: k0..k15 | c3: k0..k15 |
//     sums of pixel p       | c0 c0 c0 c0 | c1 c1 c1 c1 |  | c2 c2 c2 c2 | c3 c3 c3 c3 |
//
// The four sums of each channel are added up after the last step. Each load of the source serves up to four vectors, so
// it can be made unsigned, or widened, in its register.

#include <optional>

#include "isa/dot_product.h"
#include "kernels/output/access.h"
#include "kernels/product/format.h"

namespace qkiln::kernels::product {

class LongSteps {
 public:
  /// The most that it holds, for any source.
  [[nodiscard]] static int registers(isa::Operands operands) { return operands == isa::Operands::words ? 2 : 1; }

  LongSteps(isa::Emitter& emit, isa::Operands operands, DataType src_type);

  /// That a step reads of each pixel.
  [[nodiscard]] int source_bytes() const { return zeros_ ? isa::segment_bytes / 2 : isa::segment_bytes; }
  /// `sums` has four lanes for each channel. `source` may emit no code.
  void emit_step(const Tile& sums, const isa::DotProduct& dot, const PixelAt& source,
                 const isa::Address& weights) const;

 private:
  isa::Emitter& emit_;
  std::optional<isa::Scoped<isa::Vector>> sign_bits_;  ///< For an s8 source.
  std::optional<isa::Scoped<isa::Vector>> zeros_;      ///< For words.
};

/// Leaves each pixel's channels side by side in its first vector.
void add_up_segments(isa::Emitter& emit, const Tile& sums);

}  // namespace qkiln::kernels::product
