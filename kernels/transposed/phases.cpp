#include "kernels/transposed/phases.h"

#include <numeric>

namespace qkiln::kernels::transposed {
namespace {

/// One phase of one axis.
struct AxisPhase {
  AxisPhase(const WindowAxis& axis, Index phase) {
    const Index common = std::gcd(axis.stride, axis.dilation);
    tap_step = axis.stride / common;
    Index first_tap = 0;
    while (first_tap < std::min(axis.kernel, tap_step) && first_tap * axis.dilation % axis.stride != phase) ++first_tap;
    taps = first_tap < std::min(axis.kernel, tap_step) ? ceil_div(axis.kernel - first_tap, tap_step) : 0;
    last_tap = first_tap + (taps - 1) * tap_step;

    first_output = ((phase - axis.pad) % axis.stride + axis.stride) % axis.stride;
    outputs = ceil_div(std::max<Index>(axis.output - first_output, 0), axis.stride);
    window = {.kernel = taps,
              .dilation = taps > 1 ? axis.dilation / common : 1,
              .input = axis.input,
              .output = std::max<Index>(outputs, 1),
              .pad = (last_tap * axis.dilation - axis.pad - first_output) / axis.stride};
  }

  Index taps = 0;
  Index last_tap = 0;
  Index tap_step = 1;
  Index first_output = 0;
  Index outputs = 0;
  WindowAxis window{};
};

using AxisPhases = std::array<AxisPhase, 3>;

template <class Body>
void for_each_phase(const Window& window, const Body& body) {
  const TileGrid<3> phases({window[0].stride, window[1].stride, window[2].stride}, {1, 1, 1});
  phases.for_each({0, phases.count()}, [&](const TileGrid<3>::Tile& phase) {
    body(AxisPhases{{{window[0], phase[0].begin}, {window[1], phase[1].begin}, {window[2], phase[2].begin}}});
  });
}

bool has_taps(const AxisPhases& axes) { return axes[0].taps * axes[1].taps * axes[2].taps > 0; }

/// A phase that no tap reaches holds the bias. The cheapest filter that gives it has one input and a weight of 0.
Filter filter_of(const Filter& whole, const AxisPhases& axes) {
  Filter filter{.groups = whole.groups,
                .group_inputs = whole.group_inputs,
                .group_outputs = whole.group_outputs,
                .window = {{axes[0].window, axes[1].window, axes[2].window}}};
  if (has_taps(axes)) return filter;
  for (WindowAxis& axis : filter.window) axis = {.input = axis.input, .output = axis.output};
  return {.group_outputs = whole.outputs(), .window = filter.window};
}

}  // namespace

std::vector<WeightsView> phase_weights(const WeightsView& weights) {
  static constexpr std::uint8_t zero = 0;
  std::vector<WeightsView> views;
  for_each_phase(weights.filter.window, [&](const AxisPhases& axes) {
    WeightsView& view =
        views.emplace_back(has_taps(axes) ? weights : WeightsView{.batch = weights.batch, .data = &zero});
    view.filter = filter_of(weights.filter, axes);
    for (std::size_t axis = 0; has_taps(axes) && axis < axes.size(); ++axis) {
      view.data += axes[axis].last_tap * view.tap_strides[axis];
      view.tap_strides[axis] *= axes[axis].taps > 1 ? -axes[axis].tap_step : 0;
    }
  });
  return views;
}

std::vector<Component> phases_of(const ConvolutionProblem& problem) {
  std::vector<Component> phases;
  for_each_phase(problem.filter.window, [&](const AxisPhases& axes) {
    Component& phase = phases.emplace_back(Component{.problem = problem});
    phase.problem.filter = filter_of(problem.filter, axes);
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      Index& spacing = phase.problem.dst_spacing[axis + 1];
      phase.is_empty = phase.is_empty || axes[axis].outputs == 0;
      if (!phase.is_empty) phase.first_pixel += axes[axis].first_output * spacing;
      if (axes[axis].outputs > 1) spacing *= problem.filter.window[axis].stride;
    }
  });
  return phases;
}

std::vector<WeightsView> row_weights(WeightsView weights) {
  weights.filter.window[2].stride = 1;
  bool all_have_taps = true;
  for_each_phase(weights.filter.window, [&](const AxisPhases& axes) { all_have_taps &= has_taps(axes); });
  return all_have_taps ? phase_weights(weights) : std::vector<WeightsView>();
}

std::vector<Component> phases_of(const ConvolutionProblem& problem, Fold fold) {
  ConvolutionProblem by_rows = problem;
  by_rows.filter.window[2].stride = 1;
  std::vector<Component> components = phases_of(by_rows);
  // All rows have the same columns.
  const Component left = components_of(components.front().problem, fold).back();
  for (Component& row : components) {
    const Component folded = components_of(row.problem, fold).front();
    row.problem = folded.problem;
    row.is_empty = row.is_empty || folded.is_empty;
  }
  ConvolutionProblem rest = problem;
  rest.filter.window[2].output = left.problem.filter.window[2].output;
  rest.filter.window[2].pad += left.first_pixel;
  for (Component& phase : phases_of(rest)) {
    phase.first_pixel += left.first_pixel;
    phase.is_empty = phase.is_empty || left.is_empty;
    components.push_back(phase);
  }
  return components;
}

}  // namespace qkiln::kernels::transposed
