#pragma once

// The definition of tanh and sigmoid, which every backend follows to the bit.

#include <array>
#include <cstdint>
#include <numbers>

#include "kernels/convolution.h"

namespace qkiln::kernels {

/// In f32, both come from `e = 2^t`, with `t = clamp(v * rate, -limit, limit)`: sigmoid is `1 / (1 + e)` and tanh is
/// `(1 - e) / (1 + e)`. `e` is a polynomial of `t - even(t)` in Horner's form, with `even(t)` added to its exponent.
namespace curve {

inline constexpr float sigmoid_rate = -std::numbers::log2e_v<float>;
inline constexpr float tanh_rate = 2 * sigmoid_rate;
inline constexpr float limit = 125;
/// The Taylor series of 2^x, highest power first: ln(2)^n / n!.
inline constexpr std::array polynomial{
    1.54035304e-4F, 1.33335581e-3F, 9.61812911e-3F, 5.55041087e-2F, 2.40226507e-1F, std::numbers::ln2_v<float>, 1.0F};

}  // namespace curve

/// Whether the activation ends in a look-up of the stored byte.
constexpr bool uses_table(const OutputSpec& spec) {
  return spec.type != DataType::f32 && (spec.activation == Activation::tanh || spec.activation == Activation::sigmoid ||
                                        spec.activation == Activation::table);
}

/// The table for such an activation, indexed by the bits of the byte.
[[nodiscard]] std::array<std::uint8_t, 256> activation_table(const OutputSpec& spec, const QuantizationValues& values);

}  // namespace qkiln::kernels
