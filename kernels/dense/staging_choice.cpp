#include "kernels/dense/staging_choice.h"

#include <algorithm>
#include <cmath>

#include "kernels/output/stage.h"
#include "kernels/product/staging.h"

namespace qkiln::kernels::dense {
namespace {

using product::Arithmetic;

/// Deep windows spend little of their time on sheets, unless a tap is a short copy or windows overlap much.
bool is_too_deep_for_strip(const Format& format, const Filter& filter, const isa::Target& target) {
  const isa::DenseTuning& tuning = target.tuning.dense;
  if (filter.depth() <= tuning.most_strip_depth) return false;
  const Window& window = filter.window;
  const double overlap = real(window[1].kernel * window[2].kernel) / real(window[1].stride * window[2].stride);
  const bool has_small_groups = filter.groups > 1 && filter.group_inputs <= cache_line;
  // With a fast L2, deep windows take high tiles, whose pixels share lines in a strip.
  const bool overlaps_enough = target.has_fast_l2() || overlap >= tuning.least_deep_overlap;
  const bool sheets_are_dear = has_small_groups || (format.is_listed() && overlaps_enough);
  return !sheets_are_dear || format.row_span() > tuning.most_deep_run_bytes;
}

/// A strip cannot spread the pitch of its windows. Listed steps have such large sheets that they prefer a crowded
/// strip, unless its whole tile would fall into one set.
bool strip_crowds_cache(const Format& format, const Filter& filter, const isa::Target& target) {
  const Index pitch = window_pitch(format, filter);
  return format.is_listed() ? crowding_of(pitch) == Index{page_bytes} : product::crowds_cache(target, pitch);
}

bool fits_strip(const Format& format, const Filter& filter, const isa::Target& target) {
  const Window& window = filter.window;
  const auto reads_every_pixel = [](const WindowAxis& axis) {
    return axis.stride <= (axis.dilation > 1 ? 1 : axis.kernel);
  };
  // A listed step lies within one run.
  if (format.is_listed() && format.run_bytes < product::step_bytes) return false;
  const bool keeps_rows_apart =
      format.is_listed() ? format.has_layout() : format.rows() == window[0].kernel * window[1].kernel;
  // Under a single tap, a strip saves only on pixels so narrow that many make one copy.
  const bool saves_copies =
      window[1].kernel * window[2].kernel > 1 || (filter.groups == 1 && filter.group_inputs < product::step_bytes);
  return keeps_rows_apart && format.has_tap_runs() == (window[2].dilation > 1) && saves_copies &&
         reads_every_pixel(window[1]) && reads_every_pixel(window[2]) &&
         !is_too_deep_for_strip(format, filter, target) && !strip_crowds_cache(format, filter, target);
}

/// The rows of outputs that one strip serves.
double strand_rows(const WindowAxis& height, const isa::Target& target) {
  return std::clamp<double>(real(height.output) / real(height.dilation), 1, target.tuning.dense.most_strip_rows);
}

/// The pixels in a strip's margins, for each of its others. Those of an undilated filter are too few to count.
double margin_pixels(const Format& format, const Filter& filter, const isa::Target& target) {
  const WindowAxis& height = filter.window[1];
  const WindowAxis& width = filter.window[2];
  double growth = height.dilation > 1 ? 1 + real(height.kernel - 1) / strand_rows(height, target) : 1;
  if (width.dilation > 1) {
    const Index groups = bundle_groups(format, filter, target);
    const Index columns = std::min(width.output, most_strip_columns(format, filter, target, groups));
    growth *= real(width.span_of(columns)) / real(columns);
  }
  return growth - 1;
}

bool fills_tiles(const Filter& filter, const isa::Target& target) {
  return filter.window[2].output >= target.tuning.product.least_tile_pixels;
}

bool strip_wins(const Format& format, const Filter& filter, const isa::Target& target) {
  if (!fills_tiles(filter, target)) return false;
  // A group's sheets take so many short copies that they never win.
  if (filter.groups > 1) return true;
  Filter of_one_box = filter;
  of_one_box.window[1].output = target.tuning.dense.most_strip_rows * filter.window[1].dilation;
  return strip_cycles(format, of_one_box, target) < sheet_cycles(format, of_one_box, target);
}

/// The most that a row of a strip holds. It is enough for a tile's runs to lie side by side, as in a sheet.
Index strip_row_bytes(const Format& format, const isa::Target& target) {
  // The rows that one row of outputs reads stay in L1, with their mirrors.
  const Index fitting = target.of_l1(1 - target.tuning.dense.l1_share) / 2 / format.rows();
  const Index for_a_tile = target.tuning.product.most_tile_pixels * product::run_room(format, target);
  // Boxes side by side both stage a dilated filter's margin, which so takes at most half of a row.
  const Index margin = format.row_span() - format.run_bytes;
  // An odd number of lines spreads the rows over the sets of the cache.
  return round_up(std::max(fitting, for_a_tile + 2 * margin), cache_line) | cache_line;
}

}  // namespace

bool can_lie_down(const Format& format, const Window& window) {
  const WindowAxis& width = window[2];
  return format.runs == 1 && width.kernel == 1 && width.input == 1 && width.output == 1 && width.pad == 0;
}

std::optional<Format> for_strip(Format format, const Filter& filter, const isa::Target& target) {
  const WindowAxis& width = filter.window[2];
  if (format.runs != filter.window[0].kernel * filter.window[1].kernel) return std::nullopt;
  if (width.dilation > 1) {
    const Index tap_bytes = format.run_bytes / width.kernel;
    if (tap_bytes < product::step_bytes || width.span_of(1) > target.tuning.dense.most_deep_run_bytes / tap_bytes)
      return std::nullopt;
    format.runs *= width.kernel;
    format.run_bytes = tap_bytes;
    format.layout = {.row_runs = width.kernel, .tap_pitch = width.dilation * tap_bytes};
    format.steps.all = real(format.runs * format.steps_per_run());
  }
  if (format.is_listed()) {
    format.layout.planes = filter.window[0].kernel;
    format.layout.row_pitch = 2 * strip_row_bytes(format, target);
  }
  if (!fits_strip(format, filter, target) || !strip_wins(format, filter, target)) return std::nullopt;
  // A window that starts at an odd byte would find the other signs flipped.
  if (format.is_listed() && window_pitch(format, filter) % 2 != 0) format.arithmetic = Arithmetic::listed;
  return format;
}

bool takes_strip(const Format& format, const Filter& filter, const isa::Target& target) {
  // No sheet has room between its taps.
  if (format.has_tap_runs()) return true;
  if (!fits_strip(format, filter, target)) return false;
  // In place of their strip, listed steps can have only small boxes of sheets.
  return format.is_listed() ? fills_tiles(filter, target) : strip_wins(format, filter, target);
}

Index bundle_groups(const Format& format, const Filter& filter, const isa::Target& target) {
  // With other arithmetics, the depthwise family is faster on such groups.
  if (!format.is_listed() || !product::can_bundle(filter.group_inputs)) return 1;
  const Index least_columns = std::min<Index>(filter.window[2].output, target.tuning.product.most_tile_pixels);
  const Index least_bytes =
      round_up((least_columns - 1) * window_pitch(format, filter) + format.row_span(), cache_line);
  return even_block(filter.groups, std::min(target.tuning.dense.bundle_bytes / filter.group_inputs,
                                            strip_row_bytes(format, target) / least_bytes));
}

Index group_row_bytes(const Format& format, const isa::Target& target, Index groups) {
  return strip_row_bytes(format, target) / cache_line / groups * cache_line;
}

Index most_strip_columns(const Format& format, const Filter& filter, const isa::Target& target, Index groups) {
  return (group_row_bytes(format, target, groups) - format.row_span()) / window_pitch(format, filter) + 1;
}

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
  const double calls = real(1 + copies + 2 * edges) / real(height.output) / real(width.output);
  const Index mirror_moves =
      format.arithmetic == Arithmetic::mirrored ? ceil_div(filter.depth(), target.vector_bytes) : 0;
  return sheets * (moves * cycles.move + calls * cycles.call) + real(mirror_moves) * cycles.move;
}

double strip_cycles(const Format& format, const Filter& filter, const isa::Target& target) {
  const isa::Cycles& cycles = target.tuning.cycles;
  const isa::DenseTuning& tuning = target.tuning.dense;
  const double vectors = real(filter.group_inputs * element_bytes(format.operands())) / target.vector_bytes;
  const double line_fetch =
      format.is_listed() && target.has_fast_l2() ? tuning.fast_fetch_moves : tuning.group_fetch_moves;
  // Narrow pixels share their cache lines.
  const double fetch = line_fetch * std::min(real(filter.inputs()) / cache_line, 1.0);
  const double groups = real(bundle_groups(format, filter, target));
  const double moves = (filter.groups > 1 ? (std::ceil(groups * vectors) + fetch) / groups : vectors) +
                       (format.arithmetic == Arithmetic::mirrored ? vectors : 0);
  const Index width = filter.window[2].output;
  const Index tile =
      product::tile_pixels(target, format.operands(), format.panel_vectors, OutputStage::spare_registers(target, {}));
  // A tile wastes up to a pixel's time, and little of that while it is nearly whole.
  const double unfilled = 1 - real(width) / real(round_up(width, tile));
  const double wasted_pixels = real(ceil_div(width, tile)) * unfilled * unfilled;
  const double pixel = real(ceil_div(filter.group_outputs, target.lanes())) * format.steps.all *
                       step_cycles(target, format, format.steps);
  const WindowAxis& height = filter.window[1];
  // The margins are mostly padding, which is written pixel by pixel.
  const double margins = margin_pixels(format, filter, target) * std::max(moves, 1.0);
  const double staged = real(filter.window[0].kernel * height.stride * filter.window[2].stride);
  const bool starts_often = height.dilation > 1 || filter.groups > 1;
  const double calls = tuning.strip_row_calls + (starts_often ? tuning.strand_calls / strand_rows(height, target) : 0);
  return staged * (moves + margins) * cycles.move + (calls * cycles.call + wasted_pixels * pixel) / real(width);
}

}  // namespace qkiln::kernels::dense
