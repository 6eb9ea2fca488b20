#include "kernels/output/values.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "isa/base/data_type.h"
#include "kernels/output/curves.h"
#include "kernels/output/layout.h"

namespace qkiln::kernels {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

/// A clip bound as a value of the destination's type.
std::int32_t stored_bound(float bound, DataType type) {
  return static_cast<std::int32_t>(std::clamp<double>(bound, lowest(type), highest(type)));
}

Index padding_bytes(const Filter& filter) {
  constexpr Index for_a_block = 256;
  return std::max({filter.window[2].kernel * filter.group_inputs, filter.inputs(), for_a_block});
}

bool clips_per_channel(const QuantizationValues& values) {
  return values.clip_min.size() > 1 || values.clip_max.size() > 1;
}

/// Besides a clip per channel, bounds keep a float from overflowing s32, which would saturate the wrong way.
bool needs_bounds(const QuantizationValues& values) {
  const auto largest = [](std::span<const float> list) {
    double magnitude = 0;
    for (const float value : list) magnitude = std::max<double>(magnitude, std::abs(value));
    return magnitude;
  };
  constexpr double safely_below_overflow = 0x1.FFp30;
  return clips_per_channel(values) ||
         (0x1p31 + largest(values.float_bias)) * largest(values.multipliers) > safely_below_overflow;
}

}  // namespace

/// Writes one lane of each field of a record.
class OutputValues::Lane {
 public:
  Lane(std::byte* record, int lanes, int lane) : record_(record), lanes_(lanes), lane_(lane) {}

  template <class Value>
  void set(int field, Value value) {
    static_assert(sizeof value == 4 || sizeof value == 8);
    const int place = sizeof value == 4 ? field * lanes_ + lane_ : (field + lane_ % 2) * lanes_ + lane_ / 2 * 2;
    std::memcpy(record_ + place * sizeof(std::int32_t), &value, sizeof value);
  }

  void set_wide(int first, ShiftMultiplyShift rescale) {
    const Index half = (Index{1} << rescale.post_shift) / 2;
    set_product(first, rescale.multiplier, half, rescale.post_shift);
    set(first + WideFields::first_step, rescale.pre_shift);
    Index lowest_input = INT32_MIN;
    Index highest_input = INT32_MAX;
    if (rescale.post_shift < 31 && rescale.multiplier > 0) {
      const Index overflow = Index{1} << (31 + rescale.post_shift);
      lowest_input = std::max(lowest_input, -((overflow + half) / rescale.multiplier));
      highest_input = std::min(highest_input, (overflow - 1 - half) / rescale.multiplier);
    }
    set(first + WideFields::lowest_input, static_cast<std::int32_t>(lowest_input));
    set(first + WideFields::highest_input, static_cast<std::int32_t>(highest_input));
  }

  /// The two roundings are one shift: the second's addend is scaled up by the first's 31 bits.
  void set_wide(int first, DoubleRounding rescale) {
    const int left = std::max(rescale.exponent, 0);
    const int right = std::max(-rescale.exponent, 0);
    set_product(first, rescale.multiplier, (Index{1} << 30) + ((Index{1} << right) / 2 << 31), 31 + right);
    set(first + WideFields::tie, right > 0 ? Index{1} << 31 : 0);
    set(first + WideFields::first_step, 1 << left);
    set(first + WideFields::lowest_input, INT32_MIN >> left);
    set(first + WideFields::highest_input, INT32_MAX >> left);
  }

 private:
  void set_product(int first, Index multiplier, Index addend, Index shift) {
    constexpr std::uint64_t sign = std::uint64_t{1} << 63;
    set(first + WideFields::multiplier, multiplier);
    set(first + WideFields::addend, sign + addend);
    set(first + WideFields::shift, shift);
    set(first + WideFields::excess, static_cast<std::uint32_t>(sign >> shift));
  }

  std::byte* record_;
  int lanes_;
  int lane_;
};

OutputValues::OutputValues(const ConvolutionProblem& problem, const isa::Target& target, const ChannelSums& sums,
                           Index run_channels)
    : spec_(problem.output),
      src_type_(problem.src_type),
      lanes_(target.lanes()),
      sums_(sums),
      run_channels_(run_channels),
      record_bytes_(ChannelFields::count(spec_.rescale) * target.vector_bytes),
      channels_(problem.filter.outputs() / run_channels * ceil_div(run_channels, lanes_) * record_bytes_),
      shared_(SharedFields::table * target.vector_bytes + 256),
      padding_(padding_bytes(problem.filter)) {}

void OutputValues::fill(const QuantizationValues& values) {
  std::byte* record = channels_.data();
  for (Index run = 0; run < std::ssize(sums_.weights); run += run_channels_) {
    for (Index first = 0; first < run_channels_; first += lanes_, record += record_bytes_) {
      for (int number = 0; number < std::min<Index>(lanes_, run_channels_ - first); ++number) {
        Lane lane(record, lanes_, number);
        fill_channel(lane, values, run + first + number);
      }
    }
  }

  for (int number = 0; number < lanes_; ++number) {
    Lane lane(shared_.data(), lanes_, number);
    fill_shared(lane, values);
  }
  Lane flags(shared_.data(), lanes_, 0);
  const bool shifts_first =
      std::ranges::any_of(values.double_rounding, [](DoubleRounding by) { return by.exponent > 0; }) ||
      std::ranges::any_of(values.shift_multiply_shift, [](ShiftMultiplyShift by) { return by.pre_shift > 0; });
  flags.set(SharedFields::has_float_bias, std::int32_t{!values.float_bias.empty()});
  flags.set(SharedFields::has_bounds, std::int32_t{needs_bounds(values)});
  flags.set(SharedFields::has_first_step, std::int32_t{shifts_first});
  if (uses_table(spec_)) {
    const auto table = activation_table(spec_, values);
    std::memcpy(&shared_[shared_.size() - table.size()], table.data(), table.size());
  }
  std::ranges::fill(padding_, static_cast<std::byte>(values.src_zero_point));
}

void OutputValues::fill_channel(Lane& lane, const QuantizationValues& values, Index channel) const {
  const auto unsigned_zero_point = static_cast<std::uint32_t>(values.src_zero_point - lowest(src_type_));
  lane.set(ChannelFields::bias,
           for_channel(values.bias, channel) + sums_.offsets[channel] - unsigned_zero_point * sums_.weights[channel]);
  if (spec_.rescale == Rescale::none) return;

  float min = for_channel(values.clip_min, channel, -infinity);
  float max = for_channel(values.clip_max, channel, infinity);
  if (spec_.type != DataType::f32) {
    min = static_cast<float>(stored_bound(min, spec_.type) - values.dst_zero_point);
    max = static_cast<float>(stored_bound(max, spec_.type) - values.dst_zero_point);
  }
  if (spec_.rescale == Rescale::floating) {
    lane.set(ChannelFields::multiplier, for_channel(values.multipliers, channel));
    lane.set(ChannelFields::float_bias, for_channel(values.float_bias, channel));
    lane.set(ChannelFields::min, min);
    lane.set(ChannelFields::max, max);
    return;
  }
  lane.set(ChannelFields::min, static_cast<std::int32_t>(min));
  lane.set(ChannelFields::max, static_cast<std::int32_t>(max));
  if (spec_.rescale == Rescale::double_rounding) {
    lane.set_wide(ChannelFields::wide, for_channel(values.double_rounding, channel));
  } else {
    lane.set_wide(ChannelFields::wide, for_channel(values.shift_multiply_shift, channel));
  }
}

void OutputValues::fill_shared(Lane& lane, const QuantizationValues& values) const {
  if (spec_.type == DataType::f32) {
    lane.set(SharedFields::leaky, values.leaky_slope);
    return;
  }
  lane.set_wide(SharedFields::leaky, values.leaky_rescale);
  const std::int32_t zero_point = values.dst_zero_point;
  std::int32_t min = spec_.activation == Activation::relu ? zero_point : lowest(spec_.type);
  std::int32_t max = highest(spec_.type);
  if (spec_.activation == Activation::clip && !clips_per_channel(values)) {
    min = stored_bound(for_channel(values.clip_min, 0, -infinity), spec_.type);
    max = stored_bound(for_channel(values.clip_max, 0, infinity), spec_.type);
  }
  if (is_byte(spec_.type)) {
    lane.set(SharedFields::zero_point, static_cast<std::uint16_t>(zero_point) * 0x00010001U);
    lane.set(SharedFields::min, static_cast<std::uint8_t>(min) * 0x01010101U);
    lane.set(SharedFields::max, static_cast<std::uint8_t>(max) * 0x01010101U);
  } else {
    lane.set(SharedFields::zero_point, zero_point);
    lane.set(SharedFields::min, min - zero_point);
    lane.set(SharedFields::max, max - zero_point);
  }
}

}  // namespace qkiln::kernels
