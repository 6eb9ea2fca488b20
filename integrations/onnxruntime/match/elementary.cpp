#include "match/elementary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace qkiln::ort::elementary {
namespace {

using std::numbers::ln2;
using std::numbers::pi;

/// The sum of terms of which the n-th, from 1, is the one before it times `ratio(n)`, until they no longer count.
double series(double term, const auto& ratio) {
  double sum = 0;
  for (double n = 1; sum + term != sum && std::isfinite(sum); ++n) {
    sum += term;
    term *= ratio(n);
  }
  return sum;
}

}  // namespace

double exp(double x) {
  if (std::isnan(x)) return x;
  const double limited = std::clamp(x, -1000.0, 1000.0);
  const double rest = std::remainder(limited, ln2);
  const auto exponent = static_cast<int>(std::nearbyint((limited - rest) / ln2));
  return std::ldexp(series(1, [&](double n) { return rest / n; }), exponent);
}

double log(double x) {
  if (x == 0) return -HUGE_VAL;
  if (x < 0 || !std::isfinite(x)) return x > 0 ? x : std::nan("");
  const int exponent = std::ilogb(x * std::numbers::sqrt2);
  const double fraction = std::ldexp(x, -exponent);
  const double z = (fraction - 1) / (fraction + 1);
  return exponent * ln2 + 2 * series(z, [&](double n) { return z * z * (2 * n - 1) / (2 * n + 1); });
}

double pow(double base, double exponent) {
  if (exponent == 0 || base == 1) return 1;
  if (exponent == 2) return base * base;
  if (base < 0 && exponent != std::trunc(exponent)) return std::nan("");
  const double magnitude = exp(exponent * log(std::abs(base)));
  return base < 0 && std::fmod(exponent, 2) != 0 ? -magnitude : magnitude;
}

double tanh(double x) { return std::abs(x) < 1e-5 ? x : 1 - 2 / (exp(2 * x) + 1); }

double erf(double x) {
  if (std::abs(x) > 6) return std::copysign(1, x);
  return 2 * std::numbers::inv_sqrtpi * exp(-x * x) * series(x, [&](double n) { return 2 * x * x / (2 * n + 1); });
}

double sin(double x) {
  const double angle = std::remainder(x, 2 * pi);
  return series(angle, [&](double n) { return -angle * angle / (2 * n * (2 * n + 1)); });
}

double cos(double x) { return sin(std::remainder(x, 2 * pi) + pi / 2); }

}  // namespace qkiln::ort::elementary
