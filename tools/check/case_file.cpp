#include "check/case_file.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "files/npy.h"

namespace qkiln::tools {
namespace {

constexpr std::size_t max_json_bytes = 64 * mebibyte;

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

/// A tensor's type as files name it.
std::string stored_name(DataType type) { return is_half(type) ? "u16" : std::string(to_string(type)); }

DataType read_data_type(const JsonValue& value) {
  const std::string name = value.string();
  return at_place(value.place(), [&] { return parse_data_type(name); });
}

Dims optional_dims(const JsonValue& object, const std::string& key) {
  const auto value = object.find(key);
  return value ? value->dims() : Dims{};
}

std::int32_t optional_integer(const JsonValue& object, const std::string& key) {
  const auto value = object.find(key);
  return value ? value->integer32() : 0;
}

/// Reads PREFIXscale and PREFIXzero_point.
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

std::vector<int> read_axes(const JsonValue& object) {
  std::vector<int> axes;
  if (const auto list = object.find("axes")) {
    for (std::size_t index = 0; index < list->size(); ++index) axes.push_back(list->item(index).integer32());
  }
  return axes;
}

Layout read_layout(const JsonValue& layout, DataType type) {
  if (layout.is_string()) return {.type = type, .name = layout.string()};
  layout.allow_keys({"strides", "offset"});
  const auto offset = layout.find("offset");
  const std::int64_t first = offset ? offset->integer() : 0;
  return {.type = type, .strides = layout.at("strides").dims(), .offset = first};
}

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

Dims spatial_sizes(const Tensor& tensor) { return {tensor.shape.begin() + 1, tensor.shape.end() - 1}; }

/// Turns one JSON object into a case.
class CaseReader {
 public:
  CaseReader(JsonValue object, std::filesystem::path folder) : object_(std::move(object)), folder_(std::move(folder)) {}

  Case read() {
    case_.name = object_.at("name").string();
    if (const auto refused = object_.find("refused")) case_.refused = refused->boolean();
    if (const auto tolerance = object_.find("tolerance")) {
      case_.tolerance = tolerance->real();
      if (!tolerance->is_number() || *case_.tolerance < 0) tolerance->fail("expected a number of at least 0");
    }
    const auto read_operation =
        read_choice<void (CaseReader::*)()>(object_.at("op"), {{"conv", &CaseReader::read_convolution},
                                                               {"reorder", &CaseReader::read_reorder},
                                                               {"pool", &CaseReader::read_pooling},
                                                               {"add", &CaseReader::read_add}});
    (this->*read_operation)();
    return std::move(case_);
  }

 private:
  void allow_keys(std::vector<std::string_view> keys) const {
    for (const char* common : {"name", "op", "source", "expected", "tolerance", "refused"}) keys.emplace_back(common);
    object_.allow_keys(keys);
  }

  [[nodiscard]] Tensor tensor(const JsonValue& value) const {
    if (!value.is_string()) return read_inline_tensor(value);
    std::string relative = value.string();
    std::ranges::replace(relative, '\\', '/');  // As written on Windows.
    return at_place(value.place(), [&] { return read_npy((folder_ / relative).string()); });
  }

  [[nodiscard]] Tensor tensor(const JsonValue& value, DataType type) const {
    Tensor result = tensor(value);
    if (stored_name(result.type) != stored_name(type)) {
      value.fail("expected a tensor of " + stored_name(type) + ", found " + stored_name(result.type));
    }
    result.type = type;
    return result;
  }

  /// A tensor with 1 to 3 spatial axes between two others.
  [[nodiscard]] Tensor image(const JsonValue& value) const {
    Tensor result = tensor(value);
    if (result.shape.size() < 3) value.fail("the shape " + join_dims(result.shape) + " has no spatial axis");
    return result;
  }

  template <class T>
  [[nodiscard]] std::vector<T> list(const JsonValue& value) const {
    return tensor(value, std::is_same_v<T, float> ? DataType::f32 : DataType::s32).template to_vector<T>();
  }

  template <class T>
  [[nodiscard]] std::vector<T> optional_list(const std::string& key) const {
    const auto value = object_.find(key);
    return value ? list<T>(*value) : std::vector<T>{};
  }

  /// Fills one field of every entry from a tensor that has one value for all of them, or one for each.
  template <class Entry>
  void read_field(const JsonValue& value, std::vector<Entry>& entries, std::int32_t Entry::* field) const {
    const auto values = list<std::int32_t>(value);
    if (values.empty()) value.fail("there are no values");
    if (entries.size() <= 1) entries.resize(values.size(), entries.empty() ? Entry{} : entries.front());
    if (values.size() != 1 && values.size() != entries.size()) {
      value.fail("expected 1 or " + std::to_string(entries.size()) + " values, found " + std::to_string(values.size()));
    }
    for (std::size_t index = 0; index < entries.size(); ++index) entries[index].*field = values[index % values.size()];
  }

  Rescale read_rescale(const JsonValue& rescale, OutputValues& values) const {
    using enum Rescale;
    const auto mode = read_choice<Rescale>(
        rescale.at("mode"),
        {{"float", floating}, {"double_rounding", double_rounding}, {"shift_multiply_shift", shift_multiply_shift}});
    if (mode == floating) {
      rescale.allow_keys({"mode", "multipliers"});
      values.multipliers = list<float>(rescale.at("multipliers"));
    } else if (mode == double_rounding) {
      rescale.allow_keys({"mode", "multipliers", "exponents"});
      read_field(rescale.at("multipliers"), values.double_rounding, &DoubleRounding::multiplier);
      read_field(rescale.at("exponents"), values.double_rounding, &DoubleRounding::exponent);
    } else {
      rescale.allow_keys({"mode", "pre_shifts", "multipliers", "post_shifts"});
      read_field(rescale.at("pre_shifts"), values.shift_multiply_shift, &ShiftMultiplyShift::pre_shift);
      read_field(rescale.at("multipliers"), values.shift_multiply_shift, &ShiftMultiplyShift::multiplier);
      read_field(rescale.at("post_shifts"), values.shift_multiply_shift, &ShiftMultiplyShift::post_shift);
    }
    return mode;
  }

  [[nodiscard]] std::vector<float> read_bound(const std::optional<JsonValue>& bound) const {
    if (!bound) return {};
    const bool is_infinity = bound->is_string() && (bound->string() == "inf" || bound->string() == "-inf");
    if (bound->is_number() || is_infinity) return {bound->real32()};
    const Tensor bounds = tensor(*bound);
    if (is_half(bounds.type)) bound->fail("expected a tensor of f32 or of signed or 8-bit integers, found u16");
    return bounds.to_vector<float>();
  }

  Activation read_activation(const JsonValue& activation, DataType dst_type, OutputValues& values) const {
    using enum Activation;
    const auto kind = read_choice<Activation>(activation.at("kind"), {{"none", none},
                                                                      {"relu", relu},
                                                                      {"clip", clip},
                                                                      {"leaky_relu", leaky_relu},
                                                                      {"tanh", tanh},
                                                                      {"sigmoid", sigmoid},
                                                                      {"table", table}});
    QuantizationValues& scalars = values.scalars;
    if (kind == clip) {
      activation.allow_keys({"kind", "min", "max"});
      values.clip_min = read_bound(activation.find("min"));
      values.clip_max = read_bound(activation.find("max"));
    } else if (kind == leaky_relu && dst_type == DataType::f32) {
      activation.allow_keys({"kind", "slope"});
      scalars.leaky_slope = activation.at("slope").real32();
    } else if (kind == leaky_relu) {
      activation.allow_keys({"kind", "pre_shift", "multiplier", "post_shift"});
      scalars.leaky_rescale = {.pre_shift = activation.at("pre_shift").integer32(),
                               .multiplier = activation.at("multiplier").integer32(),
                               .post_shift = activation.at("post_shift").integer32()};
    } else if ((kind == tanh || kind == sigmoid) && dst_type != DataType::f32) {
      activation.allow_keys({"kind", "scale_before", "scale_after", "zero_point_after"});
      scalars.scale_before_activation = activation.at("scale_before").real32();
      scalars.after_activation = {.scale = activation.at("scale_after").real32(),
                                  .zero_point = optional_integer(activation, "zero_point_after")};
    } else if (kind == table) {
      activation.allow_keys({"kind", "table"});
      values.table = (case_.refused ? tensor(activation.at("table")) : tensor(activation.at("table"), dst_type)).bytes;
    } else {
      activation.allow_keys({"kind"});
    }
    return kind;
  }

  void read_convolution() {
    allow_keys({"src", "weights", "groups", "stride", "dilation", "pad_begin", "pad_end", "src_zero_point",
                "dst_zero_point", "bias", "weight_zero_points", "float_bias", "rescale", "activation"});
    auto& [weights_desc, desc, src, weights, values] = case_.problem.emplace<ConvolutionProblem>();
    src = image(object_.at("src"));
    weights = image(object_.at("weights"));
    case_.expected.dst = tensor(object_.at("expected"));

    weights_desc.type = weights.type;
    weights_desc.out_channels = weights.shape.front();
    weights_desc.in_channels = src.shape.back();
    if (const auto groups = object_.find("groups")) weights_desc.groups = groups->integer();
    weights_desc.kernel = spatial_sizes(weights);
    weights_desc.stride = optional_dims(object_, "stride");
    weights_desc.dilation = optional_dims(object_, "dilation");
    weights_desc.zero_points = optional_list<std::int32_t>("weight_zero_points");

    desc.batch = src.shape.front();
    desc.input = spatial_sizes(src);
    desc.padding = read_padding(object_);
    desc.src_type = src.type;
    desc.dst_type = case_.expected.dst.type;
    const auto rescale = object_.find("rescale");
    desc.rescale = rescale ? read_rescale(*rescale, values) : Rescale::none;
    if (const auto activation = object_.find("activation")) {
      desc.activation = read_activation(*activation, desc.dst_type, values);
    }

    values.scalars.src_zero_point = optional_integer(object_, "src_zero_point");
    values.scalars.dst_zero_point = optional_integer(object_, "dst_zero_point");
    values.bias = optional_list<std::int32_t>("bias");
    values.float_bias = optional_list<float>("float_bias");
  }

  template <class T>
  void read_axis_values(const std::string& key, std::optional<AxisValues<T>>& result) const {
    const auto value = object_.find(key);
    if (!value) return;
    value->allow_keys({"axes", "values"});
    result.emplace().axes = read_axes(*value);
    result->values = list<T>(value->at("values"));
  }

  void read_expected(DataType type) {
    if (!case_.refused) case_.expected.dst = tensor(object_.at("expected"), type);
  }

  void read_reorder() {
    allow_keys({"dims", "src_type", "dst_type", "src_layout", "dst_layout", "src", "dst_before", "src_scales",
                "dst_scales", "src_zero_points", "dst_zero_points", "sum", "rounding", "compensation",
                "expected_compensation"});
    auto& problem = case_.problem.emplace<ReorderProblem>();
    problem.dims = object_.at("dims").dims();
    problem.src_layout = read_layout(object_.at("src_layout"), read_data_type(object_.at("src_type")));
    problem.dst_layout = read_layout(object_.at("dst_layout"), read_data_type(object_.at("dst_type")));
    problem.src = tensor(object_.at("src"), problem.src_layout.type);
    if (const auto before = object_.find("dst_before")) problem.dst_before = tensor(*before, problem.dst_layout.type);
    read_expected(problem.dst_layout.type);
    case_.expected.dst.shape = {case_.expected.dst.count()};

    read_axis_values("src_scales", problem.src_scales);
    read_axis_values("dst_scales", problem.dst_scales);
    read_axis_values("src_zero_points", problem.src_zero_points);
    read_axis_values("dst_zero_points", problem.dst_zero_points);
    if (const auto sum = object_.find("sum")) {
      sum->allow_keys({"scale", "zero_point"});
      problem.sum = read_affine(*sum, "");
    }
    if (const auto rounding = object_.find("rounding")) {
      const std::string name = rounding->string();
      problem.rounding = at_place(rounding->place(), [&] { return parse_rounding(name); });
    }
    if (object_.find("compensation") || object_.find("expected_compensation")) {
      const JsonValue compensation = object_.at("compensation");
      compensation.allow_keys({"axes", "factor"});
      problem.compensation_axes = read_axes(compensation);
      problem.compensation_factor = compensation.at("factor").integer32();
      if (!case_.refused) case_.expected.compensation = tensor(object_.at("expected_compensation"), DataType::s32);
    }
  }

  void read_pooling() {
    using enum PoolingKind;
    allow_keys({"kind", "src", "window", "stride", "dilation", "pad_begin", "pad_end", "src_scale", "src_zero_point",
                "dst_scale", "dst_zero_point"});
    auto& [desc, src, values] = case_.problem.emplace<PoolingProblem>();
    desc.kind = read_choice<PoolingKind>(object_.at("kind"),
                                         {{"max", max}, {"average", average}, {"global_average", global_average}});
    src = image(object_.at("src"));
    desc.type = src.type;
    desc.batch = src.shape.front();
    desc.channels = src.shape.back();
    desc.input = spatial_sizes(src);
    desc.window = optional_dims(object_, "window");
    desc.stride = optional_dims(object_, "stride");
    desc.dilation = optional_dims(object_, "dilation");
    desc.padding = read_padding(object_);
    values = {.src = read_affine(object_, "src_"), .dst = read_affine(object_, "dst_")};
    read_expected(src.type);
  }

  void read_add() {
    allow_keys({"a", "b", "a_scale", "a_zero_point", "b_scale", "b_zero_point", "dst_scale", "dst_zero_point",
                "fused_constant"});
    auto& [a, b, values] = case_.problem.emplace<AddProblem>();
    a = tensor(object_.at("a"));
    b = tensor(object_.at("b"));
    values = {.a = read_affine(object_, "a_"), .b = read_affine(object_, "b_"), .dst = read_affine(object_, "dst_")};
    if (const auto fused = object_.find("fused_constant")) values.fused_constant = fused->boolean();
    read_expected(a.type);
  }

  JsonValue object_;
  std::filesystem::path folder_;
  Case case_;
};

JsonValue read_case_list(const std::string& path) {
  return at_place(path, [&] {
    JsonValue cases = JsonValue::parse(to_utf8(read_file(path, max_json_bytes)));
    at_place("top level", [&] { return cases.size(); });
    return cases;
  });
}

}  // namespace

CaseFile::CaseFile(std::string path) : path_(std::move(path)), cases_(read_case_list(path_)) {}

Case CaseFile::load(std::size_t index) const {
  const JsonValue object = cases_.item(index).as_root();
  std::string place = path_ + ": case " + std::to_string(index + 1);
  const auto name = at_place(place, [&] { return object.find("name"); });
  if (name && name->is_string()) place += ' ' + in_quotes(name->string());
  return at_place(place, [&] { return CaseReader(object, std::filesystem::path(path_).parent_path()).read(); });
}

}  // namespace qkiln::tools
