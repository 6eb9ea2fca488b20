#pragma once

// The choice between the families of convolution kernels. Each packs weights its own way, so it is made once for all
// the plans that will use them.

#include <string>
#include <variant>
#include <vector>

#include "kernels/cropped/format.h"
#include "kernels/dense/format.h"
#include "kernels/depthwise/format.h"
#include "kernels/winograd/format.h"

namespace qkiln::kernels {

using AnyFormat = std::variant<dense::Format, cropped::Format, depthwise::Format, winograd::Format>;

struct Choice {
  AnyFormat format{};
  double cycles = 0;
  std::vector<std::string> passed_over{};  ///< Each names another family, and says why it lost.
};

/// The format with the least estimated cost on the expected input.
[[nodiscard]] Choice choose_family(const WeightReader& weights, const isa::Target& target);

[[nodiscard]] PackedBlock pack(const Choice& choice, const WeightReader& weights, const isa::Target& target);

}  // namespace qkiln::kernels
