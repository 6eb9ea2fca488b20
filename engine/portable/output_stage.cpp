#include "engine/portable/output_stage.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "engine/portable/elements.h"
#include "kernels/output/curves.h"

namespace qkiln::engine::portable {
namespace {

std::int64_t saturate_s32(std::int64_t value) { return std::clamp<std::int64_t>(value, INT32_MIN, INT32_MAX); }

std::int64_t half_of_power(int exponent) { return (std::int64_t{1} << exponent) / 2; }

std::int64_t rescale(std::int64_t sum, DoubleRounding by) {
  const std::int64_t shifted = saturate_s32(sum << std::max(by.exponent, 0));
  const std::int64_t high = (shifted * by.multiplier + half_of_power(31)) >> 31;
  const int shift = std::max(-by.exponent, 0);
  const std::int64_t magnitude = (std::abs(high) + half_of_power(shift)) >> shift;
  return high < 0 ? -magnitude : magnitude;
}

std::int64_t rescale(std::int64_t sum, ShiftMultiplyShift by) {
  return ((sum >> by.pre_shift) * by.multiplier + half_of_power(by.post_shift)) >> by.post_shift;
}

}  // namespace

void OutputStage::fill(const QuantizationValues& values) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  for (Index channel = 0; channel < std::ssize(channels_); ++channel) {
    channels_[channel] = {
        .bias = for_channel(values.bias, channel),
        .multiplier = for_channel(values.multipliers, channel),
        .float_bias = for_channel(values.float_bias, channel, -0.0F),  // Adding it changes nothing.
        .double_rounding = for_channel(values.double_rounding, channel),
        .shift_multiply_shift = for_channel(values.shift_multiply_shift, channel),
        .min = for_channel(values.clip_min, channel, -infinity),
        .max = for_channel(values.clip_max, channel, infinity),
    };
  }
  src_zero_point_ = values.src_zero_point;
  dst_zero_point_ = values.dst_zero_point;
  leaky_slope_ = values.leaky_slope;
  leaky_rescale_ = values.leaky_rescale;
  if (kernels::uses_table(spec_)) table_ = kernels::activation_table(spec_, values);
}

void OutputStage::store(std::uint32_t products, Index channel, float src_scale, std::byte* address) const {
  const Channel& own = channels_[channel];
  const auto sum = static_cast<std::int32_t>(products + own.bias);
  if (spec_.rescale == Rescale::dynamic) {
    const float value = static_cast<float>(sum) * (src_scale * own.multiplier) + own.float_bias;
    store_float(spec_.type, address, activate(value, own));
    return;
  }
  std::int64_t rescaled = sum;
  if (spec_.rescale == Rescale::floating) {
    const float value = (static_cast<float>(sum) + own.float_bias) * own.multiplier;
    if (spec_.type == DataType::f32) {
      store_float(spec_.type, address, activate(value, own));
      return;
    }
    rescaled = round_even(value);
  }
  if (spec_.rescale == Rescale::double_rounding) rescaled = rescale(sum, own.double_rounding);
  if (spec_.rescale == Rescale::shift_multiply_shift) rescaled = rescale(sum, own.shift_multiply_shift);
  store_integer(spec_.type, address, activate(saturate_s32(rescaled), own));
  if (kernels::uses_table(spec_)) *address = std::byte{table_[std::to_integer<int>(*address)]};
}

float OutputStage::activate(float value, const Channel& channel) const {
  switch (spec_.activation) {
    case Activation::relu:
      return value > 0 ? value : 0.0F;
    case Activation::clip:
      return std::min(channel.max, std::max(channel.min, value));
    case Activation::leaky_relu:
      return value >= 0 ? value : value * leaky_slope_;
    case Activation::sigmoid:
      return 1 / (1 + power_of_two(value * kernels::curve::sigmoid_rate));
    case Activation::tanh: {
      const float power = power_of_two(value * kernels::curve::tanh_rate);
      return (1 - power) / (1 + power);
    }
    default:
      return value;
  }
}

std::int64_t OutputStage::activate(std::int64_t rescaled, const Channel& channel) const {
  if (spec_.activation == Activation::relu && rescaled < 0) rescaled = 0;
  if (spec_.activation == Activation::leaky_relu && rescaled < 0) rescaled = rescale(rescaled, leaky_rescale_);
  const std::int64_t stored = rescaled + dst_zero_point_;
  if (spec_.activation != Activation::clip) return stored;
  return std::clamp(stored, round_even(channel.min), round_even(channel.max));
}

}  // namespace qkiln::engine::portable
