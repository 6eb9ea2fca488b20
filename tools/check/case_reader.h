#pragma once

// What the readers of all operations' cases share.

#include <filesystem>
#include <initializer_list>
#include <utility>

#include "check/case.h"
#include "check/json_value.h"

namespace qkiln::tools {

template <class T>
T read_choice(const JsonValue& value, std::initializer_list<std::pair<std::string_view, T>> choices) {
  const std::string text = value.string();
  std::string known;
  for (const auto& [name, choice] : choices) {
    if (name == text) return choice;
    known.append(known.empty() ? "" : ", ").append(name);
  }
  value.fail(in_quotes(text) + " is not one of " + known);
}

Dims optional_dims(const JsonValue& object, const std::string& key);
std::int32_t optional_integer(const JsonValue& object, const std::string& key);
bool optional_flag(const JsonValue& object, const std::string& key);
/// Reads PREFIXscale and PREFIXzero_point.
Affine read_affine(const JsonValue& object, const std::string& prefix);
AddValues read_add_values(const JsonValue& object);
Padding read_padding(const JsonValue& object);
Dims spatial_sizes(const Tensor& tensor);

/// Turns one JSON object into a case.
class CaseReader {
 public:
  CaseReader(JsonValue object, std::filesystem::path folder) : object_(std::move(object)), folder_(std::move(folder)) {}

  Case read();

 private:
  void allow_keys(std::vector<std::string_view> keys) const;
  [[nodiscard]] Tensor tensor(const JsonValue& value) const;
  [[nodiscard]] Tensor tensor(const JsonValue& value, DataType type) const;
  /// A tensor with 1 to 3 spatial axes between two others.
  [[nodiscard]] Tensor image(const JsonValue& value) const;
  [[nodiscard]] std::vector<float> read_bound(const std::optional<JsonValue>& bound) const;
  void read_expected(DataType type);

  template <class T>
  [[nodiscard]] std::vector<T> list(const JsonValue& value) const {
    return tensor(value, std::is_same_v<T, float> ? DataType::f32 : DataType::s32).template to_vector<T>();
  }

  template <class T>
  [[nodiscard]] std::vector<T> optional_list(const std::string& key) const {
    const auto value = object_.find(key);
    return value ? list<T>(*value) : std::vector<T>{};
  }

  // read_layers.cpp
  /// Fills one field of every entry from a tensor that has one value for all of them, or one for each.
  template <class Entry>
  void read_field(const JsonValue& value, std::vector<Entry>& entries, std::int32_t Entry::* field) const;
  Rescale read_rescale(const JsonValue& rescale, OutputValues& values) const;
  Activation read_activation(const JsonValue& activation, DataType dst_type, OutputValues& values) const;
  [[nodiscard]] ResidualProblem read_residual(const JsonValue& residual) const;
  /// Reads `expected`, and all that a convolution and a matrix product do with their sums.
  template <class Desc>
  void read_output_stage(Desc& desc, OutputValues& values);
  /// The scales and zero points that come with the source, for the dynamic rescale.
  [[nodiscard]] std::vector<Affine> read_src_affines() const;
  void read_convolution();
  void read_matmul();

  // read_operations.cpp
  template <class T>
  void read_axis_values(const std::string& key, std::optional<AxisValues<T>>& result) const;
  void read_reorder();
  void read_dynamic_quantize();
  void read_pooling();
  void read_add();
  void read_elementwise();
  void read_resize();
  void read_normalization();

  JsonValue object_;
  std::filesystem::path folder_;
  Case case_;
};

}  // namespace qkiln::tools
