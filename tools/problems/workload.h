#pragma once

#include <optional>
#include <string>

#include "files/shape_list.h"
#include "problems/job.h"
#include "problems/problem.h"
#include "problems/random.h"

namespace qkiln::tools {

/// A layer of a list, with the values that docs/formats.md prescribes.
ConvolutionProblem make_layer(const LayerShape& layer, Random& random);

Problem make_operation(const OperationShape& shape, Random& random);

/// The same for any row. A row always gets the same values. Throws if it is illegal or beyond the limits.
Problem make_workload(const ListRow& row);

struct Cost {
  double multiply_adds = 0;  ///< Padded taps count, and inserted zeros do not. 0 for all but layers and products.
  double bytes = 0;          ///< Source, weights and destination, once each.
};

Cost cost_of(const Problem& workload, const Job& job);

/// Compares with portable: everything, or for a large layer evenly spread shares, so that it stays quick.
std::optional<std::string> find_mismatch(const Problem& workload, const Cost& cost, const Output& actual);

}  // namespace qkiln::tools
