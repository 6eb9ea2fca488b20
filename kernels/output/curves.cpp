#include "kernels/output/curves.h"

#include <algorithm>
#include <cmath>

#include "base/data_type.h"

namespace qkiln::kernels {

std::array<std::uint8_t, 256> activation_table(const OutputSpec& spec, const QuantizationValues& values) {
  std::array<std::uint8_t, 256> table{};
  const int low = lowest(spec.type);
  const int high = highest(spec.type);
  for (int stored = low; stored <= high; ++stored) {
    std::uint8_t& entry = table[static_cast<std::uint8_t>(stored)];
    if (spec.activation == Activation::table) {
      entry = static_cast<const std::uint8_t*>(values.table.data)[stored - low];
      continue;
    }
    const double argument = (stored - values.dst_zero_point) * double{values.scale_before_activation};
    const double real = spec.activation == Activation::tanh ? std::tanh(argument) : 1 / (1 + std::exp(-argument));
    const double result = std::nearbyint(real / values.after_activation.scale) + values.after_activation.zero_point;
    entry = static_cast<std::uint8_t>(static_cast<int>(std::clamp<double>(result, low, high)));
  }
  return table;
}

}  // namespace qkiln::kernels
