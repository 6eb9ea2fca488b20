#include "kernels/cropped/format.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/product/paired.h"
#include "kernels/product/regular_steps.h"
#include "kernels/regions.h"

namespace qkiln::kernels::cropped {
namespace {

using product::Arithmetic;

Format regular_format(Arithmetic arithmetic, const Filter& filter, Index region_pixels, const isa::Target& target) {
  Format format{{.arithmetic = arithmetic}};
  format.run_bytes = filter.group_inputs * element_bytes(format.operands());
  format.panel_vectors = product::best_panel_vectors(target, format.operands(), filter.group_outputs, region_pixels);
  format.steps.all = real(format.steps_per_run());
  return format;
}

/// In pixels. Regions are so small that most tiles are low ones.
double waste_of_a_region(const Format& format, double region_pixels, const isa::Target& target) {
  // Signed steps are so long that the lowest tile keeps the core busy.
  if (format.arithmetic == Arithmetic::signed_bytes) return 0;
  const double waste = format.panel_vectors > 1 ? target.tuning.product.last_tile_waste : wasted_pixels(target, format);
  return target.dot == isa::Dot::fused ? std::max(waste, target.tuning.cropped.lowest_fused_tile - region_pixels)
                                       : waste;
}

Index header_bytes(const Filter& filter, const isa::Target& target) {
  return round_up((filter.window.taps() + 1) * Index{sizeof(Index)}, target.vector_bytes);
}

/// Of the weights' sums, or of what else the products lack.
Index sums_bytes(const product::PanelPacker& packer, const isa::Target& target) {
  return round_up(packer.outputs().size(), target.lanes()) * Index{sizeof(std::uint32_t)};
}

Index pack_tap(product::PanelPacker& packer, Index first_weight, const isa::Target& target, std::span<std::byte> room) {
  const Index pitch = sums_bytes(packer, target);
  std::array<ChannelSum, product::most_panel_channels> sums{};
  const Index bytes = packer.pack(room.subspan(2 * pitch), sums, first_weight);
  // Later slices overwrite their zeros.
  for (Index channel = packer.slice().begin; channel < round_up(packer.outputs().size(), target.lanes()); ++channel) {
    array_at<std::uint32_t>(room.data())[channel] = sums[channel].weights;
    array_at<std::uint32_t>(room.data(), pitch)[channel] = sums[channel].missing;
  }
  return 2 * pitch + bytes;
}

}  // namespace

Work estimate(const Format& format, const Filter& filter, Index batch, const isa::Target& target) {
  const isa::Cycles& cycles = target.tuning.cycles;
  const isa::CroppedTuning& tuning = target.tuning.cropped;
  const Census census(filter.window);
  const Index pixels = batch * filter.window.output_pixels();
  const Index panels = count_panels(format, filter, target);
  const double vectors = real(filter.groups * ceil_div(filter.group_outputs, target.lanes())) / real(panels);
  const double waste = waste_of_a_region(format, real(pixels) / census.regions, target);
  const double taps = (real(batch) * census.products + waste * census.taps) / real(pixels);
  const double staging = taps * cycles.move * real(1 + ceil_div(staged_pitch(format, target), target.vector_bytes)) +
                         (census.taps + 2) * cycles.call / real(pixels) + cycles.move;
  // The share of the weights that does not stay in L2 arrives again for each box, about half of it in the shadow of the
  // products.
  const double boxes =
      std::ceil(real(batch * staged_pitch(format, target)) * census.products / real(target.of_l2(tuning.l2_share)));
  const double reads = std::min(census.taps, (1 + boxes) / 2 * census.distinct_taps);
  const double tap_bytes = vectors * format.steps.all * target.vector_bytes;
  const double bytes = tap_bytes * census.distinct_taps * real(panels);
  const double staying = real(target.l2_bytes);
  const double fetches = std::lerp(reads, census.distinct_taps, bytes <= staying ? 1 : staying / bytes);
  const double products = (format.steps.all + tuning.run_steps) * step_cycles(target, format, format.steps);
  return {.rows = pixels,
          .panels = panels,
          .cycles_each = vectors * (taps * products + cycles.output) + staging * real(filter.groups - 1) / real(panels),
          .cycles_per_row = staging + pixel_traffic(filter, target),
          .cycles_per_panel = fetches * tap_bytes * cycles.cold_byte};
}

Offer<Format> choose_format(const WeightReader& weights, const isa::Target& target, double rival_cycles) {
  const Filter& filter = weights.filter();
  if (filter.window.taps() > most_cropped_taps) return {.refusal = "the filter has over 1024 taps"};
  const double all_products = real(filter.window.taps()) * real(filter.window.output_pixels());
  const Census census(filter.window);
  if (census.products > (1 - target.tuning.cropped.least_padding) * all_products) {
    return {.refusal = "few taps lie in the padding"};
  }
  const auto work_of = [&](const Format& format) { return estimate(format, filter, weights.expected_batch(), target); };
  const auto region_pixels =
      static_cast<Index>(std::ceil(real(weights.expected_batch() * filter.window.output_pixels()) / census.regions));
  const bool is_fused = target.dot == isa::Dot::fused;
  const Format format = regular_format(is_fused && weights.fits_in_bytes() ? Arithmetic::bytes : Arithmetic::words,
                                       filter, region_pixels, target);
  Offer<Format> best;
  best.consider(format, work_of(format));
  if (is_fused) return best;
  product::consider_paired_bytes(
      best, weights, target, {.arithmetic = Arithmetic::mirrored, .run_bytes = filter.group_inputs},
      regular_format(Arithmetic::signed_bytes, filter, region_pixels, target), rival_cycles, work_of);
  return best;
}

PackedBlock pack(const Format& format, const WeightReader& weights, const isa::Target& target) {
  const Filter& filter = weights.filter();
  const auto measure = [&](product::PanelPacker& packer) {
    Index size = header_bytes(filter, target);
    for (Index tap = 0; tap < filter.window.taps(); ++tap) {
      size += 2 * sums_bytes(packer, target) + packer.panel_bytes(tap * filter.group_inputs);
    }
    return size;
  };
  // The channels' sums stay 0, since each tap has its own.
  const auto write = [&](product::PanelPacker& packer, std::span<std::byte> room, std::span<ChannelSum> /*sums*/) {
    auto* const header = array_at<Index>(room.data());
    Index size = header_bytes(filter, target);
    for (Index tap = 0; tap < filter.window.taps(); ++tap) {
      header[1 + tap] = size;
      size += pack_tap(packer, tap * filter.group_inputs, target, room.subspan(size));
    }
    return header[0] = size;
  };
  return pack_panels(format, weights, target, measure, write);
}

}  // namespace qkiln::kernels::cropped
