#include "kernels/winograd/weights.h"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace qkiln::kernels::winograd {
namespace {

constexpr int taps = 3;
constexpr std::array<std::array<int, taps>, patch_size> filter_transform{{{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}}};

Index count_parts(const Window& window) {
  return window[0].kernel * ceil_div(window[1].kernel, taps) * ceil_div(window[2].kernel, taps);
}

std::vector<FilterPart> parts_of(const Window& window) {
  std::vector<FilterPart> parts;
  for (Index z = 0; z < window[0].kernel; ++z) {
    for (Index y = 0; y < window[1].kernel; y += taps) {
      for (Index x = 0; x < window[2].kernel; x += taps) parts.push_back({z, y, x});
    }
  }
  return parts;
}

/// Adds one position of a part's transform to `result`, which has a value for each input channel.
void transform(std::span<const std::int16_t> weights, const Window& window, const FilterPart& part, int position,
               std::span<std::int16_t> result) {
  const auto [z, first_y, first_x] = part;
  for (Index y = first_y; y < std::min(first_y + taps, window[1].kernel); ++y) {
    for (Index x = first_x; x < std::min(first_x + taps, window[2].kernel); ++x) {
      const int factor =
          filter_transform[position / patch_size][y - first_y] * filter_transform[position % patch_size][x - first_x];
      const auto tap = weights.subspan(((z * window[1].kernel + y) * window[2].kernel + x) * result.size());
      for (std::size_t input = 0; factor != 0 && input < result.size(); ++input) {
        result[input] = static_cast<std::int16_t>(result[input] + factor * tap[input]);
      }
    }
  }
}

}  // namespace

std::string reason_to_decline(const WeightMatrix& matrix, const isa::Target& target) {
  const Filter& filter = matrix.filter();
  // With a dilation near the size of the image, few outputs would have a partner.
  const auto suits = [](const WindowAxis& axis) { return axis.stride == 1 && axis.dilation <= 8; };
  if (target.fused_dot) return "it needs words, and bytes are twice as fast here";
  if (!suits(filter.window[1]) || !suits(filter.window[2])) return "the stride is not 1, or the dilation is above 8";
  // A part takes 4 products per output, and each costs about 11/8 of one in bytes, transforms included.
  if (count_parts(filter.window) * 4 * 11 >= filter.window.taps() * 8) return "3x3 parts fit the filter too badly";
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
      parts(parts_of(matrix.filter().window)),
      panels(target, {.operands = isa::Operands::words,
                      .run_bytes = 2 * std::ssize(parts) * matrix.filter().group_inputs,
                      .panel_vectors = 2}),
      group_panels(ceil_div(matrix.filter().group_outputs, panels.panel_channels())),
      // A position's weights stay in L1 while the patches pass by, and a pass writes at most a line of each output.
      pass_panels(even_block(
          group_panels,
          std::min<Index>(target.l1_bytes / 2 / panels.layout().run_bytes, cache_line) / panels.panel_channels())) {
  const Filter& filter = matrix.filter();
  std::vector<std::int16_t> row(parts.size() * filter.group_inputs);
  for (Index group = 0; group < filter.groups; ++group) {
    for (Index pass = 0; pass < passes(); ++pass) {
      const Index first = pass * pass_panels * panels.panel_channels();
      for (int position = 0; position < positions; ++position) {
        panels.append_regular(panels_in(pass) * panels.panel_channels(), [&](Index output) {
          std::ranges::fill(row, 0);
          for (Index part = 0; part < std::ssize(parts) && first + output < filter.group_outputs; ++part) {
            transform(matrix.row(group * filter.group_outputs + first + output), filter.window, parts[part], position,
                      std::span(row).subspan(part * filter.group_inputs, filter.group_inputs));
          }
          return std::span<const std::int16_t>(row);
        });
      }
    }
  }
  panels.shrink_to_fit();
}

}  // namespace qkiln::kernels::winograd
