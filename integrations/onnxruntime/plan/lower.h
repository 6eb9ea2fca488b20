#pragma once

#include "graph/operations.h"
#include "plan/planner.h"
#include "plan/shapes.h"

/// A function per kind of operation, which defines its results and adds the steps, if any, that compute them.
namespace qkiln::ort {

// lower_convolution.cpp
void lower(Planner& planner, const op::Convolve& convolve, const Operation& operation);

// lower_product.cpp: one that `is_batched`.
void lower_batched(Planner& planner, const op::Convolve& product, const Operation& operation);

// lower_elementwise.cpp
void lower(Planner& planner, const op::Table& table, const Operation& operation);
void lower(Planner& planner, const op::Clamp& clamp, const Operation& operation);
void lower(Planner& planner, const op::ScaleShift& scale_shift, const Operation& operation);
void lower(Planner& planner, const op::AddReals& sum, const Operation& operation);

// lower_combine.cpp
void lower(Planner& planner, const op::Combine& combine, const Operation& operation);

// lower_pooling.cpp
void lower(Planner& planner, const op::MaxPool& pool, const Operation& operation);
void lower(Planner& planner, const op::Average& average, const Operation& operation);

// lower_reduction.cpp
void lower(Planner& planner, const op::Reduce& reduce, const Operation& operation);

// lower_resize.cpp
void lower(Planner& planner, const op::Resize& resize, const Operation& operation);

// lower_normalization.cpp
void lower(Planner& planner, const op::Normalize& normalize, const Operation& operation);

// lower_pad.cpp
void lower(Planner& planner, const op::Pad& pad, const Operation& operation);

// lower_conversion.cpp
void lower(Planner& planner, const op::Convert& convert, const Operation& operation);
void lower(Planner& planner, const op::QuantizeDynamically& quantize, const Operation& operation);
void lower(Planner& planner, const op::FloorBias& floor, const Operation& operation);

// lower_movement.cpp
/// What a Slice, or the same on sizes, keeps of these dims.
[[nodiscard]] std::vector<Cut> cuts_of(const Planner& planner, const Operation& slice, Dims dims);
void lower(Planner& planner, const op::Slice& slice, const Operation& operation);
void lower(Planner& planner, const op::Pick& pick, const Operation& operation);
void lower(Planner& planner, const op::Expand& expand, const Operation& operation);
void lower(Planner& planner, const op::MoveBlocks& move, const Operation& operation);
void lower(Planner& planner, const op::Concat& concat, const Operation& operation);
void lower(Planner& planner, const op::Split& split, const Operation& operation);
void lower(Planner& planner, const op::Transpose& transpose, const Operation& operation);
void lower(Planner& planner, const op::Reshape& reshape, const Operation& operation);

// lower_sizes.cpp
void lower(Planner& planner, const op::Shape& shape, const Operation& operation);
void lower(Planner& planner, const op::Sizes& sizes, const Operation& operation);

}  // namespace qkiln::ort
