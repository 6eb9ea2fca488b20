#include "kernels/output/curves.h"

#include <algorithm>
#include <cmath>

#include "base/data_type.h"

namespace qkiln::kernels {
namespace {

/// `e^x` as `2^exponent * (1 + fraction)`. libm's last bit may differ between systems, and this one's cannot.
struct Exponential {
  /// For `x <= 0`.
  explicit Exponential(double x) {
    constexpr double negligible = -800;
    constexpr int terms = 18;
    x = std::max(x, negligible);
    exponent = static_cast<int>(std::nearbyint(x * std::numbers::log2e));
    const double rest = x - exponent * std::numbers::ln2;
    for (int power = terms; power > 0; --power) fraction = (fraction + 1) * rest / power;
  }

  [[nodiscard]] double value() const { return std::ldexp(1 + fraction, exponent); }
  [[nodiscard]] double less_one() const { return exponent == 0 ? fraction : value() - 1; }

  int exponent = 0;
  double fraction = 0;
};

double hyperbolic_tangent(double x) {
  const double less_one = Exponential(-2 * std::abs(x)).less_one();
  return std::copysign(less_one / (less_one + 2), x);
}

double sigmoid(double x) {
  const double power = Exponential(-std::abs(x)).value();
  return (x < 0 ? power : 1) / (1 + power);
}

}  // namespace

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
    const double real = spec.activation == Activation::tanh ? hyperbolic_tangent(argument) : sigmoid(argument);
    const double result = std::nearbyint(real / values.after_activation.scale) + values.after_activation.zero_point;
    entry = static_cast<std::uint8_t>(static_cast<int>(std::clamp<double>(result, low, high)));
  }
  return table;
}

}  // namespace qkiln::kernels
