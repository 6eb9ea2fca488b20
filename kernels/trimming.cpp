#include "kernels/trimming.h"

namespace qkiln::kernels {
namespace {

/// If none does, the middle one stands in.
Range taps_that_meet_the_image(const WindowAxis& axis) {
  const auto meets = [&](Index tap) { return axis.outputs_inside(tap).size() > 0; };
  Range taps{0, axis.kernel};
  while (taps.size() > 0 && !meets(taps.begin)) ++taps.begin;
  while (taps.size() > 0 && !meets(taps.end - 1)) --taps.end;
  return taps.size() > 0 ? taps : Range{axis.kernel / 2, axis.kernel / 2 + 1};
}

Window trimmed(Window window, const Trim& trim) {
  for (std::size_t number = 0; number < window.size(); ++number) {
    WindowAxis& axis = window[number];
    axis.pad -= trim[number].begin * axis.dilation;
    axis.kernel = trim[number].size();
    if (axis.kernel == 1) axis.dilation = 1;
  }
  return window;
}

void make_empty(Component& component) {
  component.is_empty = true;
  component.problem.batch = 1;
  for (WindowAxis& axis : component.problem.filter.window) axis.output = 1;
}

}  // namespace

std::optional<Trim> trim_of(const Window& window) {
  Trim trim;
  Index kept = 1;
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    trim[axis] = taps_that_meet_the_image(window[axis]);
    kept *= trim[axis].size();
  }
  return kept < window.taps() ? std::optional(trim) : std::nullopt;
}

WeightsView trimmed(WeightsView weights, const Trim& trim) {
  weights.filter.window = trimmed(weights.filter.window, trim);
  for (std::size_t axis = 0; axis < trim.size(); ++axis) weights.data += trim[axis].begin * weights.tap_strides[axis];
  return weights;
}

std::vector<Component> components_of(const ConvolutionProblem& problem, const Trim& trim) {
  bool suffices = true;
  for (std::size_t axis = 0; axis < trim.size(); ++axis) {
    const Range needed = taps_that_meet_the_image(problem.filter.window[axis]);
    suffices = suffices && needed.begin >= trim[axis].begin && needed.end <= trim[axis].end;
  }
  std::vector<Component> components(2, {.problem = problem});
  components.front().problem.filter.window = trimmed(problem.filter.window, trim);
  make_empty(suffices ? components.back() : components.front());
  return components;
}

}  // namespace qkiln::kernels
