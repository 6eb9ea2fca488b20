#pragma once

#include "graph/operations.h"
#include "plan/planner.h"

/// A function per kind of operation, which defines its results and adds the steps, if any, that compute them.
namespace qkiln::ort {

// lower_convolution.cpp
void lower(Planner& planner, const op::Convolve& convolve, const Operation& operation);

// lower_kernels.cpp
void lower(Planner& planner, const op::Clamp& clamp, const Operation& operation);
void lower(Planner& planner, const op::MaxPool& pool, const Operation& operation);
void lower(Planner& planner, const op::GlobalAverage& average, const Operation& operation);

// lower_sum.cpp
void lower(Planner& planner, const op::Sum& sum, const Operation& operation);

// lower_movement.cpp
void lower(Planner& planner, const op::Convert& convert, const Operation& operation);
void lower(Planner& planner, const op::Pad& pad, const Operation& operation);
void lower(Planner& planner, const op::Concat& concat, const Operation& operation);
void lower(Planner& planner, const op::Split& split, const Operation& operation);
void lower(Planner& planner, const op::Transpose& transpose, const Operation& operation);
void lower(Planner& planner, const op::Reshape& reshape, const Operation& operation);

}  // namespace qkiln::ort
