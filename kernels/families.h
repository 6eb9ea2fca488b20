#pragma once

// The choice between the families of convolution kernels. Each packs weights its own way, so it is made once for all
// the plans that will use them.

#include <array>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "kernels/cropped/format.h"
#include "kernels/dense/format.h"
#include "kernels/depthwise/format.h"
#include "kernels/direct/format.h"
#include "kernels/winograd/format.h"

namespace qkiln::kernels {

using AnyFormat = std::variant<dense::Format, cropped::Format, direct::Format, depthwise::Format, winograd::Format>;

/// What a family asked for the weights, or why it could not take them.
struct Bid {
  std::string_view family{};  ///< Empty if it was not asked.
  double cycles = 0;
  std::string_view refusal{};
};

struct Choice {
  /// Each names another family, and says why it lost.
  [[nodiscard]] std::vector<std::string> passed_over() const;

  AnyFormat format{};
  double cycles = 0;
  std::array<Bid, std::variant_size_v<AnyFormat>> bids{};  ///< In the order of `AnyFormat`.
};

/// The format with the least estimated cost on the expected input.
[[nodiscard]] Choice choose_family(const WeightReader& weights, const isa::Target& target);

[[nodiscard]] PackedBlock pack(const Choice& choice, const WeightReader& weights, const isa::Target& target);

}  // namespace qkiln::kernels
