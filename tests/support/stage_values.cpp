#include "support/stage_values.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "support/elements.h"

namespace qkiln::testing {
namespace {

constexpr std::int32_t int32_max = std::numeric_limits<std::int32_t>::max();

bool is_legal(const Stage& stage) {
  const bool is_f32 = stage.dst_type == DataType::f32;
  const bool is_byte = size_of(stage.dst_type) == 1;
  if (is_f32 && stage.rescale != Rescale::floating) return false;
  if (stage.activation == Activation::tanh || stage.activation == Activation::sigmoid) return is_byte || is_f32;
  return is_byte || stage.activation != Activation::table;
}

/// The magnitude that results should typically have.
double typical_output(DataType type) {
  if (type == DataType::f32) return 4;
  return type == DataType::s16 ? 16000 : 64;
}

float extreme_float(Random& random) {
  const float magnitude = random.one_of({0.0F, 1e-45F, 1e-39F, 0x1p-31F, 0x1p-24F, 0x1p-16F, 0.49999997F, 0.5F, 1.0F,
                                         256.0F, 0x1p24F, 0x1p31F, 1e30F, float_max, random.real(0, 2)});
  return random.one_in(3) ? -magnitude : magnitude;
}

/// From 0 to 2^31 - 1, of any bit length.
std::int32_t extreme_magnitude(Random& random) {
  const std::int32_t power = 1 << random.between(0, 30);
  return random.one_of(
      {0, 1, power, power - 1, 1 << 30, int32_max, random.int32(0, power), random.int32(0, int32_max)});
}

std::int32_t extreme_between(std::int32_t low, std::int32_t high, Random& random) {
  return random.one_in(3) ? random.one_of({low, low + 1, 0, high - 1, high}) : random.int32(low, high);
}

ShiftMultiplyShift extreme_shifts(Random& random) {
  return {extreme_between(0, 31, random), extreme_magnitude(random), extreme_between(0, 62, random)};
}

ShiftMultiplyShift shifts_for(double ratio, Random& random) {
  const std::int32_t pre = ratio < 0.125 ? random.int32(0, 2) : 0;
  const std::int32_t post = std::clamp(random.int32(6, 29) - std::ilogb(ratio) - pre, 0, 62);
  return {pre, static_cast<std::int32_t>(std::min<double>(std::ldexp(ratio, pre + post), int32_max)), post};
}

std::int32_t random_bias(const Stage& stage, double typical_sum, Random& random) {
  if (stage.parameters != Parameters::extreme) return static_cast<std::int32_t>(random.real(-0.5, 0.5) * typical_sum);
  return random.one_in(2) ? extreme_magnitude(random) : -extreme_magnitude(random) - 1;
}

}  // namespace

const std::vector<Stage>& all_stages() {
  static const std::vector<Stage> stages = [] {
    std::vector<Stage> legal{raw_sums};
    for (const Activation activation : {Activation::none, Activation::relu, Activation::clip, Activation::leaky_relu,
                                        Activation::tanh, Activation::sigmoid, Activation::table}) {
      for (const Rescale rescale : {Rescale::floating, Rescale::double_rounding, Rescale::shift_multiply_shift}) {
        for (const DataType type : {DataType::u8, DataType::s8, DataType::s16, DataType::f32}) {
          if (const Stage stage{type, rescale, activation}; is_legal(stage)) legal.push_back(stage);
        }
      }
    }
    return legal;
  }();
  return stages;
}

const char* to_string(Parameters parameters) {
  constexpr std::array names{"typical", "ties", "extreme"};
  return names.at(static_cast<int>(parameters));
}

std::string to_string(const Stage& stage) {
  constexpr std::array rescales{"none", "floating", "double_rounding", "shift_multiply_shift", "dynamic"};
  constexpr std::array activations{"none", "relu", "clip", "leaky_relu", "tanh", "sigmoid", "table"};
  return "dst=" + std::string(to_string(stage.dst_type)) + " rescale=" + rescales.at(static_cast<int>(stage.rescale)) +
         " activation=" + activations.at(static_cast<int>(stage.activation)) +
         " parameters=" + to_string(stage.parameters) + (stage.per_channel ? ",per_channel" : ",per_tensor");
}

std::int32_t random_zero_point(DataType type, Random& random) {
  return extreme_between(lowest(type), highest(type), random);
}

StageValues::StageValues(const Stage& stage, std::int32_t src_zero_point, std::span<const double> typical_sums,
                         Random& random) {
  scalars_.src_zero_point = src_zero_point;
  if (is_integer(stage.dst_type) && stage.rescale != Rescale::none) {
    const std::int32_t middle = stage.dst_type == DataType::u8 ? 128 : 0;
    scalars_.dst_zero_point = stage.parameters == Parameters::extreme ? random_zero_point(stage.dst_type, random)
                                                                      : middle + random.int32(-40, 40);
  }
  if (!stage.per_channel) typical_sums = typical_sums.first(1);
  for (const double typical_sum : typical_sums) {
    bias_.push_back(random_bias(stage, std::min(typical_sum, 1e9), random));
    add_rescale(stage, std::clamp(typical_sum, 1.0, 1e9), random);
  }
  choose_activation_values(stage, typical_sums.size(), random);
  if (random.one_in(8)) bias_.clear();
  if (random.one_in(2)) float_bias_.clear();
}

void StageValues::add_rescale(const Stage& stage, double typical_sum, Random& random) {
  const bool extreme = stage.parameters == Parameters::extreme;
  const bool ties = stage.parameters == Parameters::ties;
  const double ratio =
      ties ? std::ldexp(1, -random.int32(1, 4)) : random.real(0.5, 1.5) * typical_output(stage.dst_type) / typical_sum;
  const int exponent = std::ilogb(ratio) + 1;
  switch (stage.rescale) {
    case Rescale::none:
      break;
    case Rescale::floating:
    case Rescale::dynamic:
      if (extreme) {
        multipliers_.push_back(extreme_float(random));
      } else {
        multipliers_.push_back(static_cast<float>(random.one_in(8) ? -ratio : ratio));
      }
      if (!ties) float_bias_.push_back(extreme ? extreme_float(random) : random.real(-typical_sum, typical_sum) / 4);
      break;
    case Rescale::double_rounding:
      double_rounding_.push_back(
          extreme ? DoubleRounding{extreme_magnitude(random), extreme_between(-31, 30, random)}
                  : DoubleRounding{static_cast<std::int32_t>(std::ldexp(ratio, 31 - exponent)), exponent});
      break;
    case Rescale::shift_multiply_shift:
      shift_multiply_shift_.push_back(extreme ? extreme_shifts(random) : shifts_for(ratio, random));
      break;
  }
}

void StageValues::add_clip_bounds(const Stage& stage, Random& random) {
  const auto bound = [&] {
    const float spread = random.real(-2, 2) * static_cast<float>(typical_output(stage.dst_type));
    const float value = stage.parameters == Parameters::extreme && random.one_in(2)
                            ? extreme_float(random)
                            : static_cast<float>(scalars_.dst_zero_point) + spread;
    return is_integer(stage.dst_type) ? std::trunc(value) : value;
  };
  const float first = bound();
  const float second = bound();
  clip_min_.push_back(std::min(first, second));
  clip_max_.push_back(std::max(first, second));
}

void StageValues::choose_activation_values(const Stage& stage, std::size_t count, Random& random) {
  const bool extreme = stage.parameters == Parameters::extreme;
  const bool is_f32 = stage.dst_type == DataType::f32;
  switch (stage.activation) {
    case Activation::none:
    case Activation::relu:
      break;
    case Activation::clip:
      for (std::size_t i = 0; i < count; ++i) add_clip_bounds(stage, random);
      if (random.one_in(4)) (random.one_in(2) ? clip_min_ : clip_max_).clear();
      break;
    case Activation::leaky_relu: {
      const float slope = stage.parameters == Parameters::ties ? 0.25F : random.real(0.01, 0.9);
      if (is_f32) {
        scalars_.leaky_slope = extreme ? extreme_float(random) : slope;
      } else {
        scalars_.leaky_rescale = extreme ? extreme_shifts(random) : shifts_for(slope, random);
      }
      break;
    }
    case Activation::tanh:
    case Activation::sigmoid:
      if (is_f32) break;
      scalars_.scale_before_activation = extreme ? extreme_float(random) : random.real(0.01, 0.1);
      scalars_.after_activation = {
          extreme ? random.one_of({1e-45F, -0.01F, 1.0F, float_max}) : random.real(0.003, 0.01),
          random_zero_point(stage.dst_type, random)};
      break;
    case Activation::table:
      table_.resize(256);
      random.fill(table_);
      break;
  }
}

QuantizationValues StageValues::view() const {
  QuantizationValues values = scalars_;
  values.bias = bias_;
  values.multipliers = multipliers_;
  values.float_bias = float_bias_;
  values.double_rounding = double_rounding_;
  values.shift_multiply_shift = shift_multiply_shift_;
  values.clip_min = clip_min_;
  values.clip_max = clip_max_;
  values.table = table_;
  return values;
}

}  // namespace qkiln::testing
