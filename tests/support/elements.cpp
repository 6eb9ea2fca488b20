#include "support/elements.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <numeric>
#include <stdexcept>

namespace qkiln::testing {
namespace {

/// An IEEE 754 binary format of 16 bits.
struct ShortFloat {
  int fraction_bits;
  int bias;

  [[nodiscard]] int infinity() const { return ((2 * bias) + 1) << fraction_bits; }

  [[nodiscard]] double decode(std::uint16_t bits) const {
    const int magnitude = bits & 0x7FFF;
    const double sign = bits == magnitude ? 1 : -1;
    if (magnitude > infinity()) return std::numeric_limits<double>::quiet_NaN();
    if (magnitude == infinity()) return sign * std::numeric_limits<double>::infinity();
    const int exponent = std::max(magnitude >> fraction_bits, 1);
    return sign * std::ldexp(magnitude - ((exponent - 1) << fraction_bits), exponent - bias - fraction_bits);
  }

  [[nodiscard]] std::uint16_t encode(double value) const {
    if (std::isnan(value)) return 0x7FFF;
    const int exponent = std::clamp(std::ilogb(value), 1 - bias, bias + 1);
    const double steps = std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent));
    const double magnitude = std::min<double>(((exponent + bias - 1) << fraction_bits) + steps, infinity());
    return static_cast<std::uint16_t>(magnitude + (std::signbit(value) ? 0x8000 : 0));
  }
};

constexpr ShortFloat half{.fraction_bits = 10, .bias = 15};
constexpr ShortFloat brain{.fraction_bits = 7, .bias = 127};

template <class T>
std::size_t byte_offset(ConstBuffer buffer, std::int64_t index) {
  if (static_cast<std::size_t>(index) >= buffer.bytes / sizeof(T)) {
    throw std::out_of_range("element " + std::to_string(index) + " is outside its buffer");
  }
  return index * sizeof(T);
}

template <class T>
T read(ConstBuffer buffer, std::int64_t index) {
  T value;
  std::memcpy(&value, static_cast<const char*>(buffer.data) + byte_offset<T>(buffer, index), sizeof value);
  return value;
}

template <class T>
void write(Buffer buffer, std::int64_t index, T value) {
  std::memcpy(static_cast<char*>(buffer.data) + byte_offset<T>(buffer, index), &value, sizeof value);
}

template <class T>
T saturated(double value) {
  return static_cast<T>(std::clamp<double>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

}  // namespace

bool is_integer(DataType type) { return type != DataType::f32 && type != DataType::f16 && type != DataType::bf16; }

std::int32_t lowest(DataType type) { return type == DataType::u8 ? 0 : -highest(type) - 1; }

std::int32_t highest(DataType type) {
  return type == DataType::u8 ? 255 : std::numeric_limits<std::int32_t>::max() >> (32 - (8 * size_of(type)));
}

double load(ConstBuffer buffer, DataType type, std::int64_t index) {
  switch (type) {
    case DataType::f32:
      return read<float>(buffer, index);
    case DataType::f16:
      return half.decode(read<std::uint16_t>(buffer, index));
    case DataType::bf16:
      return brain.decode(read<std::uint16_t>(buffer, index));
    case DataType::s32:
      return read<std::int32_t>(buffer, index);
    case DataType::s16:
      return read<std::int16_t>(buffer, index);
    case DataType::s8:
      return read<std::int8_t>(buffer, index);
    case DataType::u8:
      return read<std::uint8_t>(buffer, index);
  }
  throw std::invalid_argument("unknown type");
}

void store(Buffer buffer, DataType type, std::int64_t index, double value) {
  switch (type) {
    case DataType::f32:
      write(buffer, index, static_cast<float>(value));
      break;
    case DataType::f16:
      write(buffer, index, half.encode(value));
      break;
    case DataType::bf16:
      write(buffer, index, brain.encode(value));
      break;
    case DataType::s32:
      write(buffer, index, saturated<std::int32_t>(value));
      break;
    case DataType::s16:
      write(buffer, index, saturated<std::int16_t>(value));
      break;
    case DataType::s8:
      write(buffer, index, saturated<std::int8_t>(value));
      break;
    case DataType::u8:
      write(buffer, index, saturated<std::uint8_t>(value));
      break;
  }
}

void unify_nans(Buffer buffer, DataType type) {
  if (is_integer(type)) return;
  const auto count = static_cast<std::int64_t>(buffer.bytes) / size_of(type);
  for (std::int64_t i = 0; i < count; ++i) {
    if (std::isnan(load(buffer, type, i))) store(buffer, type, i, std::numeric_limits<double>::quiet_NaN());
  }
}

std::int64_t product(std::span<const std::int64_t> dims) {
  return std::accumulate(dims.begin(), dims.end(), std::int64_t{1}, std::multiplies());
}

bool advance(Dims& index, const Dims& dims) {
  for (std::size_t axis = dims.size(); axis-- > 0;) {
    if (++index[axis] < dims[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

std::string dims_text(const Dims& dims) {
  std::string text;
  for (const std::int64_t dim : dims) text.append(text.empty() ? "" : "x").append(std::to_string(dim));
  return text.empty() ? "-" : text;
}

}  // namespace qkiln::testing
