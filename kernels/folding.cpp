#include "kernels/folding.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace qkiln::kernels {
namespace {

bool folds_abreast(const Filter& plain) {
  return plain.group_inputs == 1 && plain.group_outputs == 1 && plain.window[2].kernel == 1 &&
         plain.window[2].stride == 1;
}

/// Whole vectors, and enough of them to pay for finding the pixel.
Index times_abreast(Index channels, const isa::Target& target) {
  return round_up(ceil_div(target.tuning.depthwise.abreast_channels, channels),
                  target.vector_bytes / std::gcd<Index>(channels, target.vector_bytes));
}

Filter folded_filter(const Filter& plain, Index times) {
  Filter filter = plain;
  WindowAxis& width = filter.window[2];
  if (folds_abreast(plain)) {
    filter.groups *= times;
  } else {
    filter.groups = 1;
    filter.group_inputs = plain.inputs();
    filter.group_outputs = times * plain.outputs();
    width.kernel = (times - 1) * width.stride + (width.kernel - 1) * width.dilation + 1;
  }
  width.stride *= times;
  width.dilation = 1;
  width.output = std::max<Index>(width.output / times, 1);
  return filter;
}

std::vector<std::int32_t> repeated(std::span<const std::int32_t> zero_points, Index times) {
  std::vector<std::int32_t> all(zero_points.size() > 1 ? zero_points.size() * times : zero_points.size());
  for (std::size_t output = 0; output < all.size(); ++output) all[output] = zero_points[output % zero_points.size()];
  return all;
}

}  // namespace

Index FoldedWeights::times_for(const Filter& plain, const isa::Target& target) {
  // It bounds what folding adds to the memory, and keeps the folded filter within the library's limit.
  constexpr Index most_weights = Index{1} << 20;
  const bool is_abreast = folds_abreast(plain);
  const Index times = is_abreast ? times_abreast(plain.outputs(), target) : target.lanes() / plain.outputs();
  const WindowAxis& width = plain.window[2];
  if (times < 2 || width.output < 2 * times) return 1;
  const Filter filter = folded_filter(plain, times);
  // Only windows that overlap share anything.
  if (!is_abreast && filter.window[2].kernel >= times * width.kernel) return 1;
  return filter.depth() > most_weights / filter.outputs() ? 1 : times;
}

FoldedWeights::FoldedWeights(const WeightReader& plain, Index times)
    : plain_(plain),
      zero_points_(repeated(plain.view().zero_points, times)),
      reader_({.filter = folded_filter(plain.filter(), times),
               .batch = plain.expected_batch(),
               .type = plain.view().type,
               .zero_points = zero_points_},
              std::bind_front(&FoldedWeights::copy_tap, this)) {}

void FoldedWeights::copy_tap(Index output, Index tap, Range inputs, std::uint8_t* to) const {
  const Filter& plain = plain_.filter();
  const Index channel = output % plain.outputs();
  if (folds_abreast(plain)) {
    plain_.copy_tap(channel, tap, inputs, to);
    return;
  }
  std::fill_n(to, inputs.size(), static_cast<std::uint8_t>(for_channel(plain_.view().zero_points, channel)));
  const WindowAxis& width = plain.window[2];
  const Index folded_width = reader_.filter().window[2].kernel;
  const Index offset = tap % folded_width - output / plain.outputs() * width.stride;
  if (offset < 0 || offset % width.dilation != 0 || offset / width.dilation >= width.kernel) return;
  const Index group_start = channel / plain.group_outputs * plain.group_inputs;
  const Range own{std::max(inputs.begin, group_start), std::min(inputs.end, group_start + plain.group_inputs)};
  if (own.size() <= 0) return;
  plain_.copy_tap(channel, tap / folded_width * width.kernel + offset / width.dilation,
                  {own.begin - group_start, own.end - group_start}, to + (own.begin - inputs.begin));
}

std::vector<Component> fold(const ConvolutionProblem& problem, Index times) {
  const Index channels = problem.filter.outputs();
  const bool has_gaps = problem.dst_pitch != channels * size_of(problem.output.type) ||
                        (problem.output.residual != ResidualRole::none && problem.residual_pitch != channels);
  const WindowAxis& width = problem.filter.window[2];
  const bool reads_apart =
      folds_abreast(problem.filter) && (problem.src_pitch != channels || width.pad != 0 || width.output > width.input);
  const Index folded_outputs = has_gaps || reads_apart ? 0 : width.output / times * times;

  Component folded{.problem = problem, .is_empty = folded_outputs == 0};
  folded.problem.filter = folded_filter(problem.filter, times);
  folded.problem.dst_spacing[3] = times;

  Component rest{.problem = problem, .first_pixel = folded_outputs, .is_empty = folded_outputs == width.output};
  rest.problem.filter.window[2].output = std::max<Index>(width.output - folded_outputs, 1);
  rest.problem.filter.window[2].pad -= folded_outputs * width.stride;
  return {folded, rest};
}

}  // namespace qkiln::kernels
