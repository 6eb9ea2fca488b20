#include "kernels/regions.h"

#include <gtest/gtest.h>

#include <set>

#include "plans.h"
#include "support/random.h"
#include "support/targets.h"

namespace qkiln::testing {
namespace {

using kernels::WindowAxis;

std::set<Index> taps_in_the_image(const WindowAxis& axis, Index output) {
  std::set<Index> taps;
  for (Index tap = 0; tap < axis.kernel; ++tap) {
    const Index position = output * axis.stride + tap * axis.dilation - axis.pad;
    if (position >= 0 && position < axis.input) taps.insert(tap);
  }
  return taps;
}

std::set<Index> all_of(Range range) {
  std::set<Index> numbers;
  for (Index number = range.begin; number < range.end; ++number) numbers.insert(number);
  return numbers;
}

TEST(Regions, EndExactlyWhereTheTapsInTheImageChange) {
  Random random(1);
  for (int round = 0; round < 3000; ++round) {
    const WindowAxis axis{.kernel = random.between(1, 6),
                          .stride = random.between(1, 5),
                          .dilation = random.between(1, 7),
                          .input = random.between(1, 9),
                          .output = random.between(1, 14),
                          .pad = random.between(-3, 20)};
    SCOPED_TRACE(round);
    kernels::Window window;
    window[2] = axis;
    const std::vector<kernels::Region> regions = regions_of(window, 1);
    Index output = 0;
    Index products = 0;
    for (const kernels::Region& region : regions) {
      const auto [outputs, taps] = region.stretches[2];
      ASSERT_EQ(outputs.begin, output);
      ASSERT_TRUE(output == 0 || taps_in_the_image(axis, output - 1) != all_of(taps));
      for (; output < outputs.end; ++output) ASSERT_EQ(taps_in_the_image(axis, output), all_of(taps));
      products += outputs.size() * taps.size();
    }
    ASSERT_EQ(output, axis.output);
    const kernels::Census census(window);
    ASSERT_EQ(census.regions, real(std::ssize(regions)));
    ASSERT_EQ(census.products, real(products));
  }
}

TEST(Regions, BunchesStayInTheCacheAndCoverTheBatch) {
  const isa::Target& target = target_of(Isa::avx2).target;
  const Layer layer{.group_inputs = 1024, .batch = 301, .image = {1, 7, 7}};
  const kernels::Bunches bunches(problem_of(layer), target);
  EXPECT_GT(bunches.images(), 1);
  EXPECT_LT(bunches.images() * 49 * 1024, target.l2_bytes);
  Index image = 0;
  bunches.for_each({0, layer.batch * 49}, [&](const kernels::Portion& portion) {
    EXPECT_EQ(portion.images.begin, image);
    EXPECT_EQ(portion.pixels.size(), portion.images.size() * 49);
    image = portion.images.end;
  });
  EXPECT_EQ(image, layer.batch);
  EXPECT_EQ(kernels::Bunches(problem_of({.group_inputs = 1024, .batch = 101, .image = {1, 7, 7}}), target).images(),
            101);
}

}  // namespace
}  // namespace qkiln::testing
