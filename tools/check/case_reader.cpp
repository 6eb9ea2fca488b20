#include "check/case_reader.h"

#include <algorithm>

#include "files/npy.h"

namespace qkiln::tools {
namespace {

/// A tensor's type as files name it.
std::string stored_name(DataType type) { return is_half(type) ? "u16" : std::string(to_string(type)); }

Tensor read_inline_tensor(const JsonValue& object) {
  using enum DataType;
  object.allow_keys({"type", "shape", "values"});
  const auto type = read_choice<DataType>(
      object.at("type"), {{"u8", u8}, {"s8", s8}, {"u16", f16}, {"s16", s16}, {"s32", s32}, {"f32", f32}});
  const Dims shape = object.at("shape").dims();
  const std::int64_t count = at_place(object.place(), [&] { return checked_count(type, shape); });
  const JsonValue values = object.at("values");
  if (std::cmp_not_equal(values.size(), count)) {
    values.fail("the shape " + join_dims(shape) + " needs " + std::to_string(count) + " values in one flat list, not " +
                std::to_string(values.size()));
  }
  Tensor tensor = Tensor::filled(type, shape);
  const Bounds bounds = bounds_of(type);
  for (std::int64_t index = 0; index < count; ++index) {
    const JsonValue item = values.item(index);
    tensor.set(index, type == f32 ? item.real32()
                                  : static_cast<double>(item.integer(static_cast<std::int64_t>(bounds.lowest),
                                                                     static_cast<std::int64_t>(bounds.highest))));
  }
  return tensor;
}

}  // namespace

Dims optional_dims(const JsonValue& object, const std::string& key) {
  const auto value = object.find(key);
  return value ? value->dims() : Dims{};
}

std::int32_t optional_integer(const JsonValue& object, const std::string& key) {
  const auto value = object.find(key);
  return value ? value->integer32() : 0;
}

Affine read_affine(const JsonValue& object, const std::string& prefix) {
  const auto scale = object.find(prefix + "scale");
  return {.scale = scale ? scale->real32() : 1, .zero_point = optional_integer(object, prefix + "zero_point")};
}

Padding read_padding(const JsonValue& object) {
  Padding padding;
  padding.begin = optional_dims(object, "pad_begin");
  padding.end = optional_dims(object, "pad_end");
  return padding;
}

bool optional_flag(const JsonValue& object, const std::string& key) {
  const auto value = object.find(key);
  return value && value->boolean();
}

AddValues read_add_values(const JsonValue& object) {
  return {.a = read_affine(object, "a_"),
          .b = read_affine(object, "b_"),
          .dst = read_affine(object, "dst_"),
          .fused_constant = optional_flag(object, "fused_constant")};
}

Dims spatial_sizes(const Tensor& tensor) { return {tensor.shape.begin() + 1, tensor.shape.end() - 1}; }

Case CaseReader::read() {
  case_.name = object_.at("name").string();
  if (const auto refused = object_.find("refused")) case_.refused = refused->boolean();
  if (const auto tolerance = object_.find("tolerance")) {
    case_.tolerance = tolerance->real();
    if (!tolerance->is_number() || *case_.tolerance < 0) tolerance->fail("expected a number of at least 0");
  }
  const auto read_operation =
      read_choice<void (CaseReader::*)()>(object_.at("op"), {{"conv", &CaseReader::read_convolution},
                                                             {"conv_transpose", &CaseReader::read_convolution},
                                                             {"matmul", &CaseReader::read_matmul},
                                                             {"dynamic_quantize", &CaseReader::read_dynamic_quantize},
                                                             {"reorder", &CaseReader::read_reorder},
                                                             {"pool", &CaseReader::read_pooling},
                                                             {"add", &CaseReader::read_add},
                                                             {"elementwise", &CaseReader::read_elementwise},
                                                             {"resize", &CaseReader::read_resize},
                                                             {"normalize", &CaseReader::read_normalization}});
  (this->*read_operation)();
  return std::move(case_);
}

void CaseReader::allow_keys(std::vector<std::string_view> keys) const {
  for (const char* common : {"name", "op", "source", "expected", "tolerance", "refused"}) keys.emplace_back(common);
  object_.allow_keys(keys);
}

Tensor CaseReader::tensor(const JsonValue& value) const {
  if (!value.is_string()) return read_inline_tensor(value);
  std::string relative = value.string();
  std::ranges::replace(relative, '\\', '/');  // As written on Windows.
  return at_place(value.place(), [&] { return read_npy((folder_ / relative).string()); });
}

Tensor CaseReader::tensor(const JsonValue& value, DataType type) const {
  Tensor result = tensor(value);
  if (stored_name(result.type) != stored_name(type)) {
    value.fail("expected a tensor of " + stored_name(type) + ", found " + stored_name(result.type));
  }
  if (result.is_float16 && type != DataType::f16) value.fail("expected the bits of bf16 as uint16, found float16");
  result.type = type;
  return result;
}

Tensor CaseReader::image(const JsonValue& value) const {
  Tensor result = tensor(value);
  if (result.shape.size() < 3) value.fail("the shape " + join_dims(result.shape) + " has no spatial axis");
  return result;
}

std::vector<float> CaseReader::read_bound(const std::optional<JsonValue>& bound) const {
  if (!bound) return {};
  const bool is_infinity = bound->is_string() && (bound->string() == "inf" || bound->string() == "-inf");
  if (bound->is_number() || is_infinity) return {bound->real32()};
  const Tensor bounds = tensor(*bound);
  if (is_half(bounds.type)) bound->fail("expected a tensor of f32 or of signed or 8-bit integers, found u16");
  return bounds.to_vector<float>();
}

void CaseReader::read_expected(DataType type) {
  if (!case_.refused) case_.expected.dst = tensor(object_.at("expected"), type);
}

}  // namespace qkiln::tools
