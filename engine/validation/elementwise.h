#pragma once

#include <string>

#include "engine/validation/common.h"
#include "kernels/elementwise/problem.h"

namespace qkiln::engine {

struct ValidElementwise {
  ElementwiseKind kind = ElementwiseKind::table;  ///< As it was given.
  kernels::ElementwiseProblem problem{};
  Rows a{};
  Rows b{};  ///< None if the kind does not read it.
  Rows dst{};
};

[[nodiscard]] ValidElementwise validate(const char* subject, const ElementwiseDesc& desc);
/// The call refers to the values.
[[nodiscard]] kernels::ElementwiseCall validate(const char* subject, const ValidElementwise& valid,
                                                const ElementwiseBuffers& buffers, const ElementwiseValues& values);

[[nodiscard]] kernels::SumFactors sum_factors(const char* subject, const AddValues& values, DataType src_type,
                                              DataType dst_type);

/// The problem as one line of text.
[[nodiscard]] std::string describe(const ElementwiseDesc& desc);

}  // namespace qkiln::engine
