#include "check/case_reader.h"

namespace qkiln::tools {
namespace {

DataType read_data_type(const JsonValue& value) {
  const std::string name = value.string();
  return at_place(value.place(), [&] { return parse_data_type(name); });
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

}  // namespace

template <class T>
void CaseReader::read_axis_values(const std::string& key, std::optional<AxisValues<T>>& result) const {
  const auto value = object_.find(key);
  if (!value) return;
  value->allow_keys({"axes", "values"});
  result.emplace().axes = read_axes(*value);
  result->values = list<T>(value->at("values"));
}

void CaseReader::read_reorder() {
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

void CaseReader::read_dynamic_quantize() {
  allow_keys({"src", "per_row", "expected_scales", "expected_zero_points"});
  case_.problem = QuantizerProblem{
      .src = tensor(object_.at("src"), DataType::f32),
      .granularity = optional_flag(object_, "per_row") ? Granularity::per_row : Granularity::per_tensor};
  read_expected(DataType::u8);
  if (case_.refused) return;
  case_.expected.scales = tensor(object_.at("expected_scales"), DataType::f32);
  case_.expected.zero_points = tensor(object_.at("expected_zero_points"), DataType::s32);
}

void CaseReader::read_pooling() {
  using enum PoolingKind;
  allow_keys({"kind", "src", "window", "stride", "dilation", "pad_begin", "pad_end", "src_scale", "src_zero_point",
              "dst_scale", "dst_zero_point"});
  auto& [desc, src, values] = case_.problem.emplace<PoolingProblem>();
  desc.kind =
      read_choice<PoolingKind>(object_.at("kind"), {{"max", max},
                                                    {"average", average},
                                                    {"global_average", global_average},
                                                    {"rescaled_average", rescaled_average},
                                                    {"rescaled_average_with_padding", rescaled_average_with_padding}});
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

void CaseReader::read_add() {
  allow_keys({"a", "b", "a_scale", "a_zero_point", "b_scale", "b_zero_point", "dst_scale", "dst_zero_point",
              "fused_constant"});
  auto& [a, b, values] = case_.problem.emplace<AddProblem>();
  a = tensor(object_.at("a"));
  b = tensor(object_.at("b"));
  values = read_add_values(object_);
  read_expected(a.type);
}

void CaseReader::read_elementwise() {
  using enum ElementwiseKind;
  using Shape = OperandShape;
  auto& problem = case_.problem.emplace<ElementwiseProblem>();
  ElementwiseDesc& desc = problem.desc;
  desc.kind = read_choice<ElementwiseKind>(
      object_.at("kind"),
      {{"table", table}, {"scale_shift", scale_shift}, {"add", add}, {"subtract", subtract}, {"multiply", multiply}});
  const bool reads_b = desc.kind != table && desc.kind != scale_shift;
  if (desc.kind == table) {
    allow_keys({"kind", "a", "table"});
  } else if (reads_b) {
    allow_keys({"kind", "a", "b", "b_shape", "a_scale", "a_zero_point", "b_scale", "b_zero_point", "dst_scale",
                "dst_zero_point", "fused_constant", "min", "max"});
  } else {
    allow_keys({"kind", "a", "a_zero_point", "dst_zero_point", "multipliers", "addends", "slopes", "min", "max"});
  }
  problem.a = tensor(object_.at("a"));
  problem.describe_a();
  case_.expected.dst = tensor(object_.at("expected"));
  desc.dst_type = case_.expected.dst.type;
  if (reads_b) problem.b = tensor(object_.at("b"));
  if (const auto shape = object_.find("b_shape")) {
    desc.b_shape = read_choice<OperandShape>(*shape, {{"tensor", Shape::tensor},
                                                      {"scalar", Shape::scalar},
                                                      {"per_channel", Shape::per_channel},
                                                      {"per_image_and_channel", Shape::per_image_and_channel}});
  }
  if (desc.kind == table) problem.table = tensor(object_.at("table"), desc.dst_type).bytes;
  const auto [a, b, dst, fused_constant] = read_add_values(object_);
  problem.scalars = {.a = a, .b = b, .dst = dst, .fused_constant = fused_constant};
  problem.multipliers = optional_list<float>("multipliers");
  problem.addends = optional_list<float>("addends");
  problem.slopes = optional_list<float>("slopes");
  problem.clip_min = read_bound(object_.find("min"));
  problem.clip_max = read_bound(object_.find("max"));
}

void CaseReader::read_resize() {
  using enum ResizeMode;
  using enum Coordinates;
  allow_keys({"mode", "coordinates", "src", "scales", "src_scale", "src_zero_point", "dst_scale", "dst_zero_point"});
  auto& [desc, src, values] = case_.problem.emplace<ResizeProblem>();
  desc.mode = read_choice<ResizeMode>(object_.at("mode"), {{"round_prefer_floor", round_prefer_floor},
                                                           {"round_prefer_ceil", round_prefer_ceil},
                                                           {"floor", floor},
                                                           {"ceil", ceil},
                                                           {"linear", linear}});
  if (const auto coordinates = object_.find("coordinates")) {
    desc.coordinates = read_choice<Coordinates>(*coordinates, {{"half_pixel", half_pixel},
                                                               {"half_pixel_symmetric", half_pixel_symmetric},
                                                               {"pytorch_half_pixel", pytorch_half_pixel},
                                                               {"align_corners", align_corners},
                                                               {"asymmetric", asymmetric},
                                                               {"tf_half_pixel_for_nn", tf_half_pixel_for_nn}});
  }
  src = image(object_.at("src"));
  desc.type = src.type;
  desc.batch = src.shape.front();
  desc.channels = src.shape.back();
  desc.input = spatial_sizes(src);
  desc.output = spatial_sizes(image(object_.at("expected")));
  desc.scales = optional_list<float>("scales");
  values = {.src = read_affine(object_, "src_"), .dst = read_affine(object_, "dst_")};
  read_expected(src.type);
}

void CaseReader::read_normalization() {
  using enum NormalizationKind;
  allow_keys(
      {"kind", "src", "src_scale", "src_zero_point", "dst_scale", "dst_zero_point", "epsilon", "gains", "biases"});
  auto& problem = case_.problem.emplace<NormalizationProblem>();
  problem.desc.kind =
      read_choice<NormalizationKind>(object_.at("kind"), {{"softmax", softmax}, {"layer_norm", layer_norm}});
  problem.src = tensor(object_.at("src"));
  problem.describe_src();
  case_.expected.dst = tensor(object_.at("expected"));
  problem.desc.dst_type = case_.expected.dst.type;
  problem.scalars = {.src = read_affine(object_, "src_"), .dst = read_affine(object_, "dst_")};
  if (const auto epsilon = object_.find("epsilon")) problem.scalars.epsilon = epsilon->real32();
  problem.gains = optional_list<float>("gains");
  problem.biases = optional_list<float>("biases");
}

}  // namespace qkiln::tools
