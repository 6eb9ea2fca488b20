#include "kernels/winograd/format.h"

#include <algorithm>
#include <numeric>

namespace qkiln::kernels::winograd {
namespace {

Index count_subfilters(const Window& window) {
  return window[0].kernel * ceil_div(window[1].kernel, subfilter_side) * ceil_div(window[2].kernel, subfilter_side);
}

/// A group's subfilters must lie side by side, so there can be only one.
Index groups_abreast(const Filter& filter, const isa::Target& target) {
  const Index per_vector = target.vector_bytes / 2;
  if (count_subfilters(filter.window) > 1 || filter.group_inputs >= 2 * per_vector) return 1;
  return std::min(per_vector / std::gcd(filter.group_inputs, per_vector), filter.groups);
}

Format make_format(const Filter& filter, PatchSize patch, const isa::Target& target) {
  Format format{{.run_bytes = 2 * count_subfilters(filter.window) * filter.group_inputs},
                patch,
                ceil_div(filter.group_outputs, target.lanes()),
                groups_abreast(filter, target)};
  // The output transform holds a row of a patch's outputs in half of the registers, for a whole panel.
  const int widest = target.registers / 2 / PatchSize::most_side;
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

}  // namespace

std::vector<Subfilter> subfilters_of(const Window& window) {
  std::vector<Subfilter> subfilters;
  for (Index z = 0; z < window[0].kernel; ++z) {
    for (Index y = 0; y < window[1].kernel; y += subfilter_side) {
      for (Index x = 0; x < window[2].kernel; x += subfilter_side) subfilters.push_back({z, y, x});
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
  const Index input_vectors =
      positions * ceil_div(2 * format.groups_abreast * filter.group_inputs, target.vector_bytes);
  const double input_transform = subfilters * (real(input_vectors) * transform + cycles.call);
  const Index input_transforms = ceil_div(filter.groups, format.groups_abreast);
  const double fetch = real(format.steps_per_run() * target.vector_bytes) * cycles.cold_byte;
  const double products = real(format.steps_per_run()) * cycles.word_step + transform;
  const Index patches =
      batch * window[0].output * count_patches(window[1], format.patch) * count_patches(window[2], format.patch);
  const Index boxes = format.stays_in_l2(filter.groups, target) ? 1 : ceil_div(patches, tuning.streamed_box_patches);
  const double refetch = fetch * tuning.refetch_share * real(boxes - 1) / real(patches);
  const double idle = real(positions * std::max<Index>(tuning.least_group_steps - format.steps_per_run(), 0));
  const double for_groups =
      input_transform * real(input_transforms - 1) + idle * cycles.word_step * real(filter.groups);
  // Where a small group meets a few patches, the low tiles of a position take as long as a call would.
  const double hidden = real(patches * format.group_vectors * format.steps_per_run()) * cycles.word_step;
  const double starts = positions * std::max(cycles.call - hidden, 0.0) / real(format.group_panels());
  return {
      .rows = patches,
      .panels = panels,
      .cycles_each = vectors * (positions * (products + refetch) + outputs * cycles.output) + for_groups / real(panels),
      .cycles_per_row =
          input_transform + subfilters * positions * tuning.locate_cycles + outputs * pixel_traffic(filter, target),
      .cycles_per_panel = vectors * positions * fetch + starts};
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

}  // namespace qkiln::kernels::winograd
