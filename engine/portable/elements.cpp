#include "engine/portable/elements.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/data_type.h"
#include "kernels/output/curves.h"

namespace qkiln::engine::portable {
namespace {

template <class Value>
Value load(const std::byte* address) {
  Value value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class Value>
void store(std::byte* address, Value value) {
  std::memcpy(address, &value, sizeof value);
}

constexpr unsigned half_infinity = 0x7C00;

float from_half(unsigned bits) {
  const auto exponent = static_cast<int>(bits >> 10 & 0x1F);
  const auto fraction = static_cast<float>(bits & 0x3FF);
  float magnitude = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 0x1F) {
    magnitude = fraction == 0 ? std::numeric_limits<float>::infinity() : std::numeric_limits<float>::quiet_NaN();
  }
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

unsigned to_half(float value) {
  const unsigned sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return sign | half_infinity | 0x200;
  if (std::abs(value) >= 65536) return sign | half_infinity;
  // The rounded significand, with its leading bit, carries into the exponent by plain addition.
  const int exponent = std::ilogb(std::max(std::abs(value), 0x1p-14F));
  const auto significand = static_cast<unsigned>(round_even(std::ldexp(std::abs(value), 10 - exponent)));
  return sign | ((static_cast<unsigned>(exponent + 14) << 10) + significand);
}

unsigned to_bfloat(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if (std::isnan(value)) return bits >> 16 | 0x40;
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

std::int64_t to_integer(float whole) {
  return std::isnan(whole) ? 0 : static_cast<std::int64_t>(std::clamp(whole, -0x1p40F, 0x1p40F));
}

}  // namespace

std::int32_t load_integer(DataType type, const std::byte* address) {
  if (type == DataType::u8) return load<std::uint8_t>(address);
  if (type == DataType::s8) return load<std::int8_t>(address);
  return type == DataType::s16 ? load<std::int16_t>(address) : load<std::int32_t>(address);
}

float load_float(DataType type, const std::byte* address) {
  if (type == DataType::f32) return load<float>(address);
  if (type == DataType::f16) return from_half(load<std::uint16_t>(address));
  if (type == DataType::bf16) return std::bit_cast<float>(std::uint32_t{load<std::uint16_t>(address)} << 16);
  return static_cast<float>(load_integer(type, address));
}

void store_integer(DataType type, std::byte* address, std::int64_t value) {
  value = std::clamp<std::int64_t>(value, lowest(type), highest(type));
  if (is_byte(type)) {
    store(address, static_cast<std::uint8_t>(value));
  } else if (type == DataType::s16) {
    store(address, static_cast<std::int16_t>(value));
  } else {
    store(address, static_cast<std::int32_t>(value));
  }
}

void store_float(DataType type, std::byte* address, float value) {
  if (type == DataType::f32) {
    store(address, value);
  } else {
    store(address, static_cast<std::uint16_t>(type == DataType::f16 ? to_half(value) : to_bfloat(value)));
  }
}

std::int64_t round_even(float value) { return to_integer(std::nearbyint(value)); }
std::int64_t round_away(float value) { return to_integer(std::round(value)); }

float power_of_two(float exponent) {
  const float limited = std::clamp(exponent, -kernels::curve::limit, kernels::curve::limit);
  const float whole = std::nearbyint(limited);
  float power = 0;
  for (const float coefficient : kernels::curve::polynomial) power = power * (limited - whole) + coefficient;
  return std::ldexp(power, static_cast<int>(whole));
}

std::int64_t quantized_sum(std::int32_t a, std::int32_t b, const kernels::SumFactors& factors) {
  const float b_term = std::fma(static_cast<float>(b), factors.b_ratio, factors.offset);
  return round_even(std::fma(static_cast<float>(a), factors.a_ratio, b_term));
}

}  // namespace qkiln::engine::portable
