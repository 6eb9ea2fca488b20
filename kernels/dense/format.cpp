#include "kernels/dense/format.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "kernels/dense/staging_choice.h"
#include "kernels/product/paired.h"

namespace qkiln::kernels::dense {
namespace {

using product::Arithmetic;

/// A row of the filter is a run, so that output rows can share staged input rows.
Format format_by_rows(Arithmetic arithmetic, const WeightReader& weights, const isa::Target& target) {
  const Filter& filter = weights.filter();
  Format format{{.arithmetic = arithmetic}};
  format.runs = filter.window[0].kernel * filter.window[1].kernel;
  format.run_bytes = filter.window[2].kernel * filter.group_inputs * element_bytes(format.operands());
  format.panel_vectors = product::best_panel_vectors(target, format.operands(), filter.group_outputs,
                                                     weights.expected_batch() * filter.window.output_pixels());
  format.steps.all = real(format.runs * format.steps_per_run());
  return format;
}

/// Short rows leave much of their steps empty. As one run they take fewer, but each pixel must copy them all.
Format with_short_rows_joined(Format format) {
  if (format.run_bytes >= 2 * product::step_bytes) return format;
  format.run_bytes *= std::exchange(format.runs, 1);
  format.steps.all = real(format.steps_per_run());
  return format;
}

/// For one pixel of one panel. Sheets of very deep windows leave a box so few pixels that fused products run short of
/// whole tiles, and of rows to share.
double cramped_box_cycles(const Format& format, const isa::Target& target) {
  const isa::DenseTuning& tuning = target.tuning.dense;
  const Index pixels = std::max<Index>(target.of_l2(tuning.l2_share) / (format.runs * format.run_bytes),
                                       target.tuning.product.most_tile_pixels);
  if (target.dot != isa::Dot::fused || pixels >= tuning.least_roomy_pixels) return 0;
  return tuning.cramped_box_steps * format.steps.all * step_cycles(target, format.operands()) / real(pixels);
}

}  // namespace

Work estimate(const Format& format, const Filter& filter, Index batch, const isa::Target& target) {
  const isa::Cycles& cycles = target.tuning.cycles;
  const Index panels = count_panels(format, filter, target);
  const double vectors = real(filter.groups * ceil_div(filter.group_outputs, target.lanes())) / real(panels);
  const bool is_strip = takes_strip(format, filter, target);
  const double staging = (is_strip ? strip_cycles : sheet_cycles)(format, filter, target);
  const double cramping = is_strip ? 0 : cramped_box_cycles(format, target);
  const double step = step_cycles(target, format, format.steps);
  const Index pixels = batch * filter.window.output_pixels();
  // A fused tile with too few sums waits for them.
  const double idle = target.dot == isa::Dot::fused ? target.tuning.product.busy_sums / vectors - real(pixels) : 0;
  const double step_once =
      std::max(wasted_pixels(target, format), idle) * step + target.vector_bytes * cycles.cold_byte;
  return {.rows = pixels,
          .panels = panels,
          .cycles_each = vectors * (format.steps.all * step + cycles.output) + cramping +
                         staging * real(filter.groups - 1) / real(panels),
          .cycles_per_row = staging + pixel_traffic(filter, target),
          .cycles_per_panel = vectors * format.steps.all * step_once};
}

Offer<Format> choose_format(const WeightReader& weights, const isa::Target& target, double rival_cycles) {
  const Filter& filter = weights.filter();
  const auto work_of = [&](const Format& format) { return estimate(format, filter, weights.expected_batch(), target); };
  const Format format = format_by_rows(product::plain_arithmetic(weights, target), weights, target);
  Offer<Format> best;
  best.consider(format, work_of(format));
  if (const Format joined = with_short_rows_joined(format); joined.runs != format.runs)
    best.consider(joined, work_of(joined));
  // Any other row is a run in a strip as it is in a sheet.
  if (filter.window[2].dilation > 1) {
    if (const std::optional<Format> by_taps = for_strip(format, filter, target))
      best.consider(*by_taps, work_of(*by_taps));
  }
  if (target.dot == isa::Dot::fused) return best;
  Format by_rows = format_by_rows(Arithmetic::signed_bytes, weights, target);
  const Format with_signs = with_short_rows_joined(by_rows);
  const auto consider = [&](const product::Format& listed) {
    product::consider_paired_bytes(best, weights, target, listed, with_signs, rival_cycles, work_of);
  };
  by_rows.arithmetic = Arithmetic::mirrored;
  by_rows.panel_vectors = ceil_div(target.tuning.product.listed_channels, target.lanes());
  const std::optional<Format> in_strip = for_strip(by_rows, filter, target);
  if (in_strip) consider(*in_strip);
  // Sheets take longer to stage, which only a mirror can make up for.
  if (!in_strip || in_strip->arithmetic != Arithmetic::mirrored) {
    consider({.arithmetic = Arithmetic::mirrored, .run_bytes = filter.depth()});
  }
  return best;
}

Format format_for_any_values(const WeightReader& weights, const isa::Target& target) {
  const Arithmetic on_bytes = weights.is_centred() ? Arithmetic::bytes : Arithmetic::shifted;
  return format_by_rows(target.dot == isa::Dot::fused ? on_bytes : Arithmetic::words, weights, target);
}

PackedBlock pack(const Format& format, const WeightReader& weights, const isa::Target& target) {
  return pack_panels(format, weights, target, format.steps);
}

}  // namespace qkiln::kernels::dense
