#include "problems/compare.h"

#include <bit>
#include <cmath>
#include <iomanip>
#include <limits>
#include <sstream>

namespace qkiln::tools {
namespace {

double decode_f16(std::uint32_t bits) {
  const auto exponent = static_cast<int>(bits >> 10 & 31);
  const std::uint32_t fraction = bits & 1023;
  double magnitude = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 31) magnitude = fraction == 0 ? std::numeric_limits<double>::infinity() : std::nan("");
  return bits >> 15 ? -magnitude : magnitude;
}

double value_at(const Tensor& tensor, std::int64_t index) {
  const double stored = tensor.get(index);
  if (tensor.type == DataType::f16) return decode_f16(static_cast<std::uint32_t>(stored));
  if (tensor.type == DataType::bf16) return std::bit_cast<float>(static_cast<std::uint32_t>(stored) << 16);
  return stored;
}

bool agree(double actual, double expected, std::optional<double> tolerance) {
  if (std::isnan(actual) && std::isnan(expected)) return true;
  if (actual == expected && std::signbit(actual) == std::signbit(expected)) return true;
  return tolerance && std::abs(actual - expected) <= *tolerance;
}

std::string position_of(std::int64_t index, const Dims& shape) {
  std::string text;
  for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    text.insert(0, (axis == 0 ? "" : ", ") + std::to_string(index % shape[axis]));
  }
  return '[' + text + ']';
}

}  // namespace

std::optional<std::string> first_difference(const Tensor& actual, const Tensor& expected,
                                            std::optional<double> tolerance) {
  const std::int64_t count = expected.count();
  if (actual.count() != count) {
    return "there are " + std::to_string(actual.count()) + " elements, expected " + std::to_string(count);
  }
  if (actual.bytes == expected.bytes) return std::nullopt;

  std::int64_t first = 0;
  std::int64_t differing = 0;
  for (std::int64_t index = 0; index < count; ++index) {
    if (!agree(value_at(actual, index), value_at(expected, index), tolerance) && differing++ == 0) first = index;
  }
  if (differing == 0) return std::nullopt;
  std::ostringstream text;
  text << std::setprecision(10) << "element " << position_of(first, expected.shape) << " is " << value_at(actual, first)
       << ", expected " << value_at(expected, first) << " (" << differing << " of " << count << " differ)";
  return text.str();
}

}  // namespace qkiln::tools
