#pragma once

// A nest whose innermost loop is short would leave most of each vector empty. These join that loop with its neighbour,
// or into one element.

#include <vector>

#include "reorder/loops.h"

namespace qkiln::reorder {

/// If only the values of a few channels keep the two inner loops from being one, it joins the pixels into rows, along
/// which the values repeat. Pixels that are left over get a nest of their own.
[[nodiscard]] std::vector<Nest> join_short_pixels(Nest nest, const Problem& problem);

/// A plain copy may move an innermost loop of 2 or 4 bytes as one element. It does if that makes it a transpose, as
/// between weights with their inputs last and blocks of four inputs. Returns the bytes that an element then has.
[[nodiscard]] int join_elements(Nest& nest, int bytes);

}  // namespace qkiln::reorder
