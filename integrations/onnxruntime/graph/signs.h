#pragma once

// Kernels multiply unsigned bytes, so they copy or flip an s8 source first, and an s8 sum may have to pass through u8
// to round as it must. A tensor with 128 added to it, and to its zero point, means the same numbers and needs neither.

#include <vector>

#include "graph/operations.h"

namespace qkiln::ort {

/// Replaces s8 tensors by new ones of u8, wherever that changes no result and takes no further step. Tables that only
/// changed the type may then change nothing.
void make_unsigned(Graph& graph, std::vector<Operation>& operations, const std::vector<TensorId>& outputs);

}  // namespace qkiln::ort
