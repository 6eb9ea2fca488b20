#include <gtest/gtest.h>

#include <algorithm>

#include "reference.h"
#include "support/convolution_case.h"
#include "support/elements.h"
#include "support/executors.h"
#include "support/property.h"

namespace qkiln::testing {
namespace {

void choose_channels(Chooser& choose, ConvolutionShape& shape) {
  std::int64_t inputs = 1;
  std::int64_t outputs = 1;
  switch (choose.between(0, 3)) {
    case 0:
      shape.groups = choose.between(1, 140);
      if (choose.one_in(4)) outputs = choose.between(2, 5);
      break;
    case 1:
      shape.groups = choose.between(2, 18);
      inputs = choose.one_of({2, 3, 4, 5, 8, 16, 32});
      outputs = choose.one_in(3) ? choose.between(1, 20) : inputs;
      break;
    default:
      inputs = choose.between(1, choose.one_of({4, 24, 70, 140}));
      outputs = choose.between(1, choose.one_of({20, 70, 140}));
  }
  shape.in_channels = shape.groups * inputs;
  shape.out_channels = shape.groups * outputs;
}

void add_axis(Chooser& choose, ConvolutionShape& shape, std::int64_t kernel, bool plain, std::int64_t most_pixels) {
  const std::int64_t dilation = plain ? 1 : choose.one_of({1, 1, 1, 2, 3, 6});
  const std::int64_t reach = (kernel - 1) * dilation;
  const std::int64_t most_padding = choose.one_of({std::int64_t{0}, (reach + 1) / 2, reach + 3});
  const std::int64_t begin = choose.between(0, most_padding);
  const std::int64_t end = choose.between(0, most_padding);
  const std::int64_t stride = plain ? 1 : choose.one_of({1, 1, 2, 2, 3, 5});
  shape.kernel.push_back(kernel);
  shape.stride.push_back(stride);
  shape.dilation.push_back(dilation);
  shape.padding.begin.push_back(begin);
  shape.padding.end.push_back(end);
  shape.input.push_back(std::max<std::int64_t>(reach - begin - end, 0) + choose.between(1, most_pixels * stride));
}

/// Takes about `budget` multiplications at most: each axis spends what those before it have left.
ConvolutionShape choose_shape(Chooser& choose, std::int64_t budget) {
  ConvolutionShape shape;
  choose_channels(choose, shape);
  budget /= shape.out_channels * shape.in_channels / shape.groups;
  const int rank = choose.one_of({1, 2, 2, 2, 3});
  // Cubes of 1 and 3 at stride 1 have routes of their own, which independent axes would seldom reach.
  const int cube = choose.one_of({1, 3, 0, 0, 0});
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t most_taps = std::clamp<std::int64_t>(budget / 8, 1, choose.one_of({3, 5, 12}));
    const std::int64_t kernel = cube != 0 ? cube : choose.between(1, most_taps);
    const bool last = axis == rank - 1;
    add_axis(choose, shape, kernel, cube != 0, std::clamp<std::int64_t>(budget / kernel, 2, last ? 40 : 6));
    budget /= kernel * Windows{shape.input, shape.kernel, shape.stride, shape.dilation, shape.padding}.output().back();
  }
  shape.batch = budget > 1 ? choose.one_of({1, 1, 2, 3}) : 1;
  return shape;
}

ConvolutionData choose_data(Chooser& choose) {
  ConvolutionData data{
      .src_type = choose.one_of(byte_types),
      .source = choose.one_of({Fill::uniform, Fill::uniform, Fill::ends}),
      .weights_type = choose.one_of({DataType::s8, DataType::s8, DataType::u8}),
      .weights = static_cast<Fill>(choose.between(0, static_cast<int>(Fill::lowest))),
      .weight_zero_points =
          choose.one_of({ZeroPoints::none, ZeroPoints::none, ZeroPoints::per_tensor, ZeroPoints::per_channel}),
      .stage = choose.one_of({raw_sums, Stage{}, choose.one_of(all_stages()), choose.one_of(all_stages())}),
      .src_gap = choose.one_in(3) ? choose.between(1, 70) : 0,
      .dst_gap = choose.one_in(3) ? choose.between(1, 70) : 0,
      .with_hint = choose.one_in(2),
      .seed = static_cast<std::uint64_t>(choose.between(0, 1'000'000))};
  data.stage.parameters = choose.one_of({Parameters::typical, Parameters::typical, Parameters::extreme});
  data.stage.per_channel = !choose.one_in(3);
  return data;
}

TEST(ConvolutionProperty, BackendsMatchPortable) {
  EXPECT_TRUE(holds_for_all(2000, [](Chooser& choose) {
    const ConvolutionShape shape = choose_shape(choose, 1'000'000);
    const ConvolutionData data = choose_data(choose);
    const Placement placement = choose.one_of(all_placements);
    const int concurrency = choose.one_of({1, 1, 2, 7});
    return Trial{to_string(shape, data) + " concurrency=" + std::to_string(concurrency), [=] {
                   BackwardExecutor executor(concurrency);
                   return ConvolutionCase(shape, data).matches_portable({&placement, 1}, &executor);
                 }};
  }));
}

TEST(ConvolutionProperty, PortableFollowsTheFormulas) {
  EXPECT_TRUE(holds_for_all(300, [](Chooser& choose) {
    const ConvolutionShape shape = choose_shape(choose, 50'000);
    const ConvolutionData data = choose_data(choose);
    return Trial{to_string(shape, data), [=] { return portable_follows_the_formulas(ConvolutionCase(shape, data)); }};
  }));
}

}  // namespace
}  // namespace qkiln::testing
