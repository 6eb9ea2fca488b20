#include "match/rescaling.h"

#include <algorithm>
#include <cmath>

#include "match/operators.h"

namespace qkiln::ort {
namespace {

/// Converters round the bias's scale in their own ways. Beyond this, the stored bias means another number.
constexpr double bias_scale_tolerance = 1e-5;

/// The real result of each output channel is `(sum + integer bias) * unit + offset`.
struct RealSums {
  std::vector<double> units;
  std::vector<double> offsets;
};

std::vector<double> constant_numbers(const Pattern& pattern, TensorId id) {
  require(id == no_tensor || pattern.value(id).constant,
          "a scale or zero point of its weights or bias is not constant");
  return numbers_of<double>(pattern.graph(), id);
}

/// A scale or zero point of the weights, with one number for each output channel.
std::vector<double> by_output(const Pattern& pattern, const WeightsDesc& desc, const Quantized& weights,
                              TensorId list) {
  const std::vector<double> numbers = constant_numbers(pattern, list);
  if (numbers.size() == 1) return std::vector(desc.out_channels, numbers[0]);
  const Dims shape = pattern.value(weights.data).shape.value_or(Dims{});
  const std::int64_t axis = weights.axis < 0 ? weights.axis + std::ssize(shape) : weights.axis;
  const std::int64_t group_outputs = desc.out_channels / desc.groups;
  const bool is_by_group = desc.order == WeightsOrder::iohw && axis == 0 && desc.in_channels == desc.groups;
  const std::int64_t output_axis =
      desc.order == WeightsOrder::hwio ? std::ssize(shape) - 1 : std::int64_t{desc.order == WeightsOrder::iohw};
  require(shape.size() >= 2 && (is_by_group || axis == output_axis) && std::ssize(numbers) == shape[axis],
          "the scales of its weights vary over another axis than the output channels");
  std::vector<double> each(desc.out_channels);
  for (std::size_t output = 0; output < each.size(); ++output) {
    each[output] = numbers[(is_by_group ? output / group_outputs : output) % numbers.size()];
  }
  return each;
}

bool is_unit(double scale, double unit) { return std::abs(scale - unit) <= std::abs(unit) * bias_scale_tolerance; }

/// A stored bias with the sums' own unit joins them as it is, as in ONNX Runtime's integer kernels. Any other becomes
/// an offset. Returns the integers.
TensorId take_bias(Pattern& pattern, TensorId real, RealSums& sums) {
  if (real == no_tensor) return no_tensor;
  const std::size_t channels = sums.units.size();
  const Quantized stored = pattern.is_dequantized(real) ? pattern.take_dequantize(real) : Quantized{.data = real};
  const std::vector<double> scales =
      stored.scale != no_tensor ? constant_numbers(pattern, stored.scale) : std::vector{1.0};
  const std::vector<double> zero_points =
      stored.zero_point != no_tensor ? constant_numbers(pattern, stored.zero_point) : std::vector{0.0};
  const std::vector<double> values =
      pattern.is_constant(real) ? numbers_of<double>(pattern.graph(), stored.data) : std::vector{0.0};
  for (const auto* list : {&scales, &zero_points, &values}) {
    require(list->size() == 1 || list->size() == channels, "its bias is not one number, nor one per output channel");
  }
  require(values.size() == 1 || pattern.value(stored.data).shape->back() == std::ssize(values),
          "its bias does not lie along the output channels");

  std::vector<std::int32_t> integers(channels);
  for (std::size_t channel = 0; channel < channels; ++channel) {
    const double value = for_channel(values, channel) - for_channel(zero_points, channel);
    const bool joins = stored.scale != no_tensor && is_unit(for_channel(scales, channel), sums.units[channel]);
    require(pattern.is_constant(real) || (joins && value == 0),
            "its bias is not constant, and does not have the scale of its sums");
    if (joins && std::abs(value) <= op::most_integer_bias) {
      integers[channel] = static_cast<std::int32_t>(value);
    } else {
      sums.offsets[channel] = value * for_channel(scales, channel);
    }
  }
  return pattern.is_constant(real) ? pattern.constant(DataType::s32, integers) : stored.data;
}

/// Takes in the node that reads `real` if it scales and shifts each channel, and returns its result.
TensorId take_following_map(Pattern& pattern, TensorId real, bool has_window, RealSums& sums) {
  const NodeId reader = pattern.only_reader_of(real);
  const Node& node = pattern.graph().nodes[reader];
  const ChannelMap map = take_channel_map(pattern, node, real);
  const auto rank = std::ssize(pattern.value(real).shape.value_or(Dims{}));
  const std::int64_t axis = map.axis < 0 ? map.axis + rank : map.axis;
  require(axis == (has_window ? 1 : rank - 1) && std::max(map.gains.size(), map.offsets.size()) == sums.units.size(),
          "it varies along another axis");
  pattern.take(reader);
  for (std::size_t channel = 0; channel < sums.units.size(); ++channel) {
    sums.units[channel] *= for_channel(map.gains, channel);
    sums.offsets[channel] = sums.offsets[channel] * for_channel(map.gains, channel) + for_channel(map.offsets, channel);
  }
  return node.outputs.at(0);
}

}  // namespace

Rescaling take_rescaling(Pattern& pattern, const op::Convolve& convolve, const Quantized& src,
                         const Quantized& weights) {
  const WeightsDesc& desc = convolve.weights_desc;
  const float src_scale = pattern.affine(src).scale;
  RealSums sums{.units = by_output(pattern, desc, weights, weights.scale),
                .offsets = std::vector<double>(desc.out_channels)};
  // In f32, as ONNX Runtime does it.
  for (double& unit : sums.units) unit = src_scale * static_cast<float>(unit);

  Rescaling result{.weight_zero_points = weights.zero_point,
                   .bias = take_bias(pattern, pattern.node().input(2), sums),
                   .real_result = pattern.node().outputs.at(0)};
  if (convolve.spread && weights.zero_point != no_tensor) {
    const std::vector<double> zero_points = by_output(pattern, desc, weights, weights.zero_point);
    result.weight_zero_points =
        pattern.constant(DataType::s32, std::vector<std::int32_t>(zero_points.begin(), zero_points.end()));
  }
  while (true) {
    result.ending = pattern.attempt([&] { return pattern.take_ending(result.real_result); });
    if (result.ending) break;
    const std::optional<TensorId> next = pattern.attempt(
        [&] { return take_following_map(pattern, result.real_result, convolve.window.has_value(), sums); });
    if (!next) break;
    result.real_result = *next;
  }

  const double dst_scale = result.ending ? pattern.affine(result.ending->dst).scale : 1;
  for (std::size_t channel = 0; channel < sums.units.size(); ++channel) {
    double& multiplier = sums.units[channel] /= dst_scale;
    double& offset = sums.offsets[channel] /= dst_scale;
    if (offset == 0) continue;
    // The offset is carried by the multiplier, so one that is next to nothing is raised to where no sum shows yet.
    if (std::abs(multiplier) < std::abs(offset) * 0x1p-60) multiplier = std::abs(offset) * 0x1p-60;
    offset /= multiplier;
  }
  result.multipliers = pattern.constant(DataType::f32, as_factors(sums.units));
  if (std::ranges::any_of(sums.offsets, [](double offset) { return offset != 0; })) {
    result.float_bias = pattern.constant(DataType::f32, as_factors(sums.offsets));
  }
  return result;
}

}  // namespace qkiln::ort
