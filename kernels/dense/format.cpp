#include "kernels/dense/format.h"

#include <algorithm>
#include <optional>

#include "kernels/output/stage.h"
#include "kernels/product/paired.h"

namespace qkiln::kernels::dense {
namespace {

using product::Arithmetic;

constexpr Index least_run_bytes = 2 * product::step_bytes;

/// A row of the filter is a run, so that output rows can share staged input rows. Rows too short to fill their steps
/// are joined into one run instead.
Format regular_format(Arithmetic arithmetic, const WeightReader& weights, const isa::Target& target) {
  const Filter& filter = weights.filter();
  Format format{{.arithmetic = arithmetic}};
  const Index row_bytes = filter.window[2].kernel * filter.group_inputs * element_bytes(format.operands());
  const Index rows = filter.window[0].kernel * filter.window[1].kernel;
  const bool joined = row_bytes < least_run_bytes;
  format.runs = joined ? 1 : rows;
  format.run_bytes = joined ? rows * row_bytes : row_bytes;
  format.panel_vectors = product::best_panel_vectors(target, format.operands(), filter.group_outputs,
                                                     weights.expected_batch() * filter.window.output_pixels());
  format.steps.all = real(format.runs * format.steps_per_run());
  return format;
}

/// For one pixel of one group.
double sheet_cycles(const Format& format, const Filter& filter, const isa::Target& target) {
  Window window = filter.window;
  if (can_lie_down(format, window)) std::swap(window[1], window[2]);
  const isa::Cycles& cycles = target.tuning.cycles;
  if (window.is_pointwise() && format.reads_plain_bytes()) {
    // Crowded pixels have left L1 when the next group comes for the same lines.
    const bool fetches_again = filter.groups > 1 && product::crowds_cache(target, filter.inputs());
    return fetches_again ? target.tuning.dense.group_fetch_moves * cycles.move : 0;
  }

  const WindowAxis& height = window[1];
  const WindowAxis& width = window[2];
  const Index shared = format.shares_sheets() ? std::min(height.stride, height.kernel) : height.kernel;
  // The first row of outputs has none to share with.
  const double sheets = real(window[0].kernel) * std::lerp(real(shared), real(height.kernel), 1 / real(height.output));
  // Each group fetches its part of a pixel from L2 again.
  const Index fetches = filter.groups > 1 ? 2 : 0;
  const auto moves_for_row = [&](Index copies) {
    const Index bytes = width.kernel / copies * filter.group_inputs * element_bytes(format.operands());
    return real(copies * (ceil_div(bytes, target.vector_bytes) + 1 + fetches));
  };
  const Index copies = filter.groups == 1 && width.dilation == 1 ? 1 : width.kernel;
  // A window that reaches the padding is copied tap by tap, in calls of its own.
  const Index edges = width.output - width.whole_windows().size();
  const double moves = std::lerp(moves_for_row(copies), moves_for_row(width.kernel), real(edges) / real(width.output));
  const double calls = real(1 + copies + 2 * edges) / real(height.output * width.output);
  const Index mirror_moves =
      format.arithmetic == Arithmetic::mirrored ? ceil_div(filter.depth(), target.vector_bytes) : 0;
  return sheets * (moves * cycles.move + calls * cycles.call) + real(mirror_moves) * cycles.move;
}

/// Deep windows spend little of their time on sheets, unless a tap is a short copy or windows overlap much.
bool is_too_deep_for_strip(const Format& format, const Filter& filter, const isa::Target& target) {
  const isa::DenseTuning& tuning = target.tuning.dense;
  if (filter.depth() <= tuning.most_strip_depth) return false;
  const Window& window = filter.window;
  const double overlap = real(window[1].kernel * window[2].kernel) / real(window[1].stride * window[2].stride);
  const bool has_small_groups = filter.groups > 1 && filter.group_inputs <= cache_line;
  const bool sheets_are_dear = has_small_groups || (format.is_listed() && overlap >= tuning.least_deep_overlap);
  return !sheets_are_dear || format.run_bytes > tuning.most_deep_run_bytes;
}

/// A strip cannot spread the pitch of its windows. Listed steps have such large sheets that they prefer a crowded
/// strip, unless its whole tile would fall into one set.
bool strip_crowds_cache(const Format& format, const Filter& filter, const isa::Target& target) {
  const Index pitch = window_pitch(format, filter);
  return format.is_listed() ? pitch % page_bytes == 0 : product::crowds_cache(target, pitch);
}

bool fits_strip(const Format& format, const Filter& filter, const isa::Target& target) {
  const Window& window = filter.window;
  const auto reads_every_pixel = [](const WindowAxis& axis) {
    return axis.dilation == 1 && axis.stride <= axis.kernel;
  };
  const bool runs_are_rows =
      format.is_listed() ? format.run_pitch > 0 : format.runs == window[0].kernel * window[1].kernel;
  return runs_are_rows && window[1].kernel * window[2].kernel > 1 && reads_every_pixel(window[1]) &&
         reads_every_pixel(window[2]) && format.run_bytes >= least_run_bytes &&
         !is_too_deep_for_strip(format, filter, target) && !strip_crowds_cache(format, filter, target);
}

/// Likewise, with what the product loses by starting anew in each row.
double strip_cycles(const Format& format, const Filter& filter, const isa::Target& target) {
  const isa::Cycles& cycles = target.tuning.cycles;
  const isa::DenseTuning& tuning = target.tuning.dense;
  const double vectors = real(filter.group_inputs * element_bytes(format.operands())) / target.vector_bytes;
  // Narrow pixels share their cache lines.
  const double fetch = tuning.group_fetch_moves * std::min(real(filter.inputs()) / cache_line, 1.0);
  const double moves = (filter.groups > 1 ? std::ceil(vectors) + fetch : vectors) +
                       (format.arithmetic == Arithmetic::mirrored ? vectors : 0);
  const Index width = filter.window[2].output;
  const Index tile =
      product::tile_pixels(target, format.operands(), format.panel_vectors, OutputStage::spare_registers(target, {}));
  // A tile wastes up to a pixel's time, and little of that while it is nearly whole.
  const double unfilled = 1 - real(width) / real(round_up(width, tile));
  const double wasted_pixels = real(ceil_div(width, tile)) * unfilled * unfilled;
  const double pixel = real(ceil_div(filter.group_outputs, target.lanes())) * format.steps.all *
                       step_cycles(target, format, format.steps);
  return real(filter.window[0].kernel * filter.window[1].stride * filter.window[2].stride) * moves * cycles.move +
         (tuning.strip_row_calls * cycles.call + wasted_pixels * pixel) / real(width);
}

bool fills_tiles(const Filter& filter, const isa::Target& target) {
  return filter.window[2].output >= target.tuning.product.least_tile_pixels;
}

bool strip_wins(const Format& format, const Filter& filter, const isa::Target& target) {
  if (!fills_tiles(filter, target)) return false;
  // A group's sheets take so many short copies that they never win.
  if (filter.groups > 1) return true;
  Filter of_one_box = filter;
  of_one_box.window[1].output = target.tuning.dense.most_strip_rows;
  return strip_cycles(format, filter, target) < sheet_cycles(format, of_one_box, target);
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

/// Listed steps with a run for each row of the filter, if those would be staged as a strip. `regular` is a format on
/// bytes.
std::optional<Format> listed_for_strip(const Format& regular, const Filter& filter, const isa::Target& target) {
  if (regular.runs != filter.window[0].kernel * filter.window[1].kernel) return std::nullopt;
  Format listed = regular;
  listed.arithmetic = Arithmetic::mirrored;
  listed.run_pitch = 2 * strip_row_bytes(regular, target);
  listed.planes = filter.window[0].kernel;
  listed.panel_vectors = ceil_div(target.tuning.product.listed_channels, target.lanes());
  if (!fits_strip(listed, filter, target) || !strip_wins(listed, filter, target)) return std::nullopt;
  // A window that starts at an odd byte would find the other signs flipped.
  if (window_pitch(listed, filter) % 2 != 0) listed.arithmetic = Arithmetic::listed;
  return listed;
}

}  // namespace

bool takes_strip(const Format& format, const Filter& filter, const isa::Target& target) {
  if (!fits_strip(format, filter, target)) return false;
  // In place of their strip, listed steps can have only small boxes of sheets.
  return format.is_listed() ? fills_tiles(filter, target) : strip_wins(format, filter, target);
}

Index strip_row_bytes(const Format& format, const isa::Target& target) {
  // The rows that one row of outputs reads stay in L1, with their mirrors.
  const Index fitting = target.of_l1(1 - target.tuning.dense.l1_share) / 2 / format.runs;
  const Index for_a_tile = target.tuning.product.most_tile_pixels * product::run_room(format, target);
  // An odd number of lines spreads the rows over the sets of the cache.
  return round_up(std::max(fitting, for_a_tile), cache_line) | cache_line;
}

bool can_lie_down(const Format& format, const Window& window) {
  const WindowAxis& width = window[2];
  return format.runs == 1 && width.kernel == 1 && width.input == 1 && width.output == 1 && width.pad == 0;
}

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
  const Format format = regular_format(product::plain_arithmetic(weights, target), weights, target);
  Offer<Format> best;
  best.consider(format, work_of(format));
  if (target.dot == isa::Dot::fused) return best;
  const Format with_signs = regular_format(Arithmetic::signed_bytes, weights, target);
  const auto consider = [&](const product::Format& listed) {
    product::consider_paired_bytes(best, weights, target, listed, with_signs, rival_cycles, work_of);
  };
  const std::optional<Format> for_strip = listed_for_strip(with_signs, filter, target);
  if (for_strip) consider(*for_strip);
  // Sheets take longer to stage, which only a mirror can make up for.
  if (!for_strip || for_strip->arithmetic != Arithmetic::mirrored) {
    consider({.arithmetic = Arithmetic::mirrored, .run_bytes = filter.depth()});
  }
  return best;
}

Format format_for_any_values(const WeightReader& weights, const isa::Target& target) {
  const Arithmetic on_bytes = weights.is_centred() ? Arithmetic::bytes : Arithmetic::shifted;
  return regular_format(target.dot == isa::Dot::fused ? on_bytes : Arithmetic::words, weights, target);
}

PackedBlock pack(const Format& format, const WeightReader& weights, const isa::Target& target) {
  return pack_panels(format, weights, target, format.steps);
}

}  // namespace qkiln::kernels::dense
