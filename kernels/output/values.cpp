#include "kernels/output/values.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <limits>

#include "base/data_type.h"
#include "isa/byte_table.h"
#include "kernels/output/curves.h"

namespace qkiln::kernels {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

bool clips_per_channel(const QuantizationValues& values) {
  return values.clip_min.size() > 1 || values.clip_max.size() > 1;
}

/// Besides a clip per channel, bounds keep a float from overflowing s32, which would saturate the wrong way.
bool needs_bounds(const QuantizationValues& values) {
  constexpr double safely_below_overflow = 0x1.FFp30;
  return clips_per_channel(values) ||
         (0x1p31 + largest_magnitude(values.float_bias)) * largest_magnitude(values.multipliers) >
             safely_below_overflow;
}

/// A multiplier of 0 gives 0 with any shift.
bool can_take_high_words(const QuantizationValues& values, Index depth) {
  const Index most_bias = HighWordFields::most_sum - depth * UINT8_MAX * UINT8_MAX;
  const auto shifts_right = [](DoubleRounding by) { return by.exponent < 0 || by.multiplier == 0; };
  return most_bias >= 0 && std::ranges::all_of(values.double_rounding, shifts_right) &&
         std::ranges::all_of(values.bias, [&](Index bias) { return std::abs(bias) <= most_bias; });
}

/// Writes one lane of each field of a record.
class Lane {
 public:
  Lane(std::byte* record, int lanes, int lane) : record_(record), lanes_(lanes), lane_(lane) {}

  template <class Value>
  void set(int field, Value value) const {
    static_assert(sizeof value == 4 || sizeof value == 8);
    const int place = sizeof value == 4 ? field * lanes_ + lane_ : (field + lane_ % 2) * lanes_ + lane_ / 2 * 2;
    std::memcpy(record_ + place * sizeof(std::int32_t), &value, sizeof value);
  }

  void set(int first, ShiftMultiplyShift rescale) const {
    const Index half = (Index{1} << rescale.post_shift) / 2;
    set_product(first, rescale.multiplier, half, rescale.post_shift);
    set(first + WideFields::first_shift, rescale.pre_shift);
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
  void set(int first, DoubleRounding rescale) const {
    const int left = std::max(rescale.exponent, 0);
    const int right = std::max(-rescale.exponent, 0);
    set_product(first, rescale.multiplier, (Index{1} << 30) + ((Index{1} << right) / 2 << 31), 31 + right);
    set(first + WideFields::tie, right > 0 ? Index{1} << 31 : 0);
    set(first + WideFields::first_shift, 1 << left);
    set(first + WideFields::lowest_input, INT32_MIN >> left);
    set(first + WideFields::highest_input, INT32_MAX >> left);
  }

  void set_high_words(int first, DoubleRounding rescale) const {
    // From 30 bits on, every such sum rounds to 0.
    const int right = std::clamp(-rescale.exponent, 1, 30);
    set(first + HighWordFields::multiplier, Index{rescale.multiplier});
    set(first + HighWordFields::addend, 1 + (1 << right));
    set(first + HighWordFields::shift, right + 1);
  }

 private:
  void set_product(int first, Index multiplier, Index addend, Index shift) const {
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

void fill_slope(const Lane& lane, DataType type, ShiftMultiplyShift slope) {
  lane.set(SharedFields::leaky, slope);
  using Fields = ShortSlopeFields;
  const int spare_bits = Fields::shift(type) + Fields::low_bits - slope.post_shift;
  const bool fits = slope.pre_shift == 0 && spare_bits >= 0 && slope.multiplier <= Index{1} << slope.post_shift;
  const Index scaled = fits ? Index{slope.multiplier} << spare_bits : 0;
  const Index high = scaled >> Fields::low_bits;
  const Index low = scaled - (high << Fields::low_bits);
  const Index reach = ceil_div(Index{1} << 30, std::max<Index>(high, 1));
  lane.set(SharedFields::short_slope + Fields::multiplier,
           static_cast<std::int32_t>(reach * low <= INT32_MAX ? high : 0));
  lane.set(SharedFields::short_slope + Fields::low_multiplier, static_cast<std::int32_t>(low));
  lane.set(SharedFields::short_slope + Fields::lowest_input, static_cast<std::int32_t>(-reach));
}

void fill_shared_lane(const Lane& lane, const OutputSpec& spec, const QuantizationValues& values) {
  if (spec.type == DataType::f32) {
    lane.set(SharedFields::leaky, values.leaky_slope);
    return;
  }
  if (spec.activation == Activation::leaky_relu) fill_slope(lane, spec.type, values.leaky_rescale);
  const std::int32_t zero_point = values.dst_zero_point;
  std::int32_t min = spec.activation == Activation::relu ? zero_point : lowest(spec.type);
  std::int32_t max = highest(spec.type);
  if (spec.activation == Activation::clip && !clips_per_channel(values)) {
    min = stored_bound(for_channel(values.clip_min, 0, -infinity), spec.type);
    max = stored_bound(for_channel(values.clip_max, 0, infinity), spec.type);
  }
  lane.set(SharedFields::keeps_negatives, std::int32_t{min < zero_point || spec.activation == Activation::leaky_relu});
  if (is_byte(spec.type)) {
    lane.set(SharedFields::zero_point, in_both_words(zero_point));
    lane.set(SharedFields::min, ByteBounds::of(min, max).min);
    lane.set(SharedFields::max, ByteBounds::of(min, max).max);
  } else {
    lane.set(SharedFields::zero_point, zero_point);
    lane.set(SharedFields::min, min - zero_point);
    lane.set(SharedFields::max, max - zero_point);
  }
}

}  // namespace

OutputValues::OutputValues(const ConvolutionProblem& problem, const isa::Target& target,
                           std::span<const ChannelSum> sums, Index stretch, LaneOrder order, Index overlap)
    : spec_(problem.output),
      src_type_(problem.src_type),
      target_(target),
      sums_(sums),
      outputs_(problem.filter.outputs()),
      depth_(problem.filter.depth()),
      stretch_(stretch),
      overlap_(overlap),
      packed_channels_(
          order == LaneOrder::packed ? ceil_div(stretch + overlap, target.lanes()) / 4 * target.vector_bytes : 0),
      record_bytes_(record_bytes(spec_, target)),
      channels_(problem.filter.outputs() / stretch * ceil_div(stretch + overlap, target.lanes()) * record_bytes_),
      shared_(SharedFields::table * target.vector_bytes + sizeof(isa::ByteTable)),
      padding_(padding_bytes(problem.filter)) {}

Index OutputValues::padding_bytes(const Filter& filter) {
  return std::max(std::max(filter.window[1].kernel, filter.window[2].kernel) * filter.group_inputs, filter.inputs());
}

/// Calls `body(lane, channel)`. One field at a time, the loops are short enough for the compiler to vectorize.
template <class Body>
void OutputValues::for_each_channel(const Body& body) {
  const int lanes = target_.lanes();
  std::byte* record = channels_.data();
  for (Index start = 0; start < outputs_; start += stretch_) {
    Index first = start;
    for (; first < start + packed_channels_; first += 4 * lanes, record += 4 * record_bytes_) {
      const Index from = std::clamp<Index>(outputs_ - 4 * lanes, 0, first);
      for (int v = 0; v < 4; ++v) {
        for (int lane = 0; lane < lanes; ++lane) {
          const Index channel = from + lane / 4 * isa::segment_bytes + 4 * v + lane % 4;
          if (channel < outputs_) body(Lane(record + v * record_bytes_, lanes, lane), channel);
        }
      }
    }
    for (first -= overlap_; first < start + stretch_; first += lanes, record += record_bytes_) {
      const auto count = static_cast<int>(std::min<Index>(lanes, start + stretch_ - first));
      for (int lane = 0; lane < count; ++lane) body(Lane(record, lanes, lane), first + lane);
    }
  }
}

void OutputValues::fill(const QuantizationValues& values) {
  src_zero_point_ = values.src_zero_point - lowest(src_type_);
  const auto unsigned_zero_point = static_cast<std::uint32_t>(src_zero_point_);
  for_each_channel([=, sums = sums_, bias = values.bias](Lane lane, Index channel) {
    const auto [weights, missing] = for_channel(sums, channel);
    lane.set(ChannelFields::bias, for_channel(bias, channel) + missing - unsigned_zero_point * weights);
  });
  if (spec_.rescale == Rescale::dynamic) {
    for_each_channel(
        [&](Lane lane, Index channel) { lane.set(ChannelFields::weight_sum, for_channel(sums_, channel).weights); });
  }
  const auto copy = [&](int field, auto list) {
    if (!list.empty()) for_each_channel([=](Lane lane, Index channel) { lane.set(field, for_channel(list, channel)); });
  };
  copy(ChannelFields::multiplier, values.multipliers);
  copy(ChannelFields::float_bias, values.float_bias);
  copy(ChannelFields::wide, values.shift_multiply_shift);
  fill_double_rounding(values);

  const bool has_bounds = spec_.type == DataType::f32 ? spec_.activation == Activation::clip : needs_bounds(values);
  if (has_bounds) fill_bounds(values);
  fill_shared(values, has_bounds);
  std::ranges::fill(padding_, static_cast<std::byte>(values.src_zero_point));
}

void OutputValues::copy_with_sums(Index vector, std::span<const ChannelSum> sums, std::byte* records) const {
  const Index lanes = target_.lanes();
  const auto zero_point = static_cast<std::uint32_t>(src_zero_point_);
  std::copy_n(&channels_[vector * record_bytes_], ceil_div(std::ssize(sums), lanes) * record_bytes_, records);
  for (Index first = 0; first < std::ssize(sums); first += lanes, records += record_bytes_) {
    auto* const fields = array_at<std::uint32_t>(records);
    const std::span own = sums.subspan(first, std::min(lanes, std::ssize(sums) - first));
    for (Index lane = 0; lane < std::ssize(own); ++lane) {
      fields[ChannelFields::bias * lanes + lane] -= zero_point * own[lane].weights;
    }
    for (Index lane = 0; spec_.rescale == Rescale::dynamic && lane < std::ssize(own); ++lane) {
      fields[ChannelFields::weight_sum * lanes + lane] = own[lane].weights;
    }
  }
}

void OutputValues::fill_double_rounding(const QuantizationValues& values) {
  if (values.double_rounding.empty()) return;
  const bool has_high_words = can_take_high_words(values, depth_);
  Lane(shared_.data(), target_.lanes(), 0).set(SharedFields::has_high_words, std::int32_t{has_high_words});
  for_each_channel([&](Lane lane, Index channel) {
    const DoubleRounding rescale = for_channel(values.double_rounding, channel);
    has_high_words ? lane.set_high_words(ChannelFields::wide, rescale) : lane.set(ChannelFields::wide, rescale);
  });
}

void OutputValues::fill_bounds(const QuantizationValues& values) {
  const auto set = [&](Lane lane, int field, float bound) {
    if (spec_.type == DataType::f32) {
      lane.set(field, bound);
      return;
    }
    const std::int32_t before_zero_point = stored_bound(bound, spec_.type) - values.dst_zero_point;
    spec_.rescale == Rescale::floating ? lane.set(field, static_cast<float>(before_zero_point))
                                       : lane.set(field, before_zero_point);
  };
  for_each_channel([&](Lane lane, Index channel) {
    set(lane, ChannelFields::min, for_channel(values.clip_min, channel, -infinity));
    set(lane, ChannelFields::max, for_channel(values.clip_max, channel, infinity));
  });
}

void OutputValues::fill_shared(const QuantizationValues& values, bool has_bounds) {
  for (int lane = 0; lane < target_.lanes(); ++lane) {
    fill_shared_lane(Lane(shared_.data(), target_.lanes(), lane), spec_, values);
  }
  const Lane flags(shared_.data(), target_.lanes(), 0);
  const bool shifts_first =
      std::ranges::any_of(values.double_rounding, [](DoubleRounding by) { return by.exponent > 0; }) ||
      std::ranges::any_of(values.shift_multiply_shift, [](ShiftMultiplyShift by) { return by.pre_shift > 0; });
  flags.set(SharedFields::has_float_bias, std::int32_t{!values.float_bias.empty()});
  flags.set(SharedFields::has_bounds, std::int32_t{has_bounds});
  flags.set(SharedFields::has_extras, std::int32_t{has_bounds || !values.float_bias.empty()});
  flags.set(SharedFields::shifts_first, std::int32_t{shifts_first});
  if (uses_table(spec_)) {
    const isa::ByteTable table(target_, activation_table(spec_, values));
    std::memcpy(&shared_[SharedFields::table * target_.vector_bytes], &table, sizeof table);
  }
}

}  // namespace qkiln::kernels
