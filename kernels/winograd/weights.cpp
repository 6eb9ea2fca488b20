#include "kernels/winograd/weights.h"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace qkiln::kernels::winograd {
namespace {

constexpr int taps = 3;
constexpr std::array<std::array<int, taps>, patch_size> filter_transform{{{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}}};

void transform(std::span<const std::int16_t> weights, int position, std::span<std::int16_t> result) {
  for (int tap = 0; tap < taps * taps; ++tap) {
    const int factor = filter_transform[position / patch_size][tap / taps] * filter_transform[position % patch_size][tap % taps];
    for (std::size_t input = 0; factor != 0 && input < result.size(); ++input) {
      result[input] = static_cast<std::int16_t>(result[input] + factor * weights[tap * result.size() + input]);
    }
  }
}

}  // namespace

std::string reason_to_decline(const WeightMatrix& matrix, const isa::Target& target) {
  const Filter& filter = matrix.filter();
  const auto suits = [](const WindowAxis& axis) { return axis.kernel == taps && axis.stride == 1 && axis.dilation == 1; };
  if (target.fused_dot) return "it needs words, and bytes are twice as fast here";
  if (filter.window[0].kernel != 1 || !suits(filter.window[1]) || !suits(filter.window[2])) {
    return "the filter is not 3x3 with stride and dilation 1";
  }
  constexpr Index least_channels = 16;
  if (std::min(filter.group_inputs, filter.group_outputs) < least_channels) return "a group has fewer than 16 channels";
  for (Index output = 0; output < filter.outputs(); ++output) {
    Index magnitude = 0;
    for (const std::int16_t weight : matrix.row(output)) magnitude += std::abs(weight);
    if (magnitude * UINT8_MAX * 4 > INT32_MAX) return "four times a sum could overflow";
  }
  return {};
}

Weights::Weights(const WeightMatrix& matrix, const isa::Target& target)
    : sums(matrix.sums()),
      panels(target, {.operands = isa::Operands::words, .run_bytes = 2 * matrix.filter().group_inputs, .panel_vectors = 2}),
      group_panels(ceil_div(matrix.filter().group_outputs, panels.panel_channels())),
      // A position's weights stay in L1 while the patches pass by, and a pass writes at most a line of each output.
      pass_panels(even_block(group_panels, std::min<Index>(target.l1_bytes / 2 / panels.layout().run_bytes, cache_line) /
                                               panels.panel_channels())) {
  const Filter& filter = matrix.filter();
  std::vector<std::int16_t> row(filter.group_inputs);
  for (Index group = 0; group < filter.groups; ++group) {
    for (Index pass = 0; pass < passes(); ++pass) {
      const Index first = pass * pass_panels * panels.panel_channels();
      for (int position = 0; position < positions; ++position) {
        panels.append_regular(panels_in(pass) * panels.panel_channels(), [&](Index output) {
          std::ranges::fill(row, 0);
          if (first + output < filter.group_outputs) {
            transform(matrix.row(group * filter.group_outputs + first + output), position, row);
          }
          return std::span<const std::int16_t>(row);
        });
      }
    }
  }
  panels.shrink_to_fit();
}

}  // namespace qkiln::kernels::winograd
