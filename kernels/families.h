#pragma once

// The choice between the families of convolution kernels. Each packs weights its own way, so it is made once for all
// the plans that will use them.

#include <string>
#include <variant>
#include <vector>

#include "base/aligned.h"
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

/// Weights in one format, as one block of memory: the channels' sums, and then the family's own bytes.
class PackedBlock {
 public:
  PackedBlock(const AnyFormat& format, const WeightReader& weights, const isa::Target& target);

  [[nodiscard]] std::size_t size_bytes() const { return bytes_.size(); }
  [[nodiscard]] PackedView view() const;

 private:
  [[nodiscard]] std::size_t sums_bytes() const { return round_up(channels_ * sizeof(ChannelSum), cache_line); }

  std::size_t channels_;
  Aligned<std::byte> bytes_;
};

}  // namespace qkiln::kernels
