#include "kernels/winograd/format.h"

#include <algorithm>

#include "kernels/product/packer.h"

namespace qkiln::kernels::winograd {
namespace {

constexpr int taps = 3;
constexpr std::array<std::array<int, taps>, patch_size> filter_transform{{{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}}};

Index count_subfilters(const Window& window) {
  return window[0].kernel * ceil_div(window[1].kernel, taps) * ceil_div(window[2].kernel, taps);
}

/// Writes one position of a subfilter's transform to `result`, which has a value for each input channel.
void transform(std::span<const std::int16_t> weights, const Window& window, const Subfilter& subfilter, int position,
               std::span<std::int16_t> result) {
  const auto [z, first_y, first_x] = subfilter;
  std::ranges::fill(result, 0);
  for (Index y = first_y; y < std::min(first_y + taps, window[1].kernel); ++y) {
    for (Index x = first_x; x < std::min(first_x + taps, window[2].kernel); ++x) {
      const auto factor = static_cast<std::int16_t>(filter_transform[position / patch_size][y - first_y] *
                                                    filter_transform[position % patch_size][x - first_x]);
      if (factor == 0) continue;
      const auto tap = weights.subspan(((z * window[1].kernel + y) * window[2].kernel + x) * result.size());
      for (std::size_t input = 0; input < result.size(); ++input) {
        result[input] = static_cast<std::int16_t>(result[input] + factor * tap[input]);
      }
    }
  }
}

}  // namespace

std::vector<Subfilter> subfilters_of(const Window& window) {
  std::vector<Subfilter> subfilters;
  for (Index z = 0; z < window[0].kernel; ++z) {
    for (Index y = 0; y < window[1].kernel; y += taps) {
      for (Index x = 0; x < window[2].kernel; x += taps) subfilters.push_back({z, y, x});
    }
  }
  return subfilters;
}

Work estimate(const Format& format, const Filter& filter, Index batch, const isa::Target& target) {
  const isa::Cycles& cycles = target.tuning.cycles;
  const Window& window = filter.window;
  const Index panels = filter.groups * format.group_panels;
  const double products = real(format.steps_per_run()) * cycles.word_step + 2 * cycles.move;
  // The additions take as long as the moves.
  const double input_moves = real(2 * positions * ceil_div(2 * filter.group_inputs, target.vector_bytes));
  const double input_transform = real(count_subfilters(window)) * (input_moves * cycles.move + cycles.call);
  return {.rows = batch * window[0].output * OutputPair::count(window[1]) * OutputPair::count(window[2]),
          .panels = panels,
          .cycles_each = format.panel_vectors * (positions * products + patch_outputs * cycles.output) +
                         input_transform * real(filter.groups - 1) / real(panels),
          .cycles_per_row = input_transform + real(count_subfilters(window)) * target.tuning.winograd.locate_cycles +
                            patch_outputs * pixel_traffic(filter, target),
          .cycles_per_panel = real(positions * format.panel_bytes(target)) * cycles.cold_byte};
}

Offer<Format> choose_format(const WeightReader& weights, const isa::Target& target) {
  const Filter& filter = weights.filter();
  if (filter.window[1].stride != 1 || filter.window[2].stride != 1) return {.refusal = "the stride is not 1"};
  if (count_subfilters(filter.window) * positions >= filter.window.taps() * patch_outputs) {
    return {.refusal = "3x3 subfilters would save no products"};
  }
  if (!weights.magnitudes_stay_within(INT32_MAX / 4 / UINT8_MAX)) return {.refusal = "four times a sum could overflow"};
  // The output transform holds four pixels of a panel in registers.
  Format format{{.run_bytes = 2 * count_subfilters(filter.window) * filter.group_inputs,
                 .panel_vectors = filter.group_outputs > target.lanes() ? 2 : 1}};
  format.group_panels = ceil_div(filter.group_outputs, format.panel_channels(target));
  return {.format = format, .cycles = estimate(format, filter, weights.expected_batch(), target).cycles()};
}

Index packed_bytes(const Format& format, const WeightReader& weights, const isa::Target& target) {
  return format.offset_of(weights.filter().groups, 0, 0, target);
}

void pack(const Format& format, const WeightReader& weights, const isa::Target& target, const PackingPlace& place) {
  const Filter& filter = weights.filter();
  const Index channels = format.panel_channels(target);
  const std::vector<Subfilter> subfilters = subfilters_of(filter.window);
  product::PanelPacker packer(format, target);
  WeightRows rows;
  for (Index group = 0; group < filter.groups; ++group) {
    for (Index panel = 0; panel < format.group_panels; ++panel) {
      const Index first = group * filter.group_outputs + panel * channels;
      place.read(weights, {first, std::min(first + channels, (group + 1) * filter.group_outputs)}, rows);
      WeightRows transformed(channels, format.run_bytes / 2);
      for (int position = 0; position < positions; ++position) {
        for (Index row = 0; row < rows.count(); ++row) {
          for (Index number = 0; number < std::ssize(subfilters); ++number) {
            transform(rows[row], filter.window, subfilters[number], position,
                      transformed[row].subspan(number * filter.group_inputs, filter.group_inputs));
          }
        }
        packer.pack(transformed, &place.bytes[format.offset_of(group, position, panel, target)]);
      }
    }
  }
}

}  // namespace qkiln::kernels::winograd
