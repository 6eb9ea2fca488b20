#include "kernels/depthwise/plan.h"

#include <algorithm>

#include "kernels/depthwise/cost.h"

namespace qkiln::kernels::depthwise {
namespace {

/// A residual may lie in the destination, where the band before has overwritten it.
bool stores_overlap(const OutputSpec& output) { return !output.has_residual(); }

/// Each tile makes the cells of its halo again, so a line should have few, and no straggler of a single pixel.
int choose_tile(const isa::DepthwiseTuning& tuning, int widest, Index width) {
  const auto cost = [&](int tile) { return ceil_div(width, tile) + (width % tile == 1 ? 1 : 0); };
  int best = widest;
  for (int tile = widest - 1; tile >= tuning.least_tile_pixels; --tile) {
    if (cost(tile) < cost(best) || (cost(tile) == cost(best) && width % best != 0 && width > widest)) best = tile;
  }
  return best;
}

/// Strands differ in length by at most one.
std::uint32_t tile_widths(const CompactAxis& columns, int tile) {
  std::uint32_t widths = columns.longest_strand() >= tile ? 1U << tile : 0;
  for (const Index length : {columns.longest_strand(), columns.shortest_strand()}) {
    widths |= 1U << length % tile;
  }
  return widths & ~1U;
}

/// Those of the last plane, or with a stride the last two. The planes before have been read for other outputs.
RowsAhead rows_ahead(const CompactAxis& planes, const CompactAxis& lines, const MultiplySpec& spec) {
  constexpr Index most_rows = 64;
  const Index taps = lines.window.kernel;
  if (spec.format.crosses_rows() && spec.schedule == Schedule::rolling && lines.window.stride > 1) {
    // The next line's pixels lie abreast of these, and start in the same cache line. So the one after it is fetched.
    const Index further_taps = std::min(2 * lines.window.stride / lines.window.dilation, 8 * most_rows);
    return {static_cast<int>((taps + further_taps) * planes.window.kernel - 1)};
  }
  const Index new_rows = std::min(lines.window.stride, lines.stride);
  const Index new_planes = std::min({planes.window.stride, planes.window.kernel, most_fetched_stride});
  RowsAhead rows{};
  if (planes.window.kernel * taps > most_rows || new_rows > most_fetched_stride) return rows;
  // With a dilation, a table has rows of its own for each line, of which the last are new. A walk takes a further tap.
  const Index first = spec.schedule == Schedule::tiles ? taps + lines.stride - new_rows : taps;
  for (Index index = 0; index < new_rows * new_planes; ++index) {
    rows[index] = static_cast<int>((first + index % new_rows + 1) * planes.window.kernel - 1 - index / new_rows);
  }
  return rows;
}

/// See rolling.cpp. Cells of bytes need too many registers beside the three sets.
bool can_pair_bands(const Format& format, const Filter& filter, Index stride, int widest_tile) {
  return format.cells == Cells::interleaved && format.operands == isa::Operands::words && widest_tile >= 3 &&
         stride > 1 && format.taps <= 2 * stride && format.band_channels < cache_line &&
         filter.outputs() >= 2 * format.band_channels;
}

int tail_channels(const ConvolutionProblem& problem, const Format& format) {
  const int channels = format.tail_of(problem.filter.outputs());
  return channels == format.band_channels && stores_overlap(problem.output) ? 0 : channels;
}

/// `most_columns` and `most_lines` limit a box.
void plan_table(Plan& plan, Index most_columns, Index most_lines) {
  MultiplySpec& spec = plan.spec.bands;
  const auto& [planes, lines, columns] = plan.axes;
  // It has a line to fetch ahead.
  plan.table_rows = planes.window.kernel * lines.entries_for(most_lines + 1);
  plan.table_columns = columns.entries_for(most_columns);
  spec.table_pitch = plan.table_columns * entry_bytes;
  spec.tile_widths = tile_widths(columns, spec.tile_pixels);
  plan.scratch_bytes = (plan.table_rows + 2) * spec.table_pitch + spec.format.rows() * Index{sizeof(std::int32_t)};
}

void plan_walk(Plan& plan, int turn_outputs, Index most_columns) {
  MultiplySpec& spec = plan.spec.bands;
  const CompactAxis& columns = plan.axes[2];
  spec.walk = walk_along(spec.format, columns, turn_outputs).value();
  spec.walk.plane_taps = static_cast<int>(plan.axes[0].window.kernel);
  plan.strand_shares =
      static_cast<int>(std::min({ceil_div(columns.longest_strand(), most_columns),
                                 columns.shortest_strand() / spec.walk.closing_outputs, Index{INT32_MAX}}));
  if (plan.strand_shares > 1) spec.walk.margins_are_padding = false;
  spec.pairs_bands =
      spec.pass_vectors == 0 && can_pair_bands(spec.format, plan.problem.filter, columns.stride, spec.tile_pixels);
  spec.tile_pixels = 1;
}

void describe_source(Plan& plan, const isa::Target& target) {
  const Format& format = plan.spec.bands.format;
  const Filter& filter = plan.problem.filter;
  const Window& window = filter.window;
  const Index pitch = plan.problem.src_pitch;
  const std::array adjacent = window.adjacent_inputs();
  for (std::size_t place = 0; place < plan.axes.size(); ++place) {
    const int axis = format.axes[place];
    plan.axes[place] = place == 2 ? columns_of(format, filter, target, plan.problem.output)
                                  : CompactAxis(window[axis], CompactAxis::no_strands);
    plan.src_pitches[place] = adjacent[axis + 1] * pitch;
  }
  plan.image_pitch = window.input_pixels() * pitch;
}

/// An upright line reads a few bytes of each row, and its neighbours need the same cache lines. So all of them pass
/// through a *stripe* of so many outputs before the next begins.
Index stripe_height(const Plan& plan, const isa::Target& target) {
  const isa::DepthwiseTuning& tuning = target.tuning.depthwise;
  const WindowAxis& axis = plan.axes[2].window;
  const Index crowding = crowding_of(axis.dilation % Index{page_bytes} * plan.src_pitches[2]);
  const bool stays_in_l1 = crowding == Index{page_bytes} && axis.kernel <= tuning.most_taps_for_low_stripes;
  return (stays_in_l1 ? target.l1_bytes : target.of_l2(tuning.stripe_l2_share)) / crowding;
}

Index lead_rows(const Plan& plan, bool cuts_lines) {
  const auto& [planes, lines, columns] = plan.axes;
  // Strands, planes and upright lines each cross the whole image.
  if (columns.spacing > 1 || planes.window.output > 1 || plan.spec.bands.format.crosses_rows())
    return plan.work.rows / plan.problem.batch;
  // A row of boxes would leave L2 before its turn, and the hardware follows such long lines by itself.
  return cuts_lines && plan.work.tile_rows > 1 ? 0 : 1;
}

void plan_fetching(Plan& plan, const isa::Target& target) {
  MultiplySpec& spec = plan.spec.bands;
  const auto& [planes, lines, columns] = plan.axes;
  spec.rows_ahead = rows_ahead(planes, lines, spec);
  // Otherwise the next pixel, or most often the next band, starts in the cache line where this one ends.
  const Index inputs = plan.problem.filter.inputs();
  spec.fetches_band_end = columns.spacing > 1 && inputs < 2 * Index{cache_line} && cache_line % inputs != 0;
  // A dilated filter's new row may be needed only some lines later, so from L3 it would be fetched in vain.
  const Index near_bytes =
      lines.stride > lines.window.stride ? target.tuning.near_bytes : target.tuning.depthwise.near_bytes;
  // The hardware follows no line across the rows, not even from L3.
  const bool is_followed = !spec.format.crosses_rows() && plan.problem.tensor_bytes() <= real(near_bytes);
  plan.fetches_ahead = spec.rows_ahead[0] > 0 && !is_followed;
}

/// Takes the spec's tile as the widest that fits.
void plan_lines(Plan& plan, const Work& work, const isa::Target& target) {
  const isa::DepthwiseTuning& tuning = target.tuning.depthwise;
  const ConvolutionProblem& problem = plan.problem;
  const Filter& filter = problem.filter;
  MultiplySpec& spec = plan.spec.bands;
  const Format& format = spec.format;
  describe_source(plan, target);
  const auto& [planes, lines, columns] = plan.axes;
  const Index stripe = format.crosses_rows() ? stripe_height(plan, target) : columns.longest_strand();
  const LineOrder order =
      LineCost(format, filter, columns, target, problem.output, stripe < columns.longest_strand()).order;
  spec.schedule = order.schedule;
  spec.pass_vectors = order.pass_vectors;
  spec.stride = columns.stride;

  const Index most_columns = std::max<Index>(longest_stretch(format, filter, columns, order, target), spec.tile_pixels);
  const Index most_lines =
      std::clamp<Index>(target.l1_bytes / (filter.window.taps() * entry_bytes), 1, tuning.most_box_lines);
  Index box_lines = even_block(lines.window.output, most_lines);
  Index along_strand = columns.longest_strand();
  Index box_along_strand = 1;
  if (spec.schedule == Schedule::rolling) {
    plan_walk(plan, order.turn_outputs, std::clamp<Index>(stripe, 1, most_columns));
    if (format.crosses_rows() && plan.strand_shares > 1) box_lines = lines.window.output;
    // An upright line follows the height, with which the scratch must not grow.
    const Index stretch =
        std::max(ceil_div(along_strand, plan.strand_shares), format.crosses_rows() ? most_columns : 0);
    plan.scratch_bytes = stretch * order.parked_bytes(format, target);
    along_strand = plan.strand_shares;
  } else {
    spec.tile_pixels = choose_tile(tuning, spec.tile_pixels, along_strand);
    spec.ends = unpad_ends(format, columns, spec.tile_pixels, tuning);
    // A box must hold both those ends.
    const Index uncut = spec.ends.outputs() > 0 ? round_up(along_strand, spec.tile_pixels) : 0;
    const Index box_columns = std::max(most_columns, uncut);
    box_along_strand = even_block(along_strand, box_columns, spec.tile_pixels);
    plan_table(plan, box_columns, most_lines);
  }
  plan.boxes = SlicedBoxes({problem.batch * columns.spacing, lines.window.output, along_strand, planes.window.output},
                           {1, box_lines, box_along_strand, 1}, 1);
  plan.work = plan.boxes.in_slices(work);
  if (problem.tensor_bytes() > real(tuning.far_bytes))
    plan.lead_rows = lead_rows(plan, box_along_strand < along_strand);
  if (!format.lists_sources()) plan_fetching(plan, target);
}

}  // namespace

Plan make_plan(const ConvolutionProblem& problem, const Format& format, const isa::Target& target) {
  const Filter& filter = problem.filter;
  const int band = format.band_channels;
  const auto picked_bytes = static_cast<int>(std::min<Index>(filter.inputs(), isa::segment_bytes));
  Plan plan{.spec = {.bands = {.format = format,
                               .band = {.type = problem.src_type,
                                        .channels = filter.outputs() >= band ? band : 0,
                                        .picked_bytes = format.is_picked() ? picked_bytes : 0},
                               .output = problem.output,
                               .tile_pixels = widest_tile(format, target, problem.output)},
                     .tail_channels = tail_channels(problem, format)},
            .problem = problem};
  const Work by_lines = estimate(format, filter, problem.batch, target);
  if (const std::optional<Work> work = estimate_cropped(format, filter, problem.batch, by_lines, target)) {
    plan.spec.bands.schedule = Schedule::cropped;
    plan.work = *work;
    plan.bunches = Bunches(problem, target);
    plan.lead_rows = plan.bunches.pixels();
    plan.regions = regions_of(filter.window, plan.bunches.images());
    plan.scratch_bytes = format.cell_count() * Index{sizeof(ListedCell)};
  } else {
    plan_lines(plan, by_lines, target);
  }
  return plan;
}

isa::Assembly generate(const Spec& spec, const isa::Target& target) {
  MultiplySpec tail = spec.bands;
  tail.band.channels = spec.tail_channels;
  tail.unstored = stores_overlap(tail.output) ? 0 : tail.format.overlap;
  tail.pairs_bands = false;
  isa::Emitter emit(target);
  if (spec.bands.band.channels > 0) emit_multiply(emit, Spec::multiply_bands, spec.bands);
  if (tail.band.channels > 0) emit_multiply(emit, Spec::multiply_tail, tail);
  return emit.finish();
}

std::string kind_of(const Spec& spec) {
  const Format& format = spec.bands.format;
  static constexpr std::array names{"depthwise", "grouped_evenly", "grouped_broadcast", "grouped",
                                    "grouped_by_segment"};
  return join({spec.bands.schedule == Schedule::cropped ? "cropped_" : "",
               names.at(static_cast<std::size_t>(format.cells)),
               format.operands == isa::Operands::words ? "_words" : "_bytes"});
}

std::string name_of(const Spec& spec) {
  const Format& format = spec.bands.format;
  return join(
      {kind_of(spec), "_", format.rows(), "x", format.taps, "_stride", spec.bands.stride, "_", spec.bands.output.type});
}

}  // namespace qkiln::kernels::depthwise
