#include "kernels/folding.h"

#include <algorithm>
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

}  // namespace

std::optional<FoldedWeights> FoldedWeights::of(const WeightsView& plain, const isa::Target& target) {
  // It bounds the copy, and keeps the folded filter within the library's limit.
  constexpr Index most_weights = Index{1} << 20;
  const bool is_abreast = folds_abreast(plain.filter);
  const Index outputs = plain.filter.outputs();
  const Index times = is_abreast ? times_abreast(outputs, target) : target.lanes() / outputs;
  const WindowAxis& width = plain.filter.window[2];
  if (times < 2 || width.output < 2 * times) return std::nullopt;
  const Filter filter = folded_filter(plain.filter, times);
  // Only windows that overlap share anything.
  if (!is_abreast && filter.window[2].kernel >= times * width.kernel) return std::nullopt;
  if (filter.depth() > most_weights / filter.outputs()) return std::nullopt;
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
    // Abreast, each output has a window and a group of its own.
    const Index first_column = folds_abreast(source) ? 0 : output / source.outputs() * width.stride;
    const Index first_input = folds_abreast(source) ? 0 : channel / source.group_outputs * source.group_inputs;
    std::fill_n(row, filter_.depth(), static_cast<std::uint8_t>(zero_point));
    for (Index weight = 0; weight < source.depth(); ++weight) {
      const Index tap = weight / source.group_inputs;
      const Index column = first_column + tap % width.kernel * width.dilation;
      const Index input = first_input + weight % source.group_inputs;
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
          .group_stride = filter_.group_outputs * filter_.depth(),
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
