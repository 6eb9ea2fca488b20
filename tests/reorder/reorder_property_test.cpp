#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "support/elements.h"
#include "support/property.h"
#include "support/reorder_case.h"

namespace qkiln::testing {
namespace {

Dims choose_dims(Chooser& choose) {
  Dims dims(choose.one_of({1, 2, 2, 3, 3, 4, 4, 4, 5, 8}));
  std::int64_t budget = 6000;
  for (std::int64_t& dim : dims) {
    dim = choose.between(1, std::min<std::int64_t>(budget, dims.size() > 4 ? 4 : choose.one_of({4, 20, 70, 150})));
    budget /= dim;
  }
  // The first axes had the most to spend.
  std::ranges::rotate(dims, dims.begin() + choose.between(0, std::ssize(dims) - 1));
  return dims;
}

/// Outermost first.
std::vector<int> choose_order(Chooser& choose, std::size_t rank) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (!choose.one_in(2)) return order;
  const std::int64_t last = std::ssize(order) - 1;
  for (std::int64_t i = 0; i < last; ++i) std::swap(order[i], order[choose.between(i, last)]);
  return order;
}

std::string choose_layout_name(Chooser& choose, std::size_t rank, int blocks) {
  std::string outer;
  for (const int axis : choose_order(choose, rank)) outer += static_cast<char>('a' + axis);
  std::string inner;
  for (int block = 0; block < blocks; ++block) {
    const auto letter = static_cast<char>('a' + choose.between(0, static_cast<std::int64_t>(rank) - 1));
    std::ranges::replace(outer, letter, static_cast<char>(letter - 'a' + 'A'));
    inner += std::to_string(blocks == 1 ? choose.one_of({2, 3, 4, 8, 16, 6, 32}) : choose.one_of({2, 3, 4})) + letter;
  }
  return outer + inner;
}

MemoryDesc choose_strides(Chooser& choose, const Dims& dims, DataType type, bool may_broadcast) {
  const std::vector<int> order = choose_order(choose, dims.size());
  Dims strides(dims.size());
  std::int64_t offset = choose.between(0, 5);
  std::int64_t step = choose.one_of({1, 1, 1, 2, 3});
  for (const int axis : std::views::reverse(order)) {
    if (may_broadcast && choose.one_in(5)) continue;
    const bool backwards = choose.one_in(5);
    strides[axis] = backwards ? -step : step;
    if (backwards) offset += step * (dims[axis] - 1);
    step = (step * dims[axis]) + choose.one_of({0, 0, 1, 7});
  }
  return MemoryDesc::strided(dims, type, strides, offset);
}

MemoryDesc choose_layout(Chooser& choose, const Dims& dims, DataType type, bool may_broadcast) {
  const int blocks = choose.one_of({0, 0, -1, -1, 1, 1, 2, 3});
  if (blocks < 0) return choose_strides(choose, dims, type, may_broadcast);
  return {dims, type, choose_layout_name(choose, dims.size(), blocks)};
}

ReorderOptions choose_options(Chooser& choose, DataType src, DataType dst, int rank) {
  const auto any_axes = [&] { return Axes::from_mask(choose.between(0, (1 << rank) - 1)); };
  const Axes channel = Axes::from_mask(1U << choose.between(0, rank - 1));
  const auto maybe_axes = [&] {
    return choose.one_of<std::optional<Axes>>(
        {std::nullopt, Axes::per_tensor(), Axes::per_tensor(), channel, any_axes()});
  };
  ReorderOptions options{.rounding = choose.one_of(all_roundings)};
  if (choose.between(0, 4) != 0) {
    options.src_scales = maybe_axes();
    options.dst_scales = maybe_axes();
    if (is_integer(src)) options.src_zero_points = maybe_axes();
    if (is_integer(dst)) options.dst_zero_points = maybe_axes();
    options.sum = choose.one_in(5);
  }
  if (is_integer(dst) && choose.one_in(6)) {
    options.compensation = {any_axes(), choose.one_of({-1, -128, 1'000'000'007})};
  }
  return options;
}

ReorderProblem choose_problem(Chooser& choose) {
  const Dims dims = choose_dims(choose);
  const DataType src_type = choose.one_in(3) ? DataType::f32 : choose.one_of(all_types);
  const DataType dst_type = choose.one_of(all_types);
  const auto seed = static_cast<std::uint64_t>(choose.between(0, 1'000'000));
  const bool in_place = size_of(src_type) == size_of(dst_type) && choose.one_in(4);
  // In place, the same choices make both layouts.
  Random first(seed);
  Random second(seed);
  return {.src = choose_layout(in_place ? first : choose, dims, src_type, !in_place),
          .dst = choose_layout(in_place ? second : choose, dims, dst_type, false),
          .options = choose_options(choose, src_type, dst_type, static_cast<int>(dims.size())),
          .parameters = choose.one_of(all_parameters),
          .awkward_one_in = choose.one_of({200, 20, 4}),
          .in_place = in_place,
          .seed = seed};
}

TEST(ReorderProperty, BackendsFollowTheFormulas) {
  EXPECT_TRUE(holds_for_all(1500, [](Chooser& choose) {
    const ReorderProblem problem = choose_problem(choose);
    const Placement placement = choose.one_of(all_placements);
    const int parts = choose.one_of({0, 0, 2, 7});
    return Trial{to_string(problem) + " parts=" + std::to_string(parts),
                 [=] { return ReorderCase(problem).follows_the_formulas({&placement, 1}, {.parts = parts}); }};
  }));
}

}  // namespace
}  // namespace qkiln::testing
