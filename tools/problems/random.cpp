#include "problems/random.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

namespace qkiln::tools {
namespace {

/// What `Tensor::set` takes for a value near this one. Cutting off bits is close enough for random data.
double storable(DataType type, double value) {
  if (type == DataType::f32) return value;
  const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
  if (type == DataType::bf16) return bits >> 16;
  const int exponent = std::clamp(static_cast<int>(bits >> 23 & 0xFF) - 127 + 15, 0, 30);
  return (bits >> 16 & 0x8000) | exponent << 10 | (bits >> 13 & 0x3FF);
}

}  // namespace

std::int64_t Random::between(std::int64_t lowest, std::int64_t highest) {
  return lowest + static_cast<std::int64_t>(bits_() % static_cast<std::uint64_t>(highest - lowest + 1));
}

std::int32_t Random::between32(std::int32_t lowest, std::int32_t highest) {
  return static_cast<std::int32_t>(between(lowest, highest));
}

std::int32_t Random::value_of(DataType type) {
  const Bounds bounds = bounds_of(type);
  return between32(static_cast<std::int32_t>(bounds.lowest), static_cast<std::int32_t>(bounds.highest));
}

double Random::real(double lowest, double highest) {
  return lowest + (highest - lowest) * (static_cast<double>(bits_() >> 11) * 0x1p-53);
}

double Random::normal(double deviation) {
  const double radius = std::sqrt(-2 * std::log(1 - real(0, 1)));  // Box and Muller's transform.
  return deviation * radius * std::cos(real(0, 2 * std::numbers::pi));
}

Tensor Random::bits(DataType type, const Dims& shape) {
  Tensor tensor = Tensor::filled(type, shape);
  for (std::size_t at = 0; at < tensor.bytes.size(); at += sizeof(std::uint64_t)) {
    const std::uint64_t word = bits_();
    std::memcpy(&tensor.bytes[at], &word, std::min(sizeof word, tensor.bytes.size() - at));
  }
  return tensor;
}

Tensor Random::reals(DataType type, const Dims& shape, Bounds bounds) {
  Tensor tensor = Tensor::filled(type, shape);
  for (std::int64_t index = 0, count = tensor.count(); index < count; ++index) {
    tensor.set(index, storable(type, real(bounds.lowest, bounds.highest)));
  }
  return tensor;
}

}  // namespace qkiln::tools
