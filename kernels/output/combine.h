#pragma once

// The output steps that take a second operand. Both hold stored 8-bit values: as f32 for a sum, and s32 for a product.

#include "isa/emitter.h"
#include "kernels/combination.h"

namespace qkiln::kernels {

/// `SumFactors` as operands.
struct SumOperands {
  isa::Operand a_ratio;
  isa::Operand b_ratio;
  isa::Operand offset;
  isa::Operand doubt_shift;
  isa::Operand doubt_bits;

  /// Read from memory at each use.
  [[nodiscard]] static SumOperands at(const isa::Address& factors);
};

/// `ProductFactors` likewise.
struct ProductOperands {
  isa::Operand a_zero_point;
  isa::Operand b_zero_point;
  isa::Operand ratio;
  isa::Operand offset;

  [[nodiscard]] static ProductOperands at(const isa::Address& factors);
};

/// These leave in `a` the f32 that rounds to the result, and overwrite `b`.
void combine(isa::Emitter& emit, isa::Vector a, isa::Vector b, const SumOperands& sum);
void combine(isa::Emitter& emit, isa::Vector a, isa::Vector b, const ProductOperands& product);

}  // namespace qkiln::kernels
