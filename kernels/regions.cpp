#include "kernels/regions.h"

#include <algorithm>

namespace qkiln::kernels {
namespace {

/// The first output after `output` at which a tap enters the image or leaves it.
Index next_change(const WindowAxis& axis, Index output, Range taps) {
  const auto reaches = [&](Index tap, Index position) {
    return output + ceil_div(position - axis.position(output, tap), axis.stride);
  };
  return std::min({axis.output, taps.begin > 0 ? reaches(taps.begin - 1, 0) : axis.output,
                   taps.size() > 0 ? reaches(taps.end - 1, axis.input) : axis.output});
}

void for_each_stretch_of(const WindowAxis& axis, const auto& body) {
  Stretch stretch;
  for (Index output = 0; output < axis.output; output = stretch.outputs.end) {
    const Range taps = axis.taps_inside(output);
    // A tap may stride over the whole image, and so change nothing.
    if (output > 0 && taps.size() + stretch.taps.size() > 0) {
      body(stretch);
      stretch.outputs.begin = output;
    }
    stretch.taps = taps;
    stretch.outputs.end = next_change(axis, output, taps);
  }
  body(stretch);
}

/// The longest, where all that are long enough to pay for a streak count as equal, and inner ones come first.
int choose_streak_axis(const std::array<Index, 4>& extents) {
  static constexpr Index long_enough = 16;
  const auto length = [](Index extent) { return std::min(extent, long_enough); };
  return static_cast<int>(extents.rend() - std::ranges::max_element(extents.rbegin(), extents.rend(), {}, length)) - 1;
}

}  // namespace

Streak Region::streak_at(const ConvolutionProblem& problem, Range images, Range numbers) const {
  const std::array extents = extents_in(images.size());
  std::array<Index, 4> place{};
  Index rest = numbers.begin / extents[streak_axis];
  place[streak_axis] = numbers.begin % extents[streak_axis];
  for (int axis = 3; axis >= 0; --axis) {
    if (axis == streak_axis || extents[axis] == 1) continue;
    place[axis] = rest % extents[axis];
    rest /= extents[axis];
  }
  Streak streak{.count = std::min(numbers.size(), extents[streak_axis] - place[streak_axis]),
                .src = images.begin + place[0],
                .src_step = streak_axis == 0 ? 1 : 0,
                .dst = (images.begin + place[0]) * problem.dst_spacing[0],
                .dst_step = problem.dst_spacing[streak_axis]};
  for (int axis = 1; axis <= 3; ++axis) {
    const auto& [outputs, inside] = stretches[axis - 1];
    const WindowAxis& window = problem.filter.window[axis - 1];
    const Index output = outputs.begin + place[axis];
    const bool moves = axis == streak_axis && streak.count > 1 && inside.size() > 0;
    streak.src = streak.src * window.input + (inside.size() > 0 ? window.position(output, inside.begin) : 0);
    streak.src_step = moves ? window.stride : streak.src_step * window.input;
    streak.dst += output * problem.dst_spacing[axis];
  }
  return streak;
}

void for_each_region(const Window& window, Index images, FunctionRef<void(const Region&)> body) {
  for_each_stretch_of(window[0], [&](const Stretch& depth) {
    for_each_stretch_of(window[1], [&](const Stretch& height) {
      for_each_stretch_of(window[2], [&](const Stretch& width) {
        Region region{.stretches = {depth, height, width}};
        region.streak_axis = choose_streak_axis(region.extents_in(images));
        body(region);
      });
    });
  });
}

std::vector<Region> regions_of(const Window& window, Index images) {
  std::vector<Region> regions;
  for_each_region(window, images, [&](const Region& region) { regions.push_back(region); });
  return regions;
}

Bunches::Bunches(const ConvolutionProblem& problem, const isa::Target& target) : batch_(problem.batch) {
  const Filter& filter = problem.filter;
  const Index fitting = target.of_l2(target.tuning.bunch_l2_share) / filter.inputs() / filter.window.input_pixels();
  // From L3, reading the batch again costs less than starting each region again.
  images_ = problem.tensor_bytes() > real(target.tuning.near_bytes) ? even_block(batch_, fitting) : batch_;
  pixels_ = images_ * filter.window.output_pixels();
}

Census::Census(const Window& window) {
  for (const WindowAxis& axis : window) {
    Index stretches = 0;
    double axis_products = 0;
    Index distinct = 0;
    // Later outputs have earlier taps inside the image.
    Index first_seen = axis.kernel;
    for_each_stretch_of(axis, [&](const Stretch& stretch) {
      const auto& [outputs, inside] = stretch;
      ++stretches;
      if (inside.size() == 0) return;
      distinct += std::min(inside.end, first_seen) - inside.begin;
      first_seen = inside.begin;
      axis_products += real(inside.size()) * real(outputs.size());
    });
    regions *= real(stretches);
    distinct_taps *= real(distinct);
    products *= axis_products;
  }
  share_inside = products / (real(window.taps()) * real(window.output_pixels()));
}

}  // namespace qkiln::kernels
