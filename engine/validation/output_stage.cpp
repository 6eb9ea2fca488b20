#include "engine/validation/output_stage.h"

#include <array>

#include "base/data_type.h"
#include "base/names.h"
#include "kernels/output/curves.h"

namespace qkiln::engine {
namespace {

constexpr auto rescale_names =
    std::to_array<std::string_view>({"none", "floating", "double_rounding", "shift_multiply_shift", "dynamic"});
constexpr auto activation_names =
    std::to_array<std::string_view>({"none", "relu", "clip", "leaky_relu", "tanh", "sigmoid", "table"});

void validate(const char* subject, const char* name, const ShiftMultiplyShift& rescale) {
  const auto check = [&](const char* field, std::int32_t value, std::int32_t most) {
    require(value >= 0 && value <= most, {subject, name, ".", field, " is ", value, ", but must lie in 0 to ", most});
  };
  check("pre_shift", rescale.pre_shift, 31);
  check("multiplier", rescale.multiplier, INT32_MAX);
  check("post_shift", rescale.post_shift, 62);
}

void validate_rescale(const char* subject, const QuantizationValues& values, Rescale rescale, Index channels) {
  const bool floating = rescale == Rescale::floating || rescale == Rescale::dynamic;
  require_count(subject, "multipliers", values.multipliers.size(), need_if(floating, Need::required), channels);
  require_count(subject, "float_bias", values.float_bias.size(), need_if(floating, Need::optional), channels);
  require_count(subject, "double_rounding", values.double_rounding.size(),
                need_if(rescale == Rescale::double_rounding, Need::required), channels);
  require_count(subject, "shift_multiply_shift", values.shift_multiply_shift.size(),
                need_if(rescale == Rescale::shift_multiply_shift, Need::required), channels);
  require_all_within(subject, "multipliers", values.multipliers);
  require_all_within(subject, "float_bias", values.float_bias);
  for (const DoubleRounding& value : values.double_rounding) {
    require_at_least(subject, "double_rounding.multiplier", value.multiplier, 0);
    require_within(subject, "double_rounding.exponent", value.exponent, -31, 30);
  }
  for (const auto& value : values.shift_multiply_shift) validate(subject, "shift_multiply_shift", value);
}

void validate_activation(const char* subject, const QuantizationValues& values, const kernels::OutputSpec& output) {
  require_finite(subject, "leaky_slope", values.leaky_slope);
  validate(subject, "leaky_rescale", values.leaky_rescale);
  const bool leaky = output.activation == Activation::leaky_relu;
  require(values.leaky_slope == 0 || (leaky && output.type == DataType::f32),
          {subject, "leaky_slope is given, but only leaky_relu to f32 uses it"});
  require(values.leaky_rescale == ShiftMultiplyShift{} || (leaky && output.type != DataType::f32),
          {subject, "leaky_rescale is given, but only leaky_relu to integers uses it"});
  require_table(subject, values.table, output.activation == Activation::table);
  if (kernels::uses_table(output) && output.activation != Activation::table) {
    require_finite(subject, "scale_before_activation", values.scale_before_activation);
    require_divisor(subject, "after_activation.scale", values.after_activation.scale);
    require_zero_point(subject, "after_activation.zero_point", values.after_activation.zero_point, output.type);
  }
}

}  // namespace

void validate(const char* subject, const kernels::OutputSpec& output) {
  const auto [type, rescale, activation, residual, scales_rows] = output;
  const std::string_view rescale_name = name_in(rescale_names, rescale, join({subject, "rescale"}).c_str());
  const std::string_view activation_name = name_in(activation_names, activation, join({subject, "activation"}).c_str());
  require(is_integer(type) || type == DataType::f32,
          {subject, "dst_type is ", type, ", but must be u8, s8, s16, s32 or f32"});
  require((type == DataType::s32) == (rescale == Rescale::none),
          {subject, "dst_type ", type, " does not go with rescale ", rescale_name, ": s32, and only s32, takes none"});
  require(type != DataType::f32 || rescale == Rescale::floating || rescale == Rescale::dynamic,
          {subject, "dst_type f32 needs rescale floating or dynamic, not ", rescale_name});
  require(type == DataType::f32 || rescale != Rescale::dynamic,
          {subject, "rescale dynamic needs dst_type f32, not ", type});
  require(!scales_rows || rescale == Rescale::dynamic,
          {subject, "granularity per_row needs rescale dynamic, not ", rescale_name});
  require((type != DataType::s32 || activation == Activation::none) &&
              (is_byte(type) || (activation != Activation::table && !kernels::uses_table(output))),
          {subject, "activation ", activation_name, " does not go with dst_type ", type});
}

void validate(const char* subject, const QuantizationValues& values, const kernels::ConvolutionProblem& problem) {
  const Index channels = problem.filter.outputs();
  require_zero_point(subject, "src_zero_point", values.src_zero_point, problem.src_type);
  require(problem.output.rescale != Rescale::dynamic || values.src_zero_point == 0,
          {subject, "src_zero_point is ", values.src_zero_point, ", but rescale dynamic takes it with each run"});
  require_zero_point(subject, "dst_zero_point", values.dst_zero_point, problem.output.type);
  require(problem.output.type != DataType::s32 || values.dst_zero_point == 0,
          {subject, "dst_zero_point is ", values.dst_zero_point, ", but s32 sums take none"});
  require_count(subject, "bias", values.bias.size(), Need::optional, channels);
  validate_rescale(subject, values, problem.output.rescale, channels);
  require_clip(subject, values.clip_min, values.clip_max,
               need_if(problem.output.activation == Activation::clip, Need::optional), channels, problem.output.type);
  validate_activation(subject, values, problem.output);
}

std::string describe(Rescale rescale, Activation activation) {
  return join({" rescale ", name_in(rescale_names, rescale, "rescale"), " activation ",
               name_in(activation_names, activation, "activation")});
}

}  // namespace qkiln::engine
