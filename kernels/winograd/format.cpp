#include "kernels/winograd/format.h"

#include <algorithm>

#include "kernels/product/packer.h"

namespace qkiln::kernels::winograd {
namespace {

constexpr int taps = 3;

Index count_subfilters(const Window& window) {
  return window[0].kernel * ceil_div(window[1].kernel, taps) * ceil_div(window[2].kernel, taps);
}

Format make_format(const Filter& filter, PatchSize patch, const isa::Target& target) {
  Format format{{.run_bytes = 2 * count_subfilters(filter.window) * filter.group_inputs},
                patch,
                ceil_div(filter.group_outputs, target.lanes())};
  // The output transform holds a row of a patch's outputs in half of the registers, for a whole panel.
  int widest = target.registers / 2 / PatchSize::most_side;
  if (!format.stays_in_l2(filter.groups, target))
    widest = std::min(widest, target.tuning.winograd.streamed_panel_vectors);
  format.panel_vectors = std::min(product::best_panel_vectors(target, format.operands(), filter.group_outputs), widest);
  return format;
}

/// Writes one position of a subfilter's transform to `result`, which has a value for each input channel.
void transform(std::span<const std::int16_t> weights, const Window& window, const Subfilter& subfilter, PatchSize patch,
               int position, std::span<std::int16_t> result) {
  const auto [z, first_y, first_x] = subfilter;
  std::ranges::fill(result, 0);
  for (Index y = first_y; y < std::min(first_y + taps, window[1].kernel); ++y) {
    for (Index x = first_x; x < std::min(first_x + taps, window[2].kernel); ++x) {
      const auto factor =
          static_cast<std::int16_t>(patch.filter_factor(position / patch.inputs(), static_cast<int>(y - first_y)) *
                                    patch.filter_factor(position % patch.inputs(), static_cast<int>(x - first_x)));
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
  const isa::WinogradTuning& tuning = target.tuning.winograd;
  const Window& window = filter.window;
  const int positions = format.patch.positions();
  const int outputs = format.patch.outputs();
  const Index panels = filter.groups * format.group_panels();
  const double vectors = real(format.group_vectors) / real(format.group_panels());
  const double subfilters = real(count_subfilters(window));
  const double transform = tuning.transform_moves * cycles.move;
  const double input_vectors = real(positions * ceil_div(2 * filter.group_inputs, target.vector_bytes));
  const double input_transform = subfilters * (input_vectors * transform + cycles.call);
  const double fetch = real(format.steps_per_run() * target.vector_bytes) * cycles.cold_byte;
  const double products = real(format.steps_per_run()) * cycles.word_step + transform;
  const Index patches =
      batch * window[0].output * count_patches(window[1], format.patch) * count_patches(window[2], format.patch);
  const Index fetches = format.stays_in_l2(filter.groups, target) ? 1 : ceil_div(patches, tuning.streamed_box_patches);
  return {.rows = patches,
          .panels = panels,
          .cycles_each =
              vectors * (positions * (products + fetch * real(fetches - 1) / real(patches)) + outputs * cycles.output) +
              input_transform * real(filter.groups - 1) / real(panels),
          .cycles_per_row =
              input_transform + subfilters * positions * tuning.locate_cycles + outputs * pixel_traffic(filter, target),
          .cycles_per_panel = vectors * positions * fetch};
}

Offer<Format> choose_format(const WeightReader& weights, const isa::Target& target) {
  const Filter& filter = weights.filter();
  if (filter.window[1].stride != 1 || filter.window[2].stride != 1) return {.refusal = "the stride is not 1"};
  Offer<Format> best{.refusal = "3x3 subfilters would save no products"};
  for (const PatchSize patch : {PatchSize{2}, PatchSize{4}}) {
    if (count_subfilters(filter.window) * patch.positions() >= filter.window.taps() * patch.outputs()) continue;
    const Format format = make_format(filter, patch, target);
    const double cycles = estimate(format, filter, weights.expected_batch(), target).cycles();
    if (best.format && best.cycles <= cycles) continue;
    // The larger G multiplies a weight by up to 144.
    const bool is_exact = (patch.side == 2 || weights.fits_in_bytes()) &&
                          weights.magnitudes_stay_within((INT32_MAX >> patch.scale_bits()) / source_centre);
    if (is_exact) best = {.format = format, .cycles = cycles};
    if (!best.format) best.refusal = "a scaled sum or a transformed weight could overflow";
  }
  return best;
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
    for (Index panel = 0; panel < format.group_panels(); ++panel) {
      const Index first = group * filter.group_outputs + panel * channels;
      place.read(weights, {first, std::min(first + channels, (group + 1) * filter.group_outputs)}, rows);
      for (ChannelSum& sum : place.sums.subspan(first, rows.count())) sum.missing = source_centre * sum.weights;
      WeightRows transformed(rows.count(), format.run_bytes / 2);
      for (int position = 0; position < format.patch.positions(); ++position) {
        for (Index row = 0; row < rows.count(); ++row) {
          for (Index number = 0; number < std::ssize(subfilters); ++number) {
            transform(rows[row], filter.window, subfilters[number], format.patch, position,
                      transformed[row].subspan(number * filter.group_inputs, filter.group_inputs));
          }
        }
        packer.pack(transformed, &place.bytes[format.offset_of(group, position, panel, target)]);
      }
    }
  }
}

}  // namespace qkiln::kernels::winograd
