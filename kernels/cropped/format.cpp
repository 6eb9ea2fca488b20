#include "kernels/cropped/format.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/product/paired.h"
#include "kernels/product/regular_steps.h"
#include "kernels/regions.h"

namespace qkiln::kernels::cropped {
namespace {

using product::Arithmetic;

Format regular_format(Arithmetic arithmetic, const Filter& filter, Index tap_pixels, const isa::Target& target) {
  Format format{{.arithmetic = arithmetic}};
  format.run_bytes = filter.group_inputs * element_bytes(format.operands());
  format.panel_vectors = product::best_panel_vectors(target, format.operands(), filter.group_outputs, tap_pixels);
  format.steps.all = real(format.steps_per_run());
  return format;
}

/// In pixels, by its last tile.
double waste_of_a_tap(const Format& format, const isa::Target& target) {
  // Signed steps are so long that the lowest tile keeps the core busy.
  if (format.arithmetic == Arithmetic::signed_bytes) return 0;
  return format.is_listed() ? target.tuning.cropped.listed_waste / format.panel_vectors : wasted_pixels(target, format);
}

/// Of the weights' sums, or of what else the products lack.
Index sums_bytes(const product::PanelPacker& packer, const isa::Target& target) {
  return round_up(packer.outputs().size(), target.lanes()) * Index{sizeof(std::uint32_t)};
}

void pack_tap(product::PanelPacker& packer, Index first_weight, const isa::Target& target, std::span<std::byte> room) {
  const Index pitch = sums_bytes(packer, target);
  std::array<ChannelSum, product::most_panel_channels> sums{};
  packer.pack(room.subspan(2 * pitch), sums, first_weight);
  // Later slices overwrite their zeros.
  for (Index channel = packer.slice().begin; channel < round_up(packer.outputs().size(), target.lanes()); ++channel) {
    array_at<std::uint32_t>(room.data())[channel] = sums[channel].weights;
    array_at<std::uint32_t>(room.data(), pitch)[channel] = sums[channel].missing;
  }
}

}  // namespace

Index block_panels(const Format& format, const Filter& filter, const isa::Target& target) {
  const Index most = target.tuning.cropped.most_block_channels / format.panel_channels(target);
  return even_block(count_panels(format, filter, target), most);
}

Index sums_pitch(const Format& format, const Filter& filter, const isa::Target& target) {
  const Index vectors = block_panels(format, filter, target) * format.panel_vectors;
  return product::spread_pitch(target, vectors * target.vector_bytes);
}

Index most_box_pixels(const Format& format, const Filter& filter, const isa::Target& target) {
  const isa::CroppedTuning& tuning = target.tuning.cropped;
  const Index fitting =
      target.of_l2(tuning.l2_share) / (staged_pitch(format, target) + sums_pitch(format, filter, target));
  return std::clamp<Index>(fitting, target.tuning.product.most_tile_pixels, tuning.most_box_pixels);
}

BoxShape shape_of_boxes(const Filter& filter, Index batch, Index most_pixels) {
  BoxShape shape{.extents = {batch, filter.window[0].output, filter.window[1].output, filter.window[2].output}};
  for (std::size_t axis = shape.sizes.size(); axis-- > 0; most_pixels /= shape.sizes[axis]) {
    shape.sizes[axis] = even_block(shape.extents[axis], most_pixels);
  }
  // Groups take turns in the sheet, and threads need another axis to cut.
  const bool can_share = filter.groups == 1 && std::ranges::count(shape.sizes, 1) < 3;
  for (std::size_t axis = 3; can_share && axis > 0; --axis) {
    Window alone;
    const WindowAxis& along = alone[2] = filter.window[axis - 1];
    if (along.stride > 1 || along.input != along.output || shape.sizes[axis] < along.output) continue;
    const double taps = Census(alone).products / real(along.output);
    if (taps <= shape.taps_per_sheet) continue;
    shape.shared_axis = axis;
    shape.taps_per_sheet = taps;
  }
  const auto can_be_cut = [&](std::size_t axis) { return shape.sizes[axis] > 1 && axis != shape.shared_axis; };
  while (shape.sliced_axis < 3 && !can_be_cut(shape.sliced_axis)) ++shape.sliced_axis;
  return shape;
}

Work estimate(const Format& format, const Filter& filter, Index batch, const isa::Target& target) {
  const isa::Cycles& cycles = target.tuning.cycles;
  const isa::CroppedTuning& tuning = target.tuning.cropped;
  const Census census(filter.window);
  const Index pixels = batch * filter.window.output_pixels();
  const Index panels = count_panels(format, filter, target);
  const double vectors = real(filter.groups * ceil_div(filter.group_outputs, target.lanes())) / real(panels);
  const Index box_pixels = most_box_pixels(format, filter, target);
  const double boxes = real(ceil_div(pixels, box_pixels));
  // These two are for each pixel. A box starts a product for each tap that it meets, which at most are all.
  const double taps = real(batch) * census.products / real(pixels);
  const double starts = std::min(taps, boxes * census.distinct_taps / real(pixels));

  const double staged_vectors = real(ceil_div(staged_pitch(format, target), target.vector_bytes));
  const double sheets =
      std::lerp(taps, taps / shape_of_boxes(filter, batch, box_pixels).taps_per_sheet, tuning.saved_by_sharing);
  const double staging =
      sheets * (1 + staged_vectors) * tuning.gather_moves * cycles.move + starts * tuning.start_calls * cycles.call;
  const double product = format.steps.all * step_cycles(target, format, format.steps);
  // For each panel. Every share has a box of its own, however few its pixels are.
  const double starting_a_box =
      starts * real(pixels) / boxes * (vectors * waste_of_a_tap(format, target) * product + tuning.start_panel_cycles);
  const double keeping = (taps * tuning.accumulate_moves + 1) * cycles.move;
  const double weight_bytes = census.distinct_taps * vectors * format.steps.all * target.vector_bytes;
  return {.rows = pixels,
          .panels = panels,
          .cycles_each = vectors * (taps * product + keeping + cycles.output) +
                         starting_a_box * (boxes - 1) / real(pixels) + staging * real(filter.groups - 1) / real(panels),
          .cycles_per_row = staging + pixel_traffic(filter, target),
          .cycles_per_panel = weight_bytes * cycles.cold_byte + starting_a_box};
}

Offer<Format> choose_format(const WeightReader& weights, const isa::Target& target, double rival_cycles) {
  const Filter& filter = weights.filter();
  if (filter.window.taps() > most_cropped_taps) return {.refusal = "the filter has over 1024 taps"};
  const Census census(filter.window);
  if (census.share_inside > 1 - target.tuning.cropped.least_padding) {
    return {.refusal = "few taps lie in the padding"};
  }
  const auto work_of = [&](const Format& format) { return estimate(format, filter, weights.expected_batch(), target); };
  const double products = real(weights.expected_batch()) * census.products;
  const auto tap_pixels = static_cast<Index>(std::ceil(products / std::max(census.distinct_taps, 1.0)));
  const Format format = regular_format(product::plain_arithmetic(weights, target), filter, tap_pixels, target);
  Offer<Format> best;
  best.consider(format, work_of(format));
  if (target.dot == isa::Dot::fused) return best;
  product::consider_paired_bytes(
      best, weights, target, {.arithmetic = Arithmetic::mirrored, .run_bytes = filter.group_inputs},
      regular_format(Arithmetic::signed_bytes, filter, tap_pixels, target), rival_cycles, work_of);
  return best;
}

PackedBlock pack(const Format& format, const WeightReader& weights, const isa::Target& target) {
  const Filter& filter = weights.filter();
  const Index taps = filter.window.taps();
  const Index panels = count_panels(format, filter, target);
  std::vector<Index> offsets(taps * panels + 1);
  offsets[0] = round_up(taps * panels * Index{sizeof(Index)}, cache_line);
  // The weights are read a panel at a time, so each tap's place must be known before any is written.
  for_each_panel(format, weights, target, [&](product::PanelPacker& packer, Index panel, Range) {
    for (Index tap = 0; tap < taps; ++tap) {
      offsets[tap * panels + panel + 1] =
          2 * sums_bytes(packer, target) + packer.panel_bytes(tap * filter.group_inputs);
    }
  });
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());

  // The block's own sums stay 0, since each tap has its share.
  PackedBlock block(weights, offsets.back());
  std::copy_n(offsets.begin(), taps * panels, array_at<Index>(block.bytes().data()));
  for_each_panel(format, weights, target, [&](product::PanelPacker& packer, Index panel, Range) {
    do {
      for (Index tap = 0, number = panel; tap < taps; ++tap, number += panels) {
        pack_tap(packer, tap * filter.group_inputs, target,
                 block.bytes().first(offsets[number + 1]).subspan(offsets[number]));
      }
    } while (packer.next_slice());
  });
  return block;
}

}  // namespace qkiln::kernels::cropped
