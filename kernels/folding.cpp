#include "kernels/folding.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>

#include "base/aligned.h"
#include "base/pages.h"
#include "isa/emitter.h"
#include "kernels/depthwise/format.h"

namespace qkiln::kernels {
namespace {

bool is_depthwise(const Filter& filter) { return filter.group_inputs == 1 && filter.group_outputs == 1; }

/// Whole vectors. Without taps to share among neighbours, also enough of them to pay for finding the pixel.
Index times_abreast(const Filter& plain, const isa::Target& target) {
  const Index channels = plain.outputs();
  const Index for_whole_vectors = target.vector_bytes / std::gcd<Index>(channels, target.vector_bytes);
  if (plain.window[2].kernel > 1) return channels < target.vector_bytes ? for_whole_vectors : 1;
  return round_up(ceil_div(target.tuning.depthwise.abreast_channels, channels), for_whole_vectors);
}

bool can_stand_upright(const Filter& plain, const isa::Target& target) {
  const WindowAxis& height = plain.window[1];
  const bool shares_cells = plain.window[2].kernel > 1 && height.kernel > height.stride;
  return shares_cells && height.output >= std::max(height.span_of(1), target.tuning.depthwise.least_upright_rows);
}

/// What an upright line waits for each vector of bytes: where rows lie whole pages apart, and so in one set of L1, or
/// where they come from memory. One wait hides the other.
double upright_wait(const Filter& plain, Index batch, const isa::Target& target) {
  constexpr double cycles = 12;
  const bool is_crowded = crowding_of(plain.window[2].input * plain.inputs()) == Index{page_bytes};
  return is_crowded || !depthwise::may_cross_rows(plain, batch, target) ? cycles : 0;
}

bool has_left_edge(const Filter& plain, Fold fold) { return fold.is_abreast() && plain.window[2].kernel > 1; }

/// The outputs of a row that the folded filter computes. Joined pixels are all one row.
Range folded_columns(const Filter& plain, Fold fold) {
  const WindowAxis& width = plain.window[2];
  if (fold.joins_pixels()) return {0, plain.window.output_pixels() / fold.times * fold.times};
  const Range possible = fold.is_abreast() ? width.whole_windows() : Range{0, width.output};
  if ((width.pad - fold.first_input) % fold.spread != 0) return {};
  if (possible.size() < fold.times || (possible.begin > 0 && !has_left_edge(plain, fold))) return {};
  return {possible.begin, possible.end - possible.size() % fold.times};
}

Filter folded_filter(const Filter& plain, Fold fold) {
  const Range columns = folded_columns(plain, fold);
  const Index folded_outputs = std::max<Index>(columns.size() / fold.times, 1);
  Filter filter = plain;
  if (fold.joins_pixels()) {
    filter.groups = 1;
    filter.group_inputs = fold.times * plain.inputs();
    filter.group_outputs = fold.times * plain.outputs();
    filter.window = Window::pointwise(folded_outputs);
    return filter;
  }
  WindowAxis& width = filter.window[2];
  if (fold.is_abreast()) {
    filter.groups *= fold.times;
    width.pad -= columns.begin;
  } else {
    filter.groups = 1;
    filter.group_inputs = plain.inputs();
    filter.group_outputs = fold.times * plain.outputs();
    width.kernel = ceil_div(width.span_of(fold.times) - fold.first_input, fold.spread);
    width.dilation = 1;
    width.pad = (width.pad - fold.first_input) / fold.spread;
  }
  width.stride *= fold.times / fold.spread;
  width.output = folded_outputs;
  return filter;
}

bool may_pay(const Filter& plain, Fold fold) {
  // It bounds what folding adds to the memory, and keeps the folded filter within the library's limit.
  constexpr Index most_weights = Index{1} << 20;
  const Index least_columns = fold.is_abreast() ? 2 * fold.times : fold.times;
  if (fold.times < 2 || folded_columns(plain, fold).size() < least_columns) return false;
  const Filter filter = folded_filter(plain, fold);
  return filter.depth() <= most_weights / filter.outputs();
}

/// As many as may pay, unless fewer leave much less of a narrow image to the plain filter. On wide images those are
/// slower, so a guessed size does not count.
Index times_in_lanes(const WeightsView& plain, const isa::Target& target) {
  Index most = target.lanes() / plain.filter.outputs();
  while (most > 1 && !may_pay(plain.filter, {.times = most})) --most;
  if (!plain.is_hinted || most < 2) return most;

  constexpr double least_gain = 1.1;
  const WindowAxis& width = plain.filter.window[2];
  const auto taps_in_a_row = [&](Index times) {
    return real(width.output / times) * real(width.span_of(times)) + real(width.output % times * width.kernel);
  };
  const Index best = std::ranges::min(std::views::iota(Index{2}, most + 1), {}, taps_in_a_row);
  return least_gain * taps_in_a_row(best) < taps_in_a_row(most) ? best : most;
}

/// What the folded filter's estimate leaves out of a row. Most is the share of the plain one, which would take
/// `plain_cycles` for all of it.
double cycles_beside(const Filter& plain, Fold fold, double plain_cycles, const isa::Target& target) {
  const isa::Cycles& cost = target.tuning.cycles;
  const Window& window = plain.window;
  const Range columns = folded_columns(plain, fold);
  const int edges = (columns.begin > 0 ? 1 : 0) + (columns.end < window[2].output ? 1 : 0);
  const double left = real(window[2].output - columns.size());
  const double column_cycles = plain_cycles / real(window[2].output);
  if (!has_left_edge(plain, fold)) {
    // The table, the call, and a line too short to keep the core busy.
    constexpr double calls_per_edge = 2;
    // A few columns of a dense filter fill neither tiles nor Winograd's patches.
    const int wasted_columns = fold.is_abreast() ? 0 : 2 * edges;
    return column_cycles * (left + wasted_columns) + edges * calls_per_edge * cost.call;
  }
  if (fold.is_upright()) {
    // Each is a few long lines. In a network, most of what it costs is to fetch a kernel of its own.
    constexpr double calls_per_edge = 20;
    return left * column_cycles + edges * calls_per_edge * cost.call / real(window[1].output);
  }
  // These edges are too short to roll, so each fills a table and finds its taps there.
  constexpr double calls_per_edge = 5;
  constexpr double cycles_per_tap = 2;
  // Windows that do not overlap load every tap anew, mostly across two cache lines.
  const double loads = fold.times >= window[2].kernel
                           ? real(columns.size()) * real(plain.outputs() * window.taps()) / target.vector_bytes
                           : 0;
  return left * (column_cycles + real(window.taps()) * cycles_per_tap) + edges * calls_per_edge * cost.call +
         loads * cost.move;
}

/// What the folded filter's estimate leaves out of its own lines.
double upright_slowdown(const Filter& plain, Fold fold, const isa::Target& target) {
  // Threads share them whole, so one may get a line more than the others, and the edges too.
  constexpr Index uneven_lines = 2;
  const double uneven = 1 + real(uneven_lines * fold.times) / real(folded_columns(plain, fold).size());
  // Pixels that fill no whole vectors are stored across cache lines.
  constexpr double unaligned = 1.3;
  return fold.times * plain.outputs() % target.vector_bytes == 0 ? uneven : uneven * unaligned;
}

Component plain_component(const ConvolutionProblem& problem, Range columns) {
  Component component{.problem = problem, .first_pixel = columns.begin, .is_empty = columns.size() == 0};
  WindowAxis& width = component.problem.filter.window[2];
  width.output = std::max<Index>(columns.size(), 1);
  width.pad -= columns.begin * width.stride;
  return component;
}

/// In any tensor whose neighbouring pixels the folded filter would take as one.
bool has_gaps(const ConvolutionProblem& problem, Fold fold) {
  const Index channels = problem.filter.outputs();
  return problem.dst_pitch != channels * size_of(problem.output.type) ||
         (problem.output.has_residual() && problem.residual_pitch != channels) ||
         ((fold.is_abreast() || fold.joins_pixels()) && problem.src_pitch != problem.filter.inputs());
}

void make_outputs_adjacent(ConvolutionProblem& folded, Fold fold) {
  folded.dst_pitch *= fold.times;
  folded.residual_pitch *= fold.times;
  folded.dst_spacing = folded.filter.window.adjacent_outputs();
}

std::vector<Component> joined_components(const ConvolutionProblem& problem, Fold fold) {
  const ConvolutionProblem row = problem.as_one_row();
  const Range columns =
      problem.can_be_one_row() && !has_gaps(problem, fold) ? folded_columns(row.filter, fold) : Range{};
  Component folded{.problem = row, .is_empty = columns.size() == 0};
  folded.problem.filter = folded_filter(row.filter, fold);
  if (folded.is_empty) return {folded, {.problem = problem}};
  folded.problem.src_pitch *= fold.times;
  make_outputs_adjacent(folded.problem, fold);
  return {folded, plain_component(row, {columns.end, problem.output_pixels()})};
}

std::vector<std::int32_t> repeated(std::span<const std::int32_t> zero_points, Index times) {
  std::vector<std::int32_t> all(zero_points.size() > 1 ? zero_points.size() * times : zero_points.size());
  for (std::size_t output = 0; output < all.size(); ++output) all[output] = zero_points[output % zero_points.size()];
  return all;
}

}  // namespace

std::vector<Fold> folds_of(const WeightsView& weights, const isa::Target& target) {
  const Filter& plain = weights.filter;
  const WindowAxis& width = plain.window[2];
  // The pixels between the windows would be multiplied with zeros.
  if (width.stride > width.kernel) return {};
  const bool joins_pixels = plain.window.is_pointwise();
  const Fold::Kind in_lanes = joins_pixels ? Fold::Kind::joined : Fold::Kind::wider_filter;
  std::vector<Fold> folds;
  // Windows that do not overlap share only the output stage, which deep ones hardly notice.
  if (width.kernel > width.stride || plain.depth() <= cache_line) {
    const Index times = joins_pixels ? target.lanes() / plain.outputs() : times_in_lanes(weights, target);
    folds.push_back({times, in_lanes});
  }
  // Deep taps may take long steps, which fill a vector with one channel for each segment.
  if (plain.inputs() >= isa::segment_bytes) {
    const Index times = target.vector_bytes / isa::segment_bytes / plain.outputs();
    folds.push_back({times, in_lanes});
  }
  if (is_depthwise(plain) && width.stride == 1) {
    const Index whole = times_abreast(plain, target);
    const bool is_upright = can_stand_upright(plain, target);
    if (!is_upright || upright_wait(plain, weights.batch, target) > 0) folds.push_back({whole, Fold::Kind::abreast});
    if (is_upright) folds.push_back({whole, Fold::Kind::upright});
    // Fewer pixels leave some lanes idle, but less of each row to the edges. A guessed width cannot tell if that pays.
    for (const Index vectors : {1, 2}) {
      const Index times = vectors * target.vector_bytes / plain.outputs();
      if (is_upright && weights.is_hinted && times < whole) folds.push_back({times, Fold::Kind::upright});
    }
  }
  std::erase_if(folds, [&](Fold fold) { return !may_pay(plain, fold); });
  return folds;
}

std::vector<Fold> folds_of(const Filter& plain, Index spread, const isa::Target& target) {
  // More channels fill their vectors well enough, and would gain a few percent for a second copy of the weights.
  if (plain.outputs() >= 2 * target.lanes()) return {};
  const Index first_input = (plain.window[2].pad % spread + spread) % spread;
  std::vector<Fold> folds;
  for (Index inputs = std::max<Index>(target.lanes() / plain.outputs() / spread, 1); inputs > 0; inputs /= 2) {
    const Fold fold{.times = inputs * spread, .spread = spread, .first_input = first_input};
    if (may_pay(plain, fold)) folds.push_back(fold);
  }
  return folds;
}

double total_cycles(const WeightReader& plain, Fold fold, double plain_cycles, double folded_cycles,
                    const isa::Target& target) {
  // The pixels that are left at the end take a table or sheets, however few they are.
  constexpr double calls_after_joined_pixels = 8;
  if (fold.joins_pixels()) return folded_cycles + calls_after_joined_pixels * target.tuning.cycles.call;
  const Filter& filter = plain.filter();
  const double rows = real(plain.expected_batch() * filter.window[0].output * filter.window[1].output);
  if (fold.is_upright()) {
    const double vectors = rows * real(filter.window[2].output * filter.outputs()) / target.vector_bytes;
    folded_cycles = folded_cycles * upright_slowdown(filter, fold, target) +
                    vectors * upright_wait(filter, plain.expected_batch(), target);
  }
  // Beside the dense family's, the estimates of a few depthwise channels are too high by so much.
  constexpr double depthwise_excess = 1.4;
  const double cycles = folded_cycles + rows * cycles_beside(filter, fold, plain_cycles / rows, target);
  const bool rivals_depthwise = filter.groups > 1 && is_depthwise(filter) && !fold.is_abreast() && fold.spread == 1;
  return rivals_depthwise ? cycles * depthwise_excess : cycles;
}

WeightsView for_upright_edges(WeightsView plain) {
  plain.filter.window[2].output = 1;
  plain.filter.window[2].pad = 0;
  plain.is_upright = true;
  return plain;
}

FoldedWeights::FoldedWeights(const WeightReader& plain, Fold fold)
    : plain_(plain),
      fold_(fold),
      zero_points_(repeated(plain.view().zero_points, fold.times)),
      reader_({.filter = folded_filter(plain.filter(), fold),
               .batch = plain.expected_batch(),
               .type = plain.view().type,
               .zero_points = zero_points_,
               .is_upright = fold.is_upright()},
              std::bind_front(&FoldedWeights::copy_tap, this)) {}

void FoldedWeights::copy_tap(Index output, Index tap, Range inputs, std::uint8_t* to) const {
  const Filter& plain = plain_.filter();
  const Index channel = output % plain.outputs();
  if (fold_.is_abreast()) {
    plain_.copy_tap(channel, tap, inputs, to);
    return;
  }
  std::fill_n(to, inputs.size(), static_cast<std::uint8_t>(for_channel(plain_.view().zero_points, channel)));
  const WindowAxis& width = plain.window[2];
  const Index folded_width = reader_.filter().window[2].kernel;
  const Index pixel = output / plain.outputs();
  const Index offset =
      fold_.joins_pixels() ? 0 : tap % folded_width * fold_.spread + fold_.first_input - pixel * width.stride;
  if (offset < 0 || offset % width.dilation != 0 || offset / width.dilation >= width.kernel) return;
  const Index pixel_start = fold_.joins_pixels() ? pixel * plain.inputs() : 0;
  const Index group_start = pixel_start + channel / plain.group_outputs * plain.group_inputs;
  const Range own{std::max(inputs.begin, group_start), std::min(inputs.end, group_start + plain.group_inputs)};
  if (own.size() <= 0) return;
  plain_.copy_tap(channel, tap / folded_width * width.kernel + offset / width.dilation,
                  {own.begin - group_start, own.end - group_start}, to + (own.begin - inputs.begin));
}

std::vector<Component> components_of(const ConvolutionProblem& problem, Fold fold) {
  if (fold.joins_pixels()) return joined_components(problem, fold);
  const Filter& plain = problem.filter;
  const Range columns = has_gaps(problem, fold) ? Range{} : folded_columns(plain, fold);

  Component folded{.problem = problem, .first_pixel = columns.begin, .is_empty = columns.size() == 0};
  folded.problem.filter = folded_filter(plain, fold);
  folded.problem.dst_spacing[3] = fold.times;
  // If nothing is left between the rows, one call may take several.
  if (columns.size() == plain.window[2].output && problem.outputs_are_adjacent())
    make_outputs_adjacent(folded.problem, fold);
  std::vector components{folded, plain_component(problem, {columns.end, plain.window[2].output})};
  if (has_left_edge(plain, fold)) components.push_back(plain_component(problem, {0, columns.begin}));
  return components;
}

std::vector<Component> upright_components(const ConvolutionProblem& problem, Fold fold, const isa::Target& target) {
  std::vector<Component> components = components_of(problem, fold);
  const bool is_folded = !components.front().is_empty && can_stand_upright(problem.filter, target);
  // Those that do not run keep their sizes, so that the scratch is the same either way.
  for (Component& each : components) each.is_empty = each.is_empty || !is_folded;
  components.push_back({.problem = problem, .is_empty = is_folded});
  return components;
}

}  // namespace qkiln::kernels
