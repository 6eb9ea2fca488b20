#include "reference.h"

#include <algorithm>
#include <cmath>

#include "support/checks.h"
#include "support/elements.h"

namespace qkiln::testing {
namespace {

std::int64_t at_or(const Dims& dims, std::size_t axis, std::int64_t otherwise) {
  return dims.empty() ? otherwise : dims[axis];
}

template <class T>
T value_for(std::span<const T> values, std::int64_t channel, T otherwise = {}) {
  return values.empty() ? otherwise : values[channel % values.size()];
}

double saturate(double value, DataType type) { return std::clamp<double>(value, lowest(type), highest(type)); }

std::int64_t apply(const ShiftMultiplyShift& rescale, std::int64_t value) {
  const std::int64_t half = (std::int64_t{1} << rescale.post_shift) / 2;
  return (((value >> rescale.pre_shift) * rescale.multiplier) + half) >> rescale.post_shift;
}

double apply(const DoubleRounding& rescale, std::int32_t sum) {
  const auto shifted =
      static_cast<std::int64_t>(saturate(std::ldexp(sum, std::max(rescale.exponent, 0)), DataType::s32));
  const std::int64_t high = ((shifted * rescale.multiplier) + (1 << 30)) >> 31;
  return std::round(std::ldexp(static_cast<double>(high), std::min(rescale.exponent, 0)));
}

double curve(Activation activation, double x) {
  return activation == Activation::tanh ? std::tanh(x) : 1 / (1 + std::exp(-x));
}

/// The output stage of one channel.
struct ChannelStage {
  const ConvolutionDesc& desc;
  const QuantizationValues& values;
  std::int64_t channel;

  [[nodiscard]] float scaled(std::int32_t sum) const {
    return (static_cast<float>(sum) + value_for(values.float_bias, channel)) * value_for(values.multipliers, channel);
  }

  [[nodiscard]] double clipped(double value) const {
    return std::clamp<double>(value, value_for(values.clip_min, channel, -INFINITY),
                              value_for(values.clip_max, channel, INFINITY));
  }

  [[nodiscard]] double rescaled(std::int32_t sum) const {
    switch (desc.rescale) {
      case Rescale::floating:
        return std::nearbyint(scaled(sum));
      case Rescale::double_rounding:
        return apply(value_for(values.double_rounding, channel), sum);
      case Rescale::shift_multiply_shift:
        return static_cast<double>(apply(value_for(values.shift_multiply_shift, channel), sum));
      default:
        return sum;
    }
  }

  [[nodiscard]] double to_integer(std::int32_t sum) const {
    auto r = static_cast<std::int64_t>(saturate(rescaled(sum), DataType::s32));
    if (r < 0 && desc.activation == Activation::relu) r = 0;
    if (r < 0 && desc.activation == Activation::leaky_relu) r = apply(values.leaky_rescale, r);
    const double y = saturate(static_cast<double>(r + values.dst_zero_point), desc.dst_type);
    switch (desc.activation) {
      case Activation::clip:
        return clipped(y);
      case Activation::tanh:
      case Activation::sigmoid: {
        const double result = curve(desc.activation, (y - values.dst_zero_point) * values.scale_before_activation);
        return std::nearbyint(result / values.after_activation.scale) + values.after_activation.zero_point;
      }
      case Activation::table:
        return load(values.table, desc.dst_type, static_cast<std::int64_t>(y) - lowest(desc.dst_type));
      default:
        return y;
    }
  }

  /// Where the formulas leave room (the curves' error, and the sign of a clipped zero), `actual` is taken if it fits.
  [[nodiscard]] double to_f32(std::int32_t sum, double actual) const {
    const float v = scaled(sum);
    switch (desc.activation) {
      case Activation::relu:
        return v > 0 ? v : 0;
      case Activation::clip:
        return actual == clipped(v) ? actual : clipped(v);
      case Activation::leaky_relu:
        return v >= 0 ? v : v * values.leaky_slope;
      case Activation::tanh:
      case Activation::sigmoid:
        return std::abs(actual - curve(desc.activation, v)) <= 1e-6 ? actual : curve(desc.activation, v);
      default:
        return v;
    }
  }
};

std::int32_t window_sum(const ConvolutionCase& problem, const QuantizationValues& values, std::int64_t image,
                        const std::vector<std::int64_t>& window, std::int64_t channel) {
  const WeightsDesc& weights = problem.weights_desc;
  const std::int64_t inputs = weights.in_channels / weights.groups;
  const std::int64_t first_input = channel / (weights.out_channels / weights.groups) * inputs;
  const std::int64_t pixel_stride = std::max(problem.desc.src_pixel_stride, weights.in_channels);
  const std::int64_t first_pixel = image * product(problem.desc.input);
  const auto zero_point = value_for<std::int32_t>(weights.zero_points, channel);
  double sum = value_for(values.bias, channel);
  std::int64_t next_weight = channel * inputs * std::ssize(window);
  for (std::int64_t input = first_input; input < first_input + inputs; ++input) {
    for (const std::int64_t pixel : window) {
      const double weight = load(problem.weights, weights.type, next_weight++) - zero_point;
      if (pixel == Windows::in_padding) continue;
      const double x = load(problem.source, problem.desc.src_type, ((first_pixel + pixel) * pixel_stride) + input);
      sum += (x - values.src_zero_point) * weight;
    }
  }
  return static_cast<std::int32_t>(static_cast<std::int64_t>(sum));
}

}  // namespace

Dims Windows::output() const {
  Dims sizes;
  for (std::size_t axis = 0; axis < input.size(); ++axis) {
    const std::int64_t padded = at_or(padding.begin, axis, 0) + input[axis] + at_or(padding.end, axis, 0);
    const std::int64_t reach = (kernel[axis] - 1) * at_or(dilation, axis, 1);
    sizes.push_back(((padded - 1 - reach) / at_or(stride, axis, 1)) + 1);
  }
  return sizes;
}

std::vector<std::vector<std::int64_t>> Windows::pixels() const {
  const auto pixel_under = [&](const Dims& position, const Dims& tap) {
    std::int64_t pixel = 0;
    for (std::size_t axis = 0; axis < input.size(); ++axis) {
      const std::int64_t index = (position[axis] * at_or(stride, axis, 1)) + (tap[axis] * at_or(dilation, axis, 1)) -
                                 at_or(padding.begin, axis, 0);
      if (index < 0 || index >= input[axis]) return in_padding;
      pixel = (pixel * input[axis]) + index;
    }
    return pixel;
  };
  const Dims sizes = output();
  std::vector<std::vector<std::int64_t>> windows(product(sizes), std::vector<std::int64_t>(product(kernel)));
  Dims position(input.size());
  Dims tap(input.size());
  for (auto& window : windows) {
    for (std::int64_t& pixel : window) {
      pixel = pixel_under(position, tap);
      advance(tap, kernel);
    }
    advance(position, sizes);
  }
  return windows;
}

::testing::AssertionResult portable_follows_the_formulas(const ConvolutionCase& problem) {
  const ConvolutionDesc& desc = problem.desc;
  const WeightsDesc& weights = problem.weights_desc;
  const QuantizationValues values = problem.values.view();
  const auto windows = Windows{desc.input, weights.kernel, weights.stride, weights.dilation, desc.padding}.pixels();
  const std::int64_t pixel_stride = std::max(desc.dst_pixel_stride, weights.out_channels);
  const std::int64_t pixels = desc.batch * std::ssize(windows);

  return check_each_isa(std::array{Isa::portable}, problem.description, [&](const Engine&) {
    const Bytes actual = problem.expected();
    Bytes wanted((((pixels - 1) * pixel_stride) + weights.out_channels) * size_of(desc.dst_type), GuardedBuffer::junk);
    for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
      for (std::int64_t channel = 0; channel < weights.out_channels; ++channel) {
        const std::int64_t index = (pixel * pixel_stride) + channel;
        const std::int32_t sum =
            window_sum(problem, values, pixel / std::ssize(windows), windows[pixel % windows.size()], channel);
        const ChannelStage stage{desc, values, channel};
        store(
            wanted, desc.dst_type, index,
            is_integer(desc.dst_type) ? stage.to_integer(sum) : stage.to_f32(sum, load(actual, desc.dst_type, index)));
      }
    }
    unify_nans(wanted, desc.dst_type);
    return same_elements(actual, wanted, desc.dst_type);
  });
}

}  // namespace qkiln::testing
