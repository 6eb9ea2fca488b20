#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "qkiln/types.h"

namespace qkiln::ort {

[[nodiscard]] inline bool is_8_bit(std::optional<DataType> type) {
  return type == DataType::u8 || type == DataType::s8;
}
[[nodiscard]] inline float lowest_of(DataType type) { return type == DataType::s8 ? -128 : 0; }
[[nodiscard]] inline float highest_of(DataType type) { return type == DataType::s8 ? 127 : 255; }

[[nodiscard]] inline std::int64_t product_of(std::span<const std::int64_t> dims) {
  return std::accumulate(dims.begin(), dims.end(), std::int64_t{1}, std::multiplies<>());
}

/// ONNX's QuantizeLinear, with the result as a whole f32. With a positive scale it never reverses an order, so it
/// commutes with minimum and maximum: that is what makes clamps and max pooling exact on the stored values.
[[nodiscard]] inline float quantize(float real, Affine affine, DataType type) {
  const float steps = real / affine.scale;
  const float stored = (std::isnan(steps) ? 0 : std::rint(steps)) + static_cast<float>(affine.zero_point);
  return std::clamp(stored, lowest_of(type), highest_of(type));
}

/// The byte that holds a stored value, and back.
[[nodiscard]] inline std::uint8_t byte_of(float stored) { return static_cast<std::uint8_t>(static_cast<int>(stored)); }
[[nodiscard]] inline float stored_in(std::uint8_t byte, DataType type) {
  return type == DataType::s8 ? static_cast<float>(static_cast<std::int8_t>(byte)) : static_cast<float>(byte);
}

/// The same real values as `affine` gives, once `shift` has been added to everything that is stored.
[[nodiscard]] inline Affine shifted(Affine affine, std::int32_t shift) {
  return {affine.scale, affine.zero_point + shift};
}

/// ONNX's DequantizeLinear.
[[nodiscard]] inline float dequantize(float stored, Affine affine) {
  return (stored - static_cast<float>(affine.zero_point)) * affine.scale;
}

/// Replaces `numbers` with the elements of an f32, s32, s8 or u8 buffer. It allocates only if `numbers` must grow.
template <class Number>
void read_numbers(DataType type, ConstBuffer buffer, std::vector<Number>& numbers) {
  const auto read = [&]<class Element>(Element element) {
    numbers.resize(buffer.bytes / sizeof element);
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      std::memcpy(&element, static_cast<const std::byte*>(buffer.data) + (i * sizeof element), sizeof element);
      numbers[i] = static_cast<Number>(+element);
    }
  };
  switch (type) {
    case DataType::f32:
      return read(float{});
    case DataType::s32:
      return read(std::int32_t{});
    case DataType::s8:
      return read(std::int8_t{});
    default:
      return read(std::uint8_t{});
  }
}

/// The elements of a constant, and none for `no_tensor`.
template <class Number>
[[nodiscard]] std::vector<Number> numbers_of(const Graph& graph, TensorId id) {
  std::vector<Number> numbers;
  if (id != no_tensor) read_numbers(graph.values[id].type.value(), graph.values[id].constant.value(), numbers);
  return numbers;
}

/// Of a constant scale and an optional constant zero point, each of one element.
[[nodiscard]] inline Affine affine_of(const Graph& graph, TensorId scale, TensorId zero_point) {
  return {.scale = numbers_of<float>(graph, scale).at(0),
          .zero_point = zero_point == no_tensor ? 0 : numbers_of<std::int32_t>(graph, zero_point).at(0)};
}

/// From a list with one entry for all channels, or one for each.
template <class Number>
[[nodiscard]] Number for_channel(const std::vector<Number>& list, std::size_t channel) {
  return list.at(list.size() == 1 ? 0 : channel);
}

}  // namespace qkiln::ort
