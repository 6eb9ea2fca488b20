#pragma once

#include <cstddef>

#include "isa/base/tiled_kernel.h"
#include "qkiln/add.h"

namespace qkiln::kernels {

/// A validated `AddDesc`, with every pixel stride given.
using AddProblem = AddDesc;

/// Each output is `fma(a, a_ratio, fma(b, b_ratio, offset))`, rounded and saturated.
struct AddCall {
  const std::byte* a = nullptr;
  const std::byte* b = nullptr;
  std::byte* dst = nullptr;
  float a_ratio = 1;
  float b_ratio = 1;
  float offset = 0;
};

class AddKernel : public TiledKernel {
 public:
  virtual void run(const AddCall& call, Range tiles) const = 0;
};

}  // namespace qkiln::kernels
