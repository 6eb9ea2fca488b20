#pragma once

#include <string>

#include "engine/validation/common.h"
#include "kernels/convolution.h"
#include "qkiln/matmul.h"

namespace qkiln::engine {

inline constexpr const char* matmul_subject = "matmul: ";

/// As the weights of a 1x1 convolution, without their data. The view refers to the descriptor.
[[nodiscard]] kernels::WeightsView validate(const MatrixDesc& desc);
/// The rows of one matrix of weights in memory.
[[nodiscard]] Rows rows_of(const MatrixDesc& desc);

/// The matrices of one operand.
struct Matrices {
  Rows all{};       ///< One long row, unless the rows of all matrices are evenly spaced.
  Index pitch = 0;  ///< Bytes from one matrix to the next.
};

struct ValidMatMul {
  /// One product of the batch, with at least one row. Products that can be are joined into one.
  kernels::ConvolutionProblem problem{};
  Index products = 0;
  Matrices src{};
  Matrices weights{};  ///< Empty if they are packed.
  Matrices dst{};
  Index affines = 0;  ///< How many a call must have.
};

[[nodiscard]] ValidMatMul validate(const MatMulDesc& desc, const MatrixDesc& weights, bool is_packed);

/// The problem as one line of text.
[[nodiscard]] std::string describe(const MatrixDesc& weights, const MatMulDesc& desc);

}  // namespace qkiln::engine
