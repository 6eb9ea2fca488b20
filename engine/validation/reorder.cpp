#include "engine/validation/reorder.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/data_type.h"
#include "engine/validation/common.h"
#include "reorder/overlap.h"

namespace qkiln::engine {
namespace {

struct ValueList {
  const char* name;
  std::optional<Axes> ReorderOptions::* axes;
};

constexpr std::array value_lists{
    ValueList{"src_scales", &ReorderOptions::src_scales},
    ValueList{"src_zero_points", &ReorderOptions::src_zero_points},
    ValueList{"dst_scales", &ReorderOptions::dst_scales},
    ValueList{"dst_zero_points", &ReorderOptions::dst_zero_points},
};

void require_axes(const char* name, Axes axes, int rank) {
  const int last = static_cast<int>(std::bit_width(axes.mask())) - 1;
  require(last < rank, {reorder_subject, name, " names axis ", last, ", but the tensors have only ", rank, " axes"});
}

}  // namespace

void validate(const reorder::Problem& problem) {
  const auto& [src, dst, options] = problem;
  require(src.rank() > 0 && dst.rank() > 0, {reorder_subject, "src or dst has been moved from"});
  require(src.dims() == dst.dims(), {reorder_subject, "src has dims ", src.dims(), ", but dst has dims ", dst.dims()});
  static_cast<void>(to_string(options.rounding));
  for (const ValueList& list : value_lists) {
    if (const auto& axes = options.*list.axes) require_axes(list.name, *axes, src.rank());
  }
  require(!options.src_zero_points || is_integer(src.type()),
          {reorder_subject, "src_zero_points need integers, not ", src.type()});
  require(!options.dst_zero_points || is_integer(dst.type()),
          {reorder_subject, "dst_zero_points need integers, not ", dst.type()});
  if (options.compensation) {
    require_axes("compensation", options.compensation->axes, src.rank());
    require(is_integer(dst.type()), {reorder_subject, "compensation needs an integer dst, not ", dst.type()});
  }
  require(!reorder::Footprint(dst).overlaps_itself(),
          {reorder_subject, "dst overlaps itself: it has dims ", dst.dims(), " and strides ", dst.strides()});
}

void validate(const ReorderValues& values, const reorder::Problem& problem) {
  const std::array counts{values.src_scales.size(), values.src_zero_points.size(), values.dst_scales.size(),
                          values.dst_zero_points.size()};
  for (std::size_t list = 0; list < value_lists.size(); ++list) {
    const std::size_t needed = problem.count_over(problem.options.*value_lists[list].axes);
    require(counts[list] == needed, {reorder_subject, value_lists[list].name, " has ", counts[list],
                                     " values, but the options call for ", needed});
  }
  for (const float scale : values.src_scales) require_finite(reorder_subject, "one of src_scales", scale);
  for (const float scale : values.dst_scales) require_divisor(reorder_subject, "one of dst_scales", scale);
  for (const std::int32_t value : values.src_zero_points) {
    require_zero_point(reorder_subject, "one of src_zero_points", value, problem.src.type());
  }
  for (const std::int32_t value : values.dst_zero_points) {
    require_zero_point(reorder_subject, "one of dst_zero_points", value, problem.dst.type());
  }
  require_finite(reorder_subject, "sum.scale", values.sum.scale);
  require_zero_point(reorder_subject, "sum.zero_point", values.sum.zero_point, problem.dst.type());
  require(problem.options.sum || (values.sum.scale == 1 && values.sum.zero_point == 0),
          {reorder_subject, "sum has values, but the options do not call for a sum"});
}

bool take_same_values(const reorder::Problem& a, const reorder::Problem& b) {
  const auto same_list = [&](const ValueList& list) {
    const auto& axes = a.options.*list.axes;
    return axes == b.options.*list.axes && a.count_over(axes) == b.count_over(axes);
  };
  return a.src.type() == b.src.type() && a.dst.type() == b.dst.type() && a.options.rounding == b.options.rounding &&
         a.options.sum == b.options.sum && std::ranges::all_of(value_lists, same_list);
}

std::string describe(const reorder::Problem& problem) {
  std::string text = join({"reorder ", to_string(problem.src), " to ", to_string(problem.dst)});
  for (const ValueList& list : value_lists) {
    if (const auto& axes = problem.options.*list.axes) text += join({" ", list.name, " mask ", axes->mask()});
  }
  return text + join({" ", to_string(problem.options.rounding), problem.options.sum ? " sum" : "",
                      problem.options.compensation ? " compensation" : ""});
}

}  // namespace qkiln::engine
