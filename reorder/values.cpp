#include "reorder/values.h"

#include <algorithm>
#include <cmath>

#include "reorder/estimate.h"

namespace qkiln::reorder {
namespace {

/// The code loads whole vectors of values, also for a tail.
constexpr Index slack = cache_line / sizeof(float);

Index room_for(Index count) { return count * copies_of_list(count) + slack; }

template <class Value>
void repeat(Aligned<Value>& list, Index count) {
  for (Index copy = 1; copy < copies_of_list(count); ++copy) std::copy_n(list.begin(), count, &list[copy * count]);
}

}  // namespace

Values::Values(const Problem& problem, const Conversion& conversion)
    : conversion_(conversion), dst_zero_points_(room_for(problem.count_over(problem.options.dst_zero_points))) {
  const auto allocate = [&](int stream, std::optional<Axes> axes) {
    if (conversion.reads(stream)) floats_[stream].resize(room_for(problem.count_over(axes)), 1);
    arguments_.addresses[stream] = reinterpret_cast<Index>(floats_[stream].data());
  };
  const ReorderOptions& options = problem.options;
  allocate(Stream::src_scale, options.src_scales);
  allocate(Stream::src_zero_point, options.src_zero_points);
  allocate(Stream::dst_scale, options.dst_scales);
  allocate(Stream::estimate_factor, options.dst_scales);
  allocate(Stream::dst_addend, options.dst_zero_points);
  arguments_.addresses[Stream::dst_zero_point] = reinterpret_cast<Index>(dst_zero_points_.data());
  if (conversion.estimates()) floats_[Stream::dst_addend].front() = Estimate::addend(0);
}

void Values::fill(const ReorderValues& values) {
  const auto derive = [&](int stream, const auto& from, const auto& formula) {
    if (!conversion_.reads(stream)) return;
    std::ranges::transform(from, floats_[stream].begin(), formula);
    repeat(floats_[stream], std::ssize(from));
  };
  const auto to_float = [](auto value) { return static_cast<float>(value); };
  derive(Stream::src_scale, values.src_scales, to_float);
  derive(Stream::src_zero_point, values.src_zero_points, to_float);
  derive(Stream::dst_scale, values.dst_scales, [&](float scale) { return conversion_.divides() ? scale : 1 / scale; });
  derive(Stream::estimate_factor, values.dst_scales, Estimate::factor);
  derive(Stream::dst_addend, values.dst_zero_points,
         [&](std::int32_t value) { return conversion_.estimates() ? Estimate::addend(value) : to_float(value); });
  std::ranges::copy(values.dst_zero_points, dst_zero_points_.begin());
  repeat(dst_zero_points_, std::ssize(values.dst_zero_points));
  arguments_.sum_scale = values.sum.scale;
  arguments_.sum_zero_point = to_float(values.sum.zero_point);
  arguments_.may_overflow = may_overflow(values) ? 1 : 0;
}

bool Values::may_overflow(const ReorderValues& values) const {
  if (!is_integer(conversion_.src_type) || conversion_.sum) return true;
  double largest_scale = values.src_scales.empty() ? 1 : 0;
  for (const float scale : values.src_scales) largest_scale = std::max<double>(largest_scale, std::abs(scale));
  double smallest_divisor = 1;
  for (const float scale : values.dst_scales) smallest_divisor = std::min<double>(smallest_divisor, std::abs(scale));
  const double span = static_cast<double>(highest(conversion_.src_type)) - lowest(conversion_.src_type);
  const double largest =
      (conversion_.src_zero_point || is_byte(conversion_.src_type) ? span : span / 2) * largest_scale;
  // A reciprocal that overflows makes NaN of 0.
  return largest / smallest_divisor > 0x1.Fp30 || smallest_divisor < 0x1p-126;
}

}  // namespace qkiln::reorder
