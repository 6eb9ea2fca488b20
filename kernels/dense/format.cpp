#include "kernels/dense/format.h"

#include <algorithm>

#include "kernels/product/paired.h"

namespace qkiln::kernels::dense {
namespace {

using product::Arithmetic;

/// A row of the filter is a run, so that output rows can share staged input rows. Rows too short to fill their steps
/// are joined into one run instead.
Format regular_format(Arithmetic arithmetic, const WeightReader& weights, const isa::Target& target) {
  const Filter& filter = weights.filter();
  Format format{{.arithmetic = arithmetic}};
  const Index row_bytes = filter.window[2].kernel * filter.group_inputs * element_bytes(format.operands());
  const Index rows = filter.window[0].kernel * filter.window[1].kernel;
  const bool joined = row_bytes < 2 * product::step_bytes;
  format.runs = joined ? 1 : rows;
  format.run_bytes = joined ? rows * row_bytes : row_bytes;
  format.panel_vectors = product::best_panel_vectors(target, format.operands(), filter.group_outputs,
                                                     weights.expected_batch() * filter.window.output_pixels());
  format.steps.all = real(format.runs * format.steps_per_run());
  return format;
}

/// For one pixel of one group.
double staging_cycles(const Format& format, const Filter& filter, const isa::Target& target) {
  Window window = filter.window;
  if (can_lie_down(format, window)) std::swap(window[1], window[2]);
  const isa::Cycles& cycles = target.tuning.cycles;
  const bool needs_copy = format.arithmetic == Arithmetic::words || format.arithmetic == Arithmetic::mirrored;
  if (window.is_pointwise() && !needs_copy) return 0;

  const Index sheets =
      window[0].kernel * (format.runs == 1 ? window[1].kernel : std::min(window[1].stride, window[1].kernel));
  const Index taps_together = filter.groups == 1 && window[2].dilation == 1 ? window[2].kernel : 1;
  const Index copies = sheets * window[2].kernel / taps_together;
  const Index moves =
      ceil_div(taps_together * filter.group_inputs * element_bytes(format.operands()), target.vector_bytes);
  // Each sheet of each slice takes some calls, most of them for the windows at its edges.
  const Index calls = sheets * (window[2].kernel / taps_together + 2 * (window[2].kernel - 1));
  // Each group fetches its part of a pixel from L2 again.
  const Index fetches = filter.groups > 1 ? 2 : 0;
  return real(copies * (moves + 1 + fetches) + format.mirror_offset(target) / target.vector_bytes) * cycles.move +
         real(calls) * cycles.call / real(window[1].output * window[2].output);
}

}  // namespace

bool can_lie_down(const Format& format, const Window& window) {
  const WindowAxis& width = window[2];
  return format.runs == 1 && width.kernel == 1 && width.input == 1 && width.output == 1 && width.pad == 0;
}

Work estimate(const Format& format, const Filter& filter, Index batch, const isa::Target& target) {
  const isa::Cycles& cycles = target.tuning.cycles;
  const Index panels = count_panels(format, filter, target);
  const double vectors = real(filter.groups * ceil_div(filter.group_outputs, target.lanes())) / real(panels);
  const double staging = staging_cycles(format, filter, target);
  const double step = step_cycles(target, format, format.steps);
  const double step_once = wasted_pixels(target, format) * step + target.vector_bytes * cycles.cold_byte;
  return {.rows = batch * filter.window.output_pixels(),
          .panels = panels,
          .cycles_each =
              vectors * (format.steps.all * step + cycles.output) + staging * real(filter.groups - 1) / real(panels),
          .cycles_per_row = staging + pixel_traffic(filter, target),
          .cycles_per_panel = vectors * format.steps.all * step_once};
}

Offer<Format> choose_format(const WeightReader& weights, const isa::Target& target, double rival_cycles) {
  const Filter& filter = weights.filter();
  const auto work_of = [&](const Format& format) { return estimate(format, filter, weights.expected_batch(), target); };
  const bool is_fused = target.dot == isa::Dot::fused;
  Arithmetic plain = Arithmetic::words;
  if (is_fused) plain = weights.fits_in_bytes() ? Arithmetic::bytes : Arithmetic::shifted;
  const Format format = regular_format(plain, weights, target);
  Offer<Format> best;
  best.consider(format, work_of(format));
  if (is_fused) return best;
  product::consider_paired_bytes(best, weights, target, filter.depth(),
                                 regular_format(Arithmetic::signed_bytes, weights, target), rival_cycles, work_of);
  return best;
}

Format format_for_any_values(const WeightReader& weights, const isa::Target& target) {
  const Arithmetic on_bytes = weights.is_centred() ? Arithmetic::bytes : Arithmetic::shifted;
  return regular_format(target.dot == isa::Dot::fused ? on_bytes : Arithmetic::words, weights, target);
}

PackedBlock pack(const Format& format, const WeightReader& weights, const isa::Target& target) {
  using product::PanelPacker;
  // Counting a panel's steps takes as long as packing it. The spare room is never touched.
  constexpr double spare = 1.06;
  const auto steps = static_cast<Index>(format.steps.all * spare) + 1;
  return pack_panels(
      format, weights, target,
      [&](PanelPacker& packer) { return format.is_listed() ? packer.listed_bytes(steps) : packer.panel_bytes(); },
      [](PanelPacker& packer, std::span<std::byte> room, std::span<ChannelSum> sums) {
        return packer.pack(room, sums);
      });
}

}  // namespace qkiln::kernels::dense
