#include "kernels/folding.h"

#include <algorithm>

namespace qkiln::kernels {
namespace {

Filter folded_filter(const Filter& plain, Index times) {
  Filter filter{.group_inputs = plain.inputs(), .group_outputs = times * plain.outputs(), .window = plain.window};
  WindowAxis& width = filter.window[2];
  width.kernel = (times - 1) * width.stride + (width.kernel - 1) * width.dilation + 1;
  width.stride *= times;
  width.dilation = 1;
  width.output = std::max<Index>(width.output / times, 1);
  return filter;
}

}  // namespace

std::optional<FoldedWeights> FoldedWeights::of(const WeightsView& plain, const isa::Target& target) {
  // It bounds the copy, and keeps the folded filter within the library's limit.
  constexpr Index most_depth = Index{1} << 16;
  const Index times = target.lanes() / plain.filter.outputs();
  const WindowAxis& width = plain.filter.window[2];
  if (times < 2 || width.output < 2 * times) return std::nullopt;
  // Only windows that overlap share anything.
  const Filter filter = folded_filter(plain.filter, times);
  if (filter.window[2].kernel >= times * width.kernel || filter.depth() > most_depth) return std::nullopt;
  return FoldedWeights(plain, times);
}

FoldedWeights::FoldedWeights(const WeightsView& plain, Index times)
    : times_(times),
      filter_(folded_filter(plain.filter, times)),
      batch_(plain.batch),
      type_(plain.type),
      weights_(filter_.outputs() * filter_.depth()) {
  const Filter& source = plain.filter;
  const WindowAxis& width = source.window[2];
  WeightRows rows;
  WeightReader(plain).read({0, source.outputs()}, rows);
  for (Index output = 0; output < filter_.outputs(); ++output) {
    const Index channel = output % source.outputs();
    const std::int32_t zero_point = zero_points_.emplace_back(for_channel(plain.zero_points, channel));
    std::uint8_t* const row = &weights_[output * filter_.depth()];
    std::fill_n(row, filter_.depth(), static_cast<std::uint8_t>(zero_point));
    for (Index weight = 0; weight < source.depth(); ++weight) {
      const Index tap = weight / source.group_inputs;
      const Index column = output / source.outputs() * width.stride + tap % width.kernel * width.dilation;
      const Index input = channel / source.group_outputs * source.group_inputs + weight % source.group_inputs;
      row[(tap / width.kernel * filter_.window[2].kernel + column) * filter_.group_inputs + input] =
          static_cast<std::uint8_t>(rows[channel][weight] + zero_point);
    }
  }
}

WeightsView FoldedWeights::view() const {
  const Index row = filter_.window[2].kernel * filter_.group_inputs;
  return {.filter = filter_,
          .batch = batch_,
          .type = type_,
          .data = weights_.data(),
          .output_stride = filter_.depth(),
          .input_stride = 1,
          .tap_strides = {filter_.window[1].kernel * row, row, filter_.group_inputs},
          .zero_points = zero_points_};
}

std::vector<Component> fold(const ConvolutionProblem& problem, Index times) {
  const Index channels = problem.filter.outputs();
  const bool has_gaps = problem.dst_pitch != channels * size_of(problem.output.type) ||
                        (problem.output.residual != ResidualRole::none && problem.residual_pitch != channels);
  const WindowAxis& width = problem.filter.window[2];
  const Index folded_outputs = has_gaps ? 0 : width.output / times * times;

  Component folded{.problem = problem, .is_empty = folded_outputs == 0};
  folded.problem.filter = folded_filter(problem.filter, times);
  folded.problem.dst_spacing[3] = times;

  Component rest{.problem = problem, .first_pixel = folded_outputs, .is_empty = folded_outputs == width.output};
  rest.problem.filter.window[2].output = std::max<Index>(width.output - folded_outputs, 1);
  rest.problem.filter.window[2].pad -= folded_outputs * width.stride;
  return {folded, rest};
}

}  // namespace qkiln::kernels
