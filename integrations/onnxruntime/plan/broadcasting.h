#pragma once

// Brings two operands into the forms that the element-wise kernel takes. It reads `a` in full, and can repeat only `b`.

#include "plan/planner.h"
#include "qkiln/elementwise.h"

namespace qkiln::ort {

/// The kernel's tensors. Each has `pixels(layout)`, unless `b` is a scalar.
struct CombineViews {
  View a;
  View b;
  View dst;
  Layout layout = Layout::row_major;
  OperandShape b_shape = OperandShape::tensor;
};

/// Whether the tensor has an element of its own for each of the result's.
[[nodiscard]] bool is_full(Planner& planner, TensorId id, const Dims& dims);

/// Defines the result, which must have elements. A `b` that the kernel cannot repeat is copied out.
[[nodiscard]] CombineViews place_operands(Planner& planner, TensorId a, TensorId b, const Dims& dims, TensorId result,
                                          DataType dst_type);

}  // namespace qkiln::ort
