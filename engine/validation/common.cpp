#include "engine/validation/common.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "base/data_type.h"
#include "base/lists.h"

namespace qkiln::engine {
namespace {

/// Spatial sizes stay below this, so that positions in the padded image fit in 64 bits with room to spare.
constexpr Index most_spatial = Index{1} << 40;

/// One of the per-axis lists, where an empty list means `least` on each axis.
Index per_axis(const char* subject, const char* name, const Dims& list, std::size_t rank, std::size_t axis,
               Index least) {
  if (list.empty()) return least;
  require(list.size() == rank, {subject, name, " has ", list.size(), " values for ", rank, " spatial axes"});
  require_at_least(subject, name, list[axis], least);
  require(list[axis] <= most_spatial, {subject, name, " ", list[axis], " overflows: the limit is 2^40"});
  return list[axis];
}

void limit_images(const char* subject, const kernels::Window& window) {
  Checked(subject, "the size of the input").limit({window[0].input, window[1].input, window[2].input});
  Checked(subject, "the size that input and padding give")
      .limit({window[0].output, window[1].output, window[2].output});
}

}  // namespace

void require_byte_type(const char* subject, const char* name, DataType type) {
  require(is_byte(type), {subject, name, " is ", type, ", but must be u8 or s8"});
}

void require_at_least(const char* subject, const char* name, Index value, Index least) {
  require(value >= least, {subject, name, " is ", value, ", but must be at least ", least});
}

void require_within(const char* subject, const char* name, Index value, Index least, Index most) {
  require(value >= least && value <= most, {subject, name, " is ", value, ", but must lie in ", least, " to ", most});
}

void require_finite(const char* subject, const char* name, float value) {
  require(std::isfinite(value), {subject, name, " is ", value, ", but must be finite"});
}

void require_divisor(const char* subject, const char* name, float value) {
  require(std::isfinite(value) && value != 0, {subject, name, " is ", value, ", but must be finite and not 0"});
}

void require_zero_point(const char* subject, const char* name, std::int32_t value, DataType type) {
  if (is_integer(type)) {
    require(value >= lowest(type) && value <= highest(type), {subject, name, " is ", value, ", outside the range of ",
                                                              type, " (", lowest(type), " to ", highest(type), ")"});
  } else {
    require(value == 0, {subject, name, " is ", value, ", but ", type, " has no zero point"});
  }
}

void require_rescale(const char* subject, Affine src, DataType src_type, Affine dst, DataType dst_type) {
  require_finite(subject, "src.scale", src.scale);
  require_divisor(subject, "dst.scale", dst.scale);
  require_zero_point(subject, "src.zero_point", src.zero_point, src_type);
  require_zero_point(subject, "dst.zero_point", dst.zero_point, dst_type);
}

bool is_per_row(const char* subject, Granularity granularity) {
  require(granularity == Granularity::per_tensor || granularity == Granularity::per_row,
          {subject, "granularity ", static_cast<int>(granularity), " is not one of per_tensor, per_row"});
  return granularity == Granularity::per_row;
}

void require_count(const char* subject, const char* name, std::size_t count, Need need, Index channels) {
  require(count == 0 || need != Need::unused, {subject, name, " is given, but this output stage does not use it"});
  require(count == 1 || std::cmp_equal(count, channels) || (count == 0 && need != Need::required),
          {subject, name, " has ", count, " values, but needs 1 or ", channels});
}

void require_all_within(const char* subject, const char* name, std::span<const float> list, float most) {
  if (largest_magnitude(list) <= most) return;
  const float value = *std::ranges::find_if_not(list, [&](float each) { return std::abs(each) <= most; });
  require(std::isfinite(value), {subject, "one of ", name, " is ", value, ", but must be finite"});
  fail(Status::invalid_argument, {subject, "one of ", name, " is ", value, ", but its size must not exceed ", most});
}

void require_clip(const char* subject, std::span<const float> min, std::span<const float> max, Need need,
                  Index channels, DataType type) {
  for (const auto& [name, bounds] : {std::pair("clip_min", min), std::pair("clip_max", max)}) {
    require_count(subject, name, bounds.size(), need, channels);
    require_all_within(subject, name, bounds);
    for (const float bound : bounds) {
      if (type == DataType::f32 || bound == std::trunc(bound)) continue;
      fail(Status::invalid_argument, {subject, name, " is ", bound, ", but must be a whole number for ", type});
    }
  }
  if (min.empty() || max.empty()) return;
  for (Index channel = 0; channel < std::max(std::ssize(min), std::ssize(max)); ++channel) {
    if (for_channel(min, channel) <= for_channel(max, channel)) continue;
    fail(Status::invalid_argument, {subject, "clip_min ", for_channel(min, channel), " exceeds clip_max ",
                                    for_channel(max, channel), " in channel ", channel});
  }
}

void require_table(const char* subject, ConstBuffer table, bool is_used) {
  constexpr std::size_t entries = 256;
  if (!is_used) {
    require_count(subject, "table", table.bytes, Need::unused, 0);
    return;
  }
  require(table.bytes == entries, {subject, "table has ", table.bytes, " bytes, but needs ", entries});
  require_buffer(subject, "table", table, entries);
}

kernels::Window make_window(const char* subject, const char* kernel_name, const Dims& kernel, const Dims& stride,
                            const Dims& dilation) {
  const std::size_t rank = kernel.size();
  kernels::Window window;
  require(rank >= 1 && rank <= window.size(), {subject, kernel_name, " has ", rank, " spatial axes, not 1 to 3"});
  const Checked checked(subject, "the size that ", kernel_name, " and dilation give");
  for (std::size_t axis = 0; axis < rank; ++axis) {
    kernels::WindowAxis& own = window[window.size() - rank + axis];
    own.kernel = per_axis(subject, kernel_name, kernel, rank, axis, 1);
    own.stride = per_axis(subject, "stride", stride, rank, axis, 1);
    own.dilation = per_axis(subject, "dilation", dilation, rank, axis, 1);
    if (own.kernel == 1) own.dilation = 1;
    checked.limit({own.kernel, own.dilation});
  }
  checked.limit({window[0].kernel, window[1].kernel, window[2].kernel});
  return window;
}

void place_window(const char* subject, kernels::Window& window, std::size_t rank, const Dims& input,
                  const Padding& padding) {
  require(!input.empty(), {subject, "input has 0 values for ", rank, " spatial axes"});
  for (std::size_t axis = 0; axis < rank; ++axis) {
    kernels::WindowAxis& own = window[window.size() - rank + axis];
    own.input = per_axis(subject, "input", input, rank, axis, 1);
    own.pad = per_axis(subject, "padding.begin", padding.begin, rank, axis, 0);
    const Index padded = own.pad + own.input + per_axis(subject, "padding.end", padding.end, rank, axis, 0);
    const Index span = own.span_of(1);
    require(span <= padded, {subject, "the kernel window spans ", span, " pixels on spatial axis ", axis,
                             ", but the padded input has only ", padded});
    own.output = (padded - span) / own.stride + 1;
  }
  limit_images(subject, window);
}

void place_transposed_window(const char* subject, kernels::Window& window, std::size_t rank, const Dims& input,
                             const Padding& padding, const Dims& output_padding) {
  require(!input.empty(), {subject, "input has 0 values for ", rank, " spatial axes"});
  for (std::size_t axis = 0; axis < rank; ++axis) {
    kernels::WindowAxis& own = window[window.size() - rank + axis];
    own.input = per_axis(subject, "input", input, rank, axis, 1);
    own.pad = per_axis(subject, "padding.begin", padding.begin, rank, axis, 0);
    const Index cut = own.pad + per_axis(subject, "padding.end", padding.end, rank, axis, 0);
    const Index whole = Checked(subject, "the size that input and stride give").size({own.input - 1, own.stride}) +
                        (own.kernel - 1) * own.dilation + 1 +
                        per_axis(subject, "output_padding", output_padding, rank, axis, 0);
    require(cut < whole,
            {subject, "the padding cuts ", cut, " pixels off spatial axis ", axis, ", which has only ", whole});
    own.output = whole - cut;
  }
  limit_images(subject, window);
}

Dims output_shape(Index batch, const kernels::Window& window, std::size_t rank, Index channels) {
  Dims shape{batch};
  for (std::size_t axis = window.size() - rank; axis < window.size(); ++axis) shape.push_back(window[axis].output);
  shape.push_back(channels);
  return shape;
}

}  // namespace qkiln::engine
