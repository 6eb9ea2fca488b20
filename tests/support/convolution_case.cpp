#include "support/convolution_case.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>

#include "support/backends.h"
#include "support/checks.h"
#include "support/crash_note.h"
#include "support/elements.h"

namespace qkiln::testing {
namespace {

/// From -128 to 127.
int draw(Fill fill, std::size_t position, Random& random) {
  const auto bell = [&](double deviation) { return std::clamp(static_cast<int>(random.bell(deviation)), -128, 127); };
  switch (fill) {
    case Fill::wide_bell:
      return bell(40);
    case Fill::narrow_bell:
      return bell(10);
    case Fill::sparse:
      return random.one_in(10) ? random.int32(-128, 127) : 0;
    case Fill::outliers:
      return random.one_in(16) ? random.one_of({-128, 127}) : bell(10);
    case Fill::borderline:
      return random.one_in(8) ? random.one_of({64, 65, -64, -65, 127, -128}) : random.one_of({0, 1, 2, -1, 64, -64});
    case Fill::ends:
      return random.one_of({-128, 127});
    case Fill::alternating:
      return position % 2 == 0 ? 127 : -128;
    case Fill::middle:
      return 0;
    case Fill::highest:
      return 127;
    default:
      return -128;
  }
}

Bytes draw_bytes(std::int64_t count, DataType type, Fill fill, Random& random) {
  Bytes bytes(count);
  if (fill == Fill::uniform) {
    random.fill(bytes);
    return bytes;
  }
  const int middle = lowest(type) + 128;
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::uint8_t>(middle + draw(fill, i, random));
  return bytes;
}

WeightsDesc describe_weights(const ConvolutionShape& shape, const ConvolutionData& data, Random& random) {
  WeightsDesc desc{.type = data.weights_type,
                   .out_channels = shape.out_channels,
                   .in_channels = shape.in_channels,
                   .groups = shape.groups,
                   .kernel = shape.kernel,
                   .stride = shape.stride,
                   .dilation = shape.dilation};
  if (data.weight_zero_points == ZeroPoints::none) return desc;
  // Real models' zero points lie near the middle, where subtracting them may leave weights that still fit a byte.
  const bool near_middle = random.one_in(2);
  desc.zero_points.resize(data.weight_zero_points == ZeroPoints::per_tensor ? 1 : shape.out_channels);
  for (std::int32_t& zero_point : desc.zero_points) {
    zero_point = near_middle ? lowest(desc.type) + random.int32(122, 134) : random_zero_point(desc.type, random);
  }
  return desc;
}

ConvolutionDesc describe(const ConvolutionShape& shape, const ConvolutionData& data) {
  return {.batch = shape.batch,
          .input = shape.input,
          .padding = shape.padding,
          .src_type = data.src_type,
          .dst_type = data.stage.dst_type,
          .rescale = data.stage.rescale,
          .activation = data.stage.activation,
          .src_pixel_stride = data.src_gap == 0 ? 0 : shape.in_channels + data.src_gap,
          .dst_pixel_stride = data.dst_gap == 0 ? 0 : shape.out_channels + data.dst_gap};
}

std::int64_t source_bytes(const ConvolutionShape& shape, std::int64_t gap) {
  return std::max<std::int64_t>((shape.batch * product(shape.input) * (shape.in_channels + gap)) - gap, 0);
}

/// Values that suit the root mean square of each channel's sums over a uniform source.
StageValues draw_values(const ConvolutionData& data, const WeightsDesc& desc, const Bytes& weights, Random& random) {
  constexpr double source_deviation = 74;
  const std::int32_t src_zero_point = data.src_zero_point_rise ? lowest(data.src_type) + *data.src_zero_point_rise
                                                               : random_zero_point(data.src_type, random);
  const double source_mean = lowest(data.src_type) + 127.5 - src_zero_point;
  const std::size_t depth = weights.size() / desc.out_channels;
  std::vector<double> typical_sums(desc.out_channels);
  for (std::size_t channel = 0; channel < typical_sums.size(); ++channel) {
    const int zero_point = desc.zero_points.empty() ? 0 : desc.zero_points[channel % desc.zero_points.size()];
    double sum = 0;
    double squares = 0;
    for (const std::uint8_t byte : std::span(weights).subspan(channel * depth, depth)) {
      const int weight = (desc.type == DataType::u8 ? byte : static_cast<std::int8_t>(byte)) - zero_point;
      sum += weight;
      squares += weight * weight;
    }
    typical_sums[channel] = std::hypot(sum * source_mean, std::sqrt(squares) * source_deviation);
  }
  return {data.stage, src_zero_point, typical_sums, random};
}

}  // namespace

ConvolutionShape grouped(std::int64_t groups, std::int64_t inputs_each, std::int64_t outputs_each, const Dims& input,
                         const Dims& kernel, const Dims& stride, const Dims& dilation) {
  return {.in_channels = groups * inputs_each,
          .out_channels = groups * outputs_each,
          .groups = groups,
          .input = input,
          .kernel = kernel,
          .stride = stride,
          .dilation = dilation,
          .padding = same_padding(input, kernel, stride, dilation)};
}

ConvolutionShape dense(std::int64_t in_channels, std::int64_t out_channels, const Dims& input, const Dims& kernel,
                       const Dims& stride, const Dims& dilation) {
  return grouped(1, in_channels, out_channels, input, kernel, stride, dilation);
}

ConvolutionShape depthwise(std::int64_t channels, const Dims& input, const Dims& kernel, const Dims& stride,
                           const Dims& dilation) {
  return grouped(channels, 1, 1, input, kernel, stride, dilation);
}

const std::vector<ConvolutionShape>& shape_of_each_family() {
  static const std::vector<ConvolutionShape> shapes{
      depthwise(67, {4, 7}, {3, 3}),         grouped(11, 1, 2, {5, 6}, {3, 3}, {2, 2}),
      grouped(9, 4, 4, {3, 7}, {3, 3}),      grouped(2, 16, 16, {3, 5}, {3, 3}, {2, 2}),
      dense(13, 37, {3, 5}, {1, 1}),         dense(7, 19, {4, 7}, {2, 3}, {1, 1}, {1, 2}),
      dense(3, 24, {6, 9}, {3, 3}, {2, 2}),  dense(32, 19, {6, 7}, {3, 3}),
      grouped(8, 8, 8, {3, 5}, {3, 3}),      dense(5, 2, {4, 19}, {3, 3}),
      dense(70, 61, {5, 7}, {3, 3}, {2, 2}), dense(150, 2, {5, 7}, {1, 1}),
      dense(3, 2, {9, 23}, {1, 1}),          depthwise(8, {16, 43}, {3, 3})};
  return shapes;
}

const std::vector<ConvolutionData>& usual_data() {
  static const std::vector<ConvolutionData> data{
      {},
      {.src_type = DataType::s8, .weights = Fill::wide_bell, .stage = raw_sums},
      {.weights_type = DataType::u8,
       .weight_zero_points = ZeroPoints::per_channel,
       .stage = {DataType::s16, Rescale::double_rounding},
       .src_gap = 3,
       .dst_gap = 5},
      {.weights = Fill::narrow_bell, .stage = {DataType::s8, Rescale::floating, Activation::clip}, .dst_gap = 1}};
  return data;
}

std::string to_string(const ConvolutionShape& shape, const ConvolutionData& data) {
  constexpr std::array fills{"uniform", "wide_bell",   "narrow_bell", "sparse",  "outliers", "borderline",
                             "ends",    "alternating", "middle",      "highest", "lowest"};
  constexpr std::array zero_points{"none", "per_tensor", "per_channel"};
  std::ostringstream text;
  text << "channels=" << shape.in_channels << "->" << shape.out_channels << " groups=" << shape.groups
       << " batch=" << shape.batch << " input=" << dims_text(shape.input) << " kernel=" << dims_text(shape.kernel)
       << " stride=" << dims_text(shape.stride) << " dilation=" << dims_text(shape.dilation)
       << " padding=" << dims_text(shape.padding.begin) << ',' << dims_text(shape.padding.end)
       << " src=" << to_string(data.src_type) << ',' << fills.at(static_cast<int>(data.source))
       << " weights=" << to_string(data.weights_type) << ',' << fills.at(static_cast<int>(data.weights))
       << " weight_zero_points=" << zero_points.at(static_cast<int>(data.weight_zero_points)) << ' '
       << to_string(data.stage) << " gaps=" << data.src_gap << ',' << data.dst_gap << (data.with_hint ? " hint" : "")
       << " seed=" << data.seed;
  if (data.src_zero_point_rise) text << " src_zero_point_rise=" << *data.src_zero_point_rise;
  return text.str();
}

Bytes PlannedConvolution::run(ConstBuffer source, Placement placement, Executor* executor) const {
  const GuardedBuffer src(source, placement);
  const GuardedBuffer dst(convolution.dst_bytes(), placement);
  const GuardedBuffer scratch(convolution.scratch_bytes(executor == nullptr ? 1 : executor->concurrency()), placement);
  convolution.run({.src = src, .dst = dst, .scratch = scratch}, quantization, executor);
  EXPECT_TRUE(scratch.slack_is_intact()) << convolution.kernel_name() << " wrote outside its scratch";
  EXPECT_TRUE(same_elements(src, source, DataType::u8)) << convolution.kernel_name() << " wrote to its source";
  return dst.contents();
}

ConvolutionCase::ConvolutionCase(const ConvolutionShape& shape, const ConvolutionData& data)
    : ConvolutionCase(shape, data, Random(data.seed)) {}

ConvolutionCase::ConvolutionCase(const ConvolutionShape& shape, const ConvolutionData& data, Random random)
    : description(to_string(shape, data)),
      weights_desc(describe_weights(shape, data, random)),
      hint(data.with_hint ? InputHint{.batch = shape.batch, .input = shape.input, .padding = shape.padding}
                          : InputHint{}),
      desc(describe(shape, data)),
      weights(draw_bytes(shape.out_channels * shape.in_channels / shape.groups * product(shape.kernel),
                         data.weights_type, data.weights, random)),
      source(draw_bytes(source_bytes(shape, data.src_gap), data.src_type, data.source, random)),
      values(draw_values(data, weights_desc, weights, random)) {}

PlannedConvolution ConvolutionCase::plan(const Engine& engine, Placement weights_placement) const {
  const Convolution convolution(PackedWeights(weights_desc, GuardedBuffer(weights, weights_placement), hint, engine),
                                desc);
  return {convolution, Quantization(convolution, values.view())};
}

Bytes ConvolutionCase::expected() const {
  const CrashNote note("portable: " + description);
  Bytes output = plan(engine_for(Isa::portable)).run(source);
  unify_nans(output, desc.dst_type);
  return output;
}

::testing::AssertionResult ConvolutionCase::matches_portable(std::span<const Placement> placements,
                                                             Executor* executor) const {
  return check_each_isa(tested_isas(), description, [&, wanted = Bytes()](const Engine& engine) mutable {
    if (wanted.empty()) wanted = expected();
    return writes(wanted, engine, placements, executor);
  });
}

::testing::AssertionResult ConvolutionCase::writes(const Bytes& wanted, const Engine& engine,
                                                   std::span<const Placement> placements, Executor* executor) const {
  const PlannedConvolution planned = plan(engine, placements.back());
  return check_kernel(engine, planned.convolution.kernel_name(), placements, [&](Placement placement) {
    Bytes output = planned.run(source, placement, executor);
    unify_nans(output, desc.dst_type);
    return same_elements(output, wanted, desc.dst_type);
  });
}

}  // namespace qkiln::testing
