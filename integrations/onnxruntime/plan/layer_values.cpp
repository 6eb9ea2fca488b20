#include "plan/layer_values.h"

#include <cfloat>
#include <cmath>
#include <utility>

namespace qkiln::ort {

float LayerValues::scale(const StepContext& context, Input input) {
  context.operands[input].read(reals_);
  return reals_.empty() ? 1 : reals_[0];
}

std::int32_t LayerValues::zero_point(const StepContext& context, Input input) {
  context.operands[input].read(integers_);
  return integers_.empty() ? 0 : integers_[0];
}

/// One scale for all weights joins the source's, so that it too may change at no cost.
Affine LayerValues::source(const StepContext& context) {
  const bool is_one_scale = context.operands[Input::weight_scales].buffer.bytes == sizeof(float);
  return {.scale = scale(context, Input::src_scale) * (is_one_scale ? scale(context, Input::weight_scales) : 1),
          .zero_point = zero_point(context, Input::src_zero_point)};
}

void LayerValues::read_multipliers(const StepContext& context) {
  context.operands[Input::weight_scales].read(multipliers_);
  if (convolve_.rescale == Rescale::dynamic) {
    if (multipliers_.size() <= 1) multipliers_.assign(1, 1);
    return;
  }
  const float src_scale = scale(context, Input::src_scale);
  const float dst_scale = scale(context, Input::dst_scale);
  for (float& multiplier : multipliers_) {
    // Scales that the graph computes may be anything. These two store the bytes that infinity and NaN would.
    const float ratio = src_scale * multiplier / dst_scale;
    multiplier = std::isnan(ratio) ? 0 : std::clamp(ratio, -FLT_MAX, FLT_MAX);
  }
}

void LayerValues::keep_bias_from_wrapping() {
  for (std::size_t channel = 0; channel < bias_.size(); ++channel) {
    if (std::abs(std::int64_t{bias_[channel]}) <= op::most_integer_bias) continue;
    float_bias_.resize(std::max(float_bias_.size(), bias_.size()), float_bias_.empty() ? 0 : float{float_bias_[0]});
    const auto moved = static_cast<float>(std::exchange(bias_[channel], 0));
    for (float& bias : bias_.size() == 1 ? std::span(float_bias_) : std::span(float_bias_).subspan(channel, 1))
      bias += moved;
  }
}

QuantizationValues LayerValues::read(const StepContext& context) {
  read_multipliers(context);
  context.operands[Input::bias].read(bias_);
  context.operands[Input::float_bias].read(float_bias_);
  if (!convolve_.bias_may_wrap) keep_bias_from_wrapping();

  QuantizationValues values{.dst_zero_point = zero_point(context, Input::dst_zero_point),
                            .bias = bias_,
                            .multipliers = multipliers_,
                            .float_bias = float_bias_};
  if (convolve_.rescale != Rescale::dynamic) values.src_zero_point = zero_point(context, Input::src_zero_point);
  if (convolve_.table) values.table = convolve_.table->entries;
  if (convolve_.clamp) {
    values.clip_min = convolve_.clamp->low;
    values.clip_max = convolve_.clamp->high;
  }
  return values;
}

LayerOperands::LayerOperands(Planner& planner, const op::Convolve& convolve, const Operation& operation, View src,
                             std::optional<View> weights)
    : views(Input::addend) {
  views[Input::src] = std::move(src);
  views[Input::weights] = std::move(weights);
  for (std::size_t input = Input::src + 1; input < Input::addend; ++input) {
    if (input == Input::weights) continue;
    views[input] = planner.parameter(operation.inputs[input]);
    if (!views[input]) continue;
    const bool is_one = product_of(views[input]->dims) == 1;
    const bool is_of_source = input <= Input::src_zero_point || (input == Input::weight_scales && is_one);
    const bool is_list = input == Input::weight_scales || input == Input::weight_zero_points || input >= Input::bias;
    expect_shape(is_one || is_list, views[input]->dims, "the model declares it as one number");
    if (is_of_source && convolve.rescale == Rescale::dynamic) continue;
    values_vary = values_vary || planner.any_varies(std::span(views).subspan(input, 1));
  }
}

Activation activation_of(const op::Convolve& convolve) {
  if (convolve.table) return Activation::table;
  return convolve.clamp ? Activation::clip : Activation::none;
}

}  // namespace qkiln::ort
