#include "files/tensor.h"

#include <algorithm>
#include <limits>

namespace qkiln::tools {
namespace {

/// Calls `body` with a value of the C++ type that stores an element.
template <class Body>
auto with_storage(DataType type, const Body& body) {
  switch (type) {
    case DataType::f32:
      return body(float{});
    case DataType::s32:
      return body(std::int32_t{});
    case DataType::s16:
      return body(std::int16_t{});
    case DataType::s8:
      return body(std::int8_t{});
    case DataType::u8:
      return body(std::uint8_t{});
    default:
      return body(std::uint16_t{});
  }
}

}  // namespace

std::int64_t checked_count(DataType type, const Dims& shape) {
  if (shape.size() > max_tensor_rank) {
    throw InputError("a tensor has " + std::to_string(shape.size()) + " axes; the limit is " +
                     std::to_string(max_tensor_rank));
  }
  // Sizes of 0 are left out of the product, so that no part of an empty tensor's shape overflows either.
  const auto limit = static_cast<std::int64_t>(max_tensor_bytes) / size_of(type);
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (size < 0) throw InputError("the shape " + join_dims(shape) + " has a negative size");
    if (size > limit / count) {
      throw InputError("a tensor of shape " + join_dims(shape) + " is larger than the limit of " +
                       std::to_string(max_tensor_bytes / mebibyte) + " MiB");
    }
    count *= std::max<std::int64_t>(size, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : count;
}

Tensor Tensor::filled(DataType type, const Dims& shape, std::uint8_t fill) {
  return {.type = type, .shape = shape, .bytes = Bytes(checked_count(type, shape) * size_of(type), fill)};
}

double Tensor::get(std::int64_t index) const {
  return with_storage(type, [&](auto element) {
    std::memcpy(&element, &bytes[index * sizeof element], sizeof element);
    return static_cast<double>(element);
  });
}

void Tensor::set(std::int64_t index, double value) {
  with_storage(type, [&]<class T>(T element) {
    element = static_cast<T>(value);
    std::memcpy(&bytes[index * sizeof element], &element, sizeof element);
  });
}

Bounds bounds_of(DataType type) {
  return with_storage(type, []<class T>(T /*element*/) {
    return Bounds{.lowest = std::numeric_limits<T>::lowest(), .highest = std::numeric_limits<T>::max()};
  });
}

bool is_half(DataType type) { return type == DataType::f16 || type == DataType::bf16; }

bool is_integer(DataType type) { return type != DataType::f32 && !is_half(type); }

std::string join_dims(const Dims& dims) {
  std::string text;
  for (const std::int64_t size : dims) text.append(text.empty() ? "" : "x").append(std::to_string(size));
  return text.empty() ? "()" : text;
}

}  // namespace qkiln::tools
