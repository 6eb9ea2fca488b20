#pragma once

/// Elementary functions from sums and products alone. libm's last bit differs between systems and processors, and a
/// table that is built from it could too. These are good to about 1e-14, far finer than the f32 that they end in.
namespace qkiln::ort::elementary {

[[nodiscard]] double exp(double x);
[[nodiscard]] double log(double x);
[[nodiscard]] double pow(double base, double exponent);
[[nodiscard]] double tanh(double x);
[[nodiscard]] double erf(double x);
[[nodiscard]] double sin(double x);
[[nodiscard]] double cos(double x);

}  // namespace qkiln::ort::elementary
