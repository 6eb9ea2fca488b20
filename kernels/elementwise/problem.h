#pragma once

#include <cstddef>

#include "base/kernel.h"
#include "kernels/combination.h"
#include "qkiln/elementwise.h"

namespace qkiln::kernels {

/// A validated descriptor that is not empty, with every pixel stride given. `subtract` has become `add`.
using ElementwiseProblem = ElementwiseDesc;

constexpr bool reads_b(ElementwiseKind kind) {
  return kind != ElementwiseKind::table && kind != ElementwiseKind::scale_shift;
}

struct ElementwiseCall {
  const std::byte* a = nullptr;
  const std::byte* b = nullptr;
  std::byte* dst = nullptr;
  const ElementwiseValues& values;
  /// What the scales come to, for the kind that has them.
  SumFactors sum{};
  ProductFactors product{};
};

using ElementwiseKernel = Kernel<ElementwiseCall>;

}  // namespace qkiln::kernels
