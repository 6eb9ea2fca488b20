#include "kernels/winograd/format.h"

#include <algorithm>

#include "kernels/product/regular_steps.h"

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

/// In cycles, to be weighed against those of one run.
double price_of_growth(const Format& format, const Filter& filter, const isa::Target& target) {
  const isa::WinogradTuning& tuning = target.tuning.winograd;
  const Index added = format.offset_of(filter.groups, 0, 0, target) - filter.outputs() * filter.depth();
  const double product = target.tuning.cycles.word_step / (2 * target.lanes());
  return real(std::max<Index>(added - tuning.free_added_bytes, 0)) * tuning.products_per_added_byte * product;
}

/// One row of G times three lists of values, `pitch` apart. Those from `count` on are 0, and are not read.
void apply_row(PatchSize patch, int row, const std::int16_t* first, Index pitch, Index count,
               std::span<std::int16_t> result) {
  std::array<std::int16_t, taps> factors{};
  std::array<const std::int16_t*, taps> lists{first, first, first};
  for (int tap = 0; tap < std::min<Index>(count, taps); ++tap) {
    factors[tap] = static_cast<std::int16_t>(patch.filter_factor(row, tap));
    lists[tap] += tap * pitch;
  }
  for (std::size_t i = 0; i < result.size(); ++i) {
    result[i] =
        static_cast<std::int16_t>(factors[0] * lists[0][i] + factors[1] * lists[1][i] + factors[2] * lists[2][i]);
  }
}

/// Packs one panel of each position: G g G', a row of positions at a time.
class PanelTransformer {
 public:
  PanelTransformer(const Format& format, const WeightReader& weights, const isa::Target& target, PackedBlock& block)
      : format_(format),
        weights_(weights),
        target_(target),
        block_(block),
        filter_(weights.filter()),
        subfilters_(subfilters_of(filter_.window)) {}

  void pack(Index group, Range panel) {
    // A channel's buffers are as large as its packed weights.
    constexpr Index slice_channels = 8;
    for (Index first = panel.begin; first < panel.end; first += slice_channels)
      pack_slice(group, panel, {first, std::min(first + slice_channels, panel.end)});
  }

 private:
  void pack_slice(Index group, Range panel, Range outputs) {
    const Index first = group * filter_.group_outputs + outputs.begin;
    block_.read(weights_, {first, first + outputs.size()}, rows_);
    for (ChannelSum& sum : block_.sums().subspan(first, outputs.size())) sum.missing = source_centre * sum.weights;
    halfway_.resize(outputs.size(), taps * format_.run_bytes / 2);
    transformed_.resize(outputs.size(), format_.run_bytes / 2);
    const int side = format_.patch.inputs();
    const Index number = panel.begin / format_.panel_channels(target_);
    for (int position = 0; position < format_.patch.positions(); ++position) {
      for (Index output = 0; output < outputs.size(); ++output) transform(output, position / side, position % side);
      pack_regular_slice(format_, target_, transformed_,
                         {.panel = &block_.bytes()[format_.offset_of(group, position, number, target_)],
                          .panel_channels = panel.size(),
                          .first_channel = outputs.begin - panel.begin});
    }
  }

  void transform(Index output, int row, int column) {
    const Index inputs = filter_.group_inputs;
    const Index height = filter_.window[1].kernel;
    const Index width = filter_.window[2].kernel;
    for (Index number = 0; number < std::ssize(subfilters_); ++number) {
      const auto [z, y, x] = subfilters_[number];
      const std::span half =
          halfway_[output].subspan(number * taps * inputs, std::min<Index>(taps, width - x) * inputs);
      const std::int16_t* const corner = &rows_[output][((z * height + y) * width + x) * inputs];
      if (column == 0) apply_row(format_.patch, row, corner, width * inputs, height - y, half);
      apply_row(format_.patch, column, half.data(), inputs, width - x,
                transformed_[output].subspan(number * inputs, inputs));
    }
  }

  const Format& format_;
  const WeightReader& weights_;
  const isa::Target& target_;
  PackedBlock& block_;
  const Filter& filter_;
  std::vector<Subfilter> subfilters_;
  WeightRows rows_;
  WeightRows halfway_;  ///< One row of G g, for each subfilter.
  WeightRows transformed_;
};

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
    const double cycles =
        estimate(format, filter, weights.expected_batch(), target).cycles() + price_of_growth(format, filter, target);
    if (best.format && best.cycles <= cycles) continue;
    // The larger G multiplies a weight by up to 144.
    const bool is_exact = (patch.side == 2 || weights.fits_in_bytes()) &&
                          weights.magnitudes_stay_within((INT32_MAX >> patch.scale_bits()) / source_centre);
    if (is_exact) best = {.format = format, .cycles = cycles};
    if (!best.format) best.refusal = "a scaled sum or a transformed weight could overflow";
  }
  return best;
}

PackedBlock pack(const Format& format, const WeightReader& weights, const isa::Target& target) {
  const Filter& filter = weights.filter();
  PackedBlock block(weights, format.offset_of(filter.groups, 0, 0, target));
  const TileGrid<2> panels({filter.groups, filter.group_outputs}, {1, format.panel_channels(target)});
  pack_in_shares(weights, panels.count(), [&](Range share) {
    PanelTransformer transformer(format, weights, target, block);
    panels.for_each(share, [&](const TileGrid<2>::Tile& panel) { transformer.pack(panel[0].begin, panel[1]); });
  });
  return block;
}

}  // namespace qkiln::kernels::winograd
