#include "check/case_reader.h"

namespace qkiln::tools {

template <class Entry>
void CaseReader::read_field(const JsonValue& value, std::vector<Entry>& entries, std::int32_t Entry::* field) const {
  const auto values = list<std::int32_t>(value);
  if (values.empty()) value.fail("there are no values");
  if (entries.size() <= 1) entries.resize(values.size(), entries.empty() ? Entry{} : entries.front());
  if (values.size() != 1 && values.size() != entries.size()) {
    value.fail("expected 1 or " + std::to_string(entries.size()) + " values, found " + std::to_string(values.size()));
  }
  for (std::size_t index = 0; index < entries.size(); ++index) entries[index].*field = values[index % values.size()];
}

Rescale CaseReader::read_rescale(const JsonValue& rescale, OutputValues& values) const {
  using enum Rescale;
  const auto mode = read_choice<Rescale>(rescale.at("mode"), {{"float", floating},
                                                              {"double_rounding", double_rounding},
                                                              {"shift_multiply_shift", shift_multiply_shift},
                                                              {"dynamic", dynamic}});
  if (mode == floating || mode == dynamic) {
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

Activation CaseReader::read_activation(const JsonValue& activation, DataType dst_type, OutputValues& values) const {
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

ResidualProblem CaseReader::read_residual(const JsonValue& residual) const {
  residual.allow_keys({"tensor", "comes_first", "a_scale", "a_zero_point", "b_scale", "b_zero_point", "dst_scale",
                       "dst_zero_point", "fused_constant", "min", "max"});
  ResidualProblem problem{.tensor = tensor(residual.at("tensor"))};
  problem.desc.comes_first = optional_flag(residual, "comes_first");
  problem.values.values = read_add_values(residual);
  if (const auto min = residual.find("min")) problem.values.clip_min = min->integer32();
  if (const auto max = residual.find("max")) problem.values.clip_max = max->integer32();
  return problem;
}

template <class Desc>
void CaseReader::read_output_stage(Desc& desc, OutputValues& values) {
  case_.expected.dst = tensor(object_.at("expected"));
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

std::vector<Affine> CaseReader::read_src_affines() const {
  const auto scales = optional_list<float>("src_scales");
  const auto zero_points = optional_list<std::int32_t>("src_zero_points");
  if (zero_points.size() != scales.size()) object_.fail("src_scales and src_zero_points must have as many values");
  std::vector<Affine> affines(scales.size());
  for (std::size_t row = 0; row < scales.size(); ++row) affines[row] = {scales[row], zero_points[row]};
  return affines;
}

void CaseReader::read_convolution() {
  const bool is_transposed = object_.at("op").string() == "conv_transpose";
  allow_keys({"src", "weights", "groups", "stride", "dilation", "pad_begin", "pad_end", "src_zero_point",
              "dst_zero_point", "bias", "weight_zero_points", "float_bias", "rescale", "activation",
              is_transposed ? "output_padding" : "residual"});
  auto& [weights_desc, desc, src, weights, values, output_padding, residual] =
      case_.problem.emplace<ConvolutionProblem>();
  if (is_transposed) output_padding = optional_dims(object_, "output_padding");
  if (const auto given = object_.find("residual")) residual = read_residual(*given);
  src = image(object_.at("src"));
  weights = image(object_.at("weights"));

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
  read_output_stage(desc, values);
}

void CaseReader::read_matmul() {
  allow_keys({"src", "weights", "order", "src_zero_point", "dst_zero_point", "bias", "weight_zero_points", "float_bias",
              "rescale", "activation", "src_scales", "src_zero_points"});
  const auto matrices = [&](const JsonValue& value) {
    Tensor result = tensor(value);
    if (result.shape.size() != 2 && result.shape.size() != 3) {
      value.fail("the shape " + join_dims(result.shape) + " is neither a matrix nor a batch of matrices");
    }
    return result;
  };
  auto& problem = case_.problem.emplace<MatMulProblem>();
  problem.src = matrices(object_.at("src"));
  problem.weights = matrices(object_.at("weights"));
  if (const auto order = object_.find("order")) {
    problem.weights_desc.order = read_choice<MatrixOrder>(*order, {{"kn", MatrixOrder::kn}, {"nk", MatrixOrder::nk}});
  }
  problem.describe_operands();
  problem.weights_desc.zero_points = optional_list<std::int32_t>("weight_zero_points");
  problem.src_affines = read_src_affines();
  if (problem.src_affines.size() > 1) problem.desc.granularity = Granularity::per_row;
  read_output_stage(problem.desc, problem.values);
}

}  // namespace qkiln::tools
