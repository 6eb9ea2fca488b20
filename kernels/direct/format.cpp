#include "kernels/direct/format.h"

#include <algorithm>

#include "kernels/output/stage.h"
#include "kernels/product/long_steps.h"
#include "kernels/product/regular_steps.h"
#include "kernels/regions.h"

namespace qkiln::kernels::direct {
namespace {

using product::Arithmetic;

/// Bringing a pixel's tap into the form that the dot steps read.
double staging_cycles(const Format& format, const isa::Target& target) {
  const isa::DirectTuning& tuning = target.tuning.direct;
  if (format.has_long_steps())
    return format.arithmetic == Arithmetic::words ? real(format.steps_per_run()) * tuning.widening_cycles : 0;
  const double cycles = real(ceil_div(format.run_bytes, target.vector_bytes)) * tuning.staging_cycles;
  // Bytes pass through the frame only if they are signed, which is not known yet, and for shifted weights twice.
  return format.arithmetic == Arithmetic::bytes ? cycles / 2 : cycles;
}

/// For one tile, which is bound by its products, by its loads, or by the weights that it draws from L2.
double tap_cycles(const Format& format, const isa::Target& target, int pixels, int channels) {
  const isa::DirectTuning& tuning = target.tuning.direct;
  const int vectors = format.step_vectors(target, channels);
  const double steps = real(format.steps_per_run());
  const double step = step_cycles(target, format.operands());
  const double staging = pixels * staging_cycles(format, target);
  const bool is_streamed = regular_panel_bytes(format, target, channels) > target.l1_bytes;
  const double streaming = is_streamed ? steps * vectors * target.vector_bytes * tuning.streamed_byte_cycles : 0;
  // Paired products take all the vector units, and so hide no staging.
  if (target.dot == isa::Dot::paired) return std::max(steps * pixels * vectors * step + staging, streaming);
  const int sums = std::max(pixels * vectors, target.tuning.product.busy_sums / partial_sums(target, pixels * vectors));
  return std::max({steps * sums * step, steps * (pixels + vectors) * tuning.load_cycles + staging, streaming});
}

double panel_cycles(const Format& format, const Region& region, Index pixels, const isa::Target& target, int channels) {
  if (channels == 0) return 0;
  const isa::Cycles& cycles = target.tuning.cycles;
  const isa::DirectTuning& tuning = target.tuning.direct;
  const double output = cycles.output + (format.has_long_steps() ? tuning.adding_up_cycles : 0);
  double all = real(pixels * ceil_div(channels, target.lanes())) * output;
  for (const auto& [height, count] : cut_into_tiles(pixels, tile_pixels(format, target, channels))) {
    if (count == 0) continue;
    const double taps = real(region.taps()) * tap_cycles(format, target, static_cast<int>(height), channels);
    all += tuning.start_calls * cycles.call + real(count) * (tuning.tile_cycles + taps);
  }
  return all;
}

/// Many channels gain nothing from long steps if they fill their vectors about as well without.
bool suits_long_steps(const Format& format, const Filter& filter, const isa::Target& target) {
  const Index channels = filter.group_outputs;
  const double steps_saved =
      1 - real(format.step_vectors(target, channels)) / real(format.channel_lanes * ceil_div(channels, target.lanes()));
  return format.run_bytes >= format.step_length() &&
         (channels <= target.lanes() || steps_saved >= target.tuning.direct.least_steps_saved);
}

/// The dense family streams them faster, in a single tile. With fewer outputs, that tile would wait for its own sums.
bool only_streams_weights(const Filter& filter, Index pixels, const isa::Target& target) {
  const isa::ProductTuning& tuning = target.tuning.product;
  return pixels <= tuning.most_exact_pixels && filter.group_outputs >= tuning.most_panel_vectors * target.lanes() &&
         Census(filter.window).share_inside == 1;
}

}  // namespace

int tile_pixels(const Format& format, const isa::Target& target, int channels, const OutputSpec& output) {
  const int vectors = format.step_vectors(target, channels);
  const int spare = OutputStage::spare_registers(target, output);
  const int constants = format.has_long_steps() ? product::LongSteps::registers(format.operands()) : 0;
  return std::min(product::tile_pixels(target, format.operands(), vectors, spare, constants),
                  target.tuning.direct.most_tile_pixels);
}

int partial_sums(const isa::Target& target, int sums) {
  if (target.dot != isa::Dot::fused) return 1;
  const int wanted = ceil_div(target.tuning.product.busy_sums, sums);
  const int fitting = target.registers / 2 / sums;
  return std::clamp(std::min(wanted, fitting), 1, target.tuning.direct.most_partial_sums);
}

Work estimate(const Format& format, const Filter& filter, Index batch, const isa::Target& target) {
  const int whole = format.panel_channels(target);
  const auto tail = static_cast<int>(filter.group_outputs % whole);
  double group_cycles = 0;
  for_each_region(filter.window, batch, [&](const Region& region) {
    const Index own_pixels = region.pixels_in(batch);
    group_cycles += real(filter.group_outputs / whole) * panel_cycles(format, region, own_pixels, target, whole) +
                    panel_cycles(format, region, own_pixels, target, tail);
  });
  const Index pixels = batch * filter.window.output_pixels();
  const double group_panels = real(ceil_div(filter.group_outputs, whole));
  const double weight_bytes = Census(filter.window).distinct_taps * real(format.steps_per_run()) *
                              real(product::PanelBytes(format, target, filter.group_outputs).step);
  return {.rows = pixels,
          .panels = count_panels(format, filter, target),
          .cycles_each = group_cycles / group_panels / real(pixels),
          .cycles_per_row = target.tuning.direct.list_cycles + pixel_traffic(filter, target),
          .cycles_per_panel = weight_bytes / group_panels * target.tuning.cycles.cold_byte};
}

Offer<Format> choose_format(const WeightReader& weights, const isa::Target& target) {
  const Filter& filter = weights.filter();
  if (filter.group_inputs < product::step_bytes) return {.refusal = "a tap has under 4 inputs"};
  if (filter.window.taps() > most_cropped_taps) return {.refusal = "the filter has over 1024 taps"};
  const Index pixels = weights.expected_batch() * filter.window.output_pixels();
  if (only_streams_weights(filter, pixels, target)) return {.refusal = "few pixels meet many outputs, and no padding"};
  Format format{
      {.arithmetic = product::plain_arithmetic(weights, target), .runs = filter.window.taps(), .sums_runs = true}};
  format.run_bytes = filter.group_inputs * element_bytes(format.operands());
  Format with_long_steps = format;
  with_long_steps.channel_lanes = product::long_step_lanes;
  format.panel_vectors = product::best_panel_vectors(target, format.operands(), filter.group_outputs, pixels);

  Offer<Format> best{.refusal = "the filter is pointwise, and long steps do not suit it"};
  const auto consider = [&](const Format& each) {
    best.consider(each, estimate(each, filter, weights.expected_batch(), target));
  };
  if (!filter.window.is_pointwise()) consider(format);
  if (suits_long_steps(with_long_steps, filter, target)) consider(with_long_steps);
  return best;
}

PackedBlock pack(const Format& format, const WeightReader& weights, const isa::Target& target) {
  return pack_panels(format, weights, target, {});
}

}  // namespace qkiln::kernels::direct
