#include <algorithm>
#include <utility>

#include "graph/combine.h"
#include "plan/lower.h"
#include "plan/shapes.h"
#include "qkiln/convolution.h"

namespace qkiln::ort {
namespace {

using Input = op::Convolve::Input;

/// All that `Convolution` is made from, beside the weights.
struct Geometry {
  ConvolutionDesc desc{};
  Dims output_padding{};
  std::optional<ResidualDesc> residual{};
};

/// Its operands are the operation's inputs, and then the destination.
class ConvolutionStep final : public Step {
 public:
  ConvolutionStep(const op::Convolve& convolve, Geometry geometry, Engine engine, bool values_vary)
      : convolve_(convolve), geometry_(std::move(geometry)), engine_(std::move(engine)), values_vary_(values_vary) {
    if (convolve.packed) convolution_ = plan(*convolve.packed);
  }

  void run(const StepContext& context) override {
    if (!convolve_.packed) pack_if_changed(context);
    if (!quantization_) {
      quantization_.emplace(*convolution_, read_values(context));
    } else if (values_vary_) {
      quantization_->update(read_values(context));
    }
    const Buffer scratch = context.scratch->reserve(convolution_->scratch_bytes(context.executor->concurrency()));
    const ConvolutionBuffers buffers{
        .src = context.operands[Input::src].buffer, .dst = context.operands.back().buffer, .scratch = scratch};
    geometry_.residual
        ? convolution_->run_with_residual(buffers, read_residual(context), *quantization_, context.executor)
        : convolution_->run(buffers, *quantization_, context.executor);
  }

 private:
  [[nodiscard]] Convolution plan(const PackedWeights& weights) const {
    if (convolve_.spread) return Convolution::transposed(weights, geometry_.desc, geometry_.output_padding);
    if (geometry_.residual) return Convolution::with_residual(weights, geometry_.desc, *geometry_.residual);
    return {weights, geometry_.desc};
  }

  [[nodiscard]] Residual read_residual(const StepContext& context) const {
    const op::Combine& sum = convolve_.residual->sum;
    Residual residual{.buffer = context.operands[Input::addend].buffer,
                      .values = {.a = sum.a, .b = sum.b, .dst = sum.dst, .fused_constant = true}};
    if (sum.clamp) {
      residual.clip_min = static_cast<std::int32_t>(sum.clamp->low[0]);
      residual.clip_max = static_cast<std::int32_t>(sum.clamp->high[0]);
    }
    return residual;
  }

  /// Weights that arrive as inputs are mostly the same in every run, and comparing costs far less than packing.
  void pack_if_changed(const StepContext& context) {
    const Buffer buffer = context.operands[Input::weights].buffer;
    const std::span weights(static_cast<const std::byte*>(buffer.data), buffer.bytes);
    context.operands[Input::weight_zero_points].read(integers_);
    if (convolution_ && integers_ == packed_zero_points_ && std::ranges::equal(weights, packed_weights_)) return;

    quantization_.reset();
    convolution_.reset();
    packed_weights_.assign(weights.begin(), weights.end());
    packed_zero_points_ = integers_;
    const InputHint hint{
        .batch = geometry_.desc.batch, .input = geometry_.desc.input, .padding = geometry_.desc.padding};
    convolution_ = plan(convolve_.pack(weights, integers_, hint, engine_));
  }

  QuantizationValues read_values(const StepContext& context) {
    const auto only = [&](Input input, auto& numbers, auto otherwise) {
      context.operands[input].read(numbers);
      return numbers.empty() ? otherwise : numbers[0];
    };
    const float src_scale = only(Input::src_scale, multipliers_, 1.0F);
    const float dst_scale = only(Input::dst_scale, multipliers_, 1.0F);
    context.operands[Input::weight_scales].read(multipliers_);
    for (float& multiplier : multipliers_) multiplier = onnx_multiplier(src_scale, multiplier, dst_scale);
    context.operands[Input::bias].read(bias_);
    context.operands[Input::float_bias].read(float_bias_);

    QuantizationValues values{.src_zero_point = only(Input::src_zero_point, integers_, 0),
                              .dst_zero_point = only(Input::dst_zero_point, integers_, 0),
                              .bias = bias_,
                              .multipliers = multipliers_,
                              .float_bias = float_bias_};
    if (convolve_.table) values.table = convolve_.table->entries;
    if (convolve_.clamp) {
      values.clip_min = convolve_.clamp->low;
      values.clip_max = convolve_.clamp->high;
    }
    return values;
  }

  const op::Convolve& convolve_;
  Geometry geometry_;
  Engine engine_;
  bool values_vary_;
  std::optional<Convolution> convolution_;
  std::optional<Quantization> quantization_;

  std::vector<std::byte> packed_weights_;
  std::vector<std::int32_t> packed_zero_points_;
  // Kept so that reading values again allocates nothing.
  std::vector<float> multipliers_, float_bias_;
  std::vector<std::int32_t> bias_, integers_;
};

Activation activation_of(const op::Convolve& convolve) {
  if (convolve.table) return Activation::table;
  return convolve.clamp ? Activation::clip : Activation::none;
}

/// Completes the geometry of a convolution that has a window, and returns the dims of any one's result.
Dims place_window(const op::Convolve& convolve, Dims dims, Geometry& geometry) {
  const std::int64_t channels = convolve.weights_desc.out_channels;
  if (!convolve.window) {
    dims.back() = channels;
    return dims;
  }
  const SpreadSweep swept = convolve.spread ? sweep(*convolve.window, *convolve.spread, dims, channels)
                                            : SpreadSweep{sweep(*convolve.window, dims, channels)};
  geometry.desc.batch = dims[0];
  geometry.desc.input = swept.input;
  geometry.desc.padding = swept.padding;
  geometry.output_padding = swept.output_padding;
  return swept.result;
}

}  // namespace

void lower(Planner& planner, const op::Convolve& convolve, const Operation& operation) {
  const WeightsDesc& weights = convolve.weights_desc;
  const Layout layout = convolve.window ? Layout::channels_last : Layout::row_major;
  const View src = planner.in_pixels(operation.inputs[Input::src], layout);
  const Pixels pixels = *src.pixels(layout);
  expect_shape(!src.dims.empty() && pixels.channels == weights.in_channels, src.dims,
               "the weights are for " + std::to_string(weights.in_channels) + " channels");

  Geometry geometry{.desc = {.input = {pixels.count},
                             .src_type = src.type,
                             .dst_type = convolve.dst_type,
                             .rescale = convolve.dst_type == DataType::s32 ? Rescale::none : Rescale::floating,
                             .activation = activation_of(convolve),
                             .src_pixel_stride = pixels.stride}};
  const Dims dims = place_window(convolve, src.dims, geometry);

  const TensorId addend = operation.inputs[Input::addend];
  const std::optional<op::Residual>& residual = convolve.residual;
  const bool fuses =
      residual && planner.tensor(addend).view.dims == dims && !needs_unsigned(residual->sum, planner.engine());
  std::vector<std::optional<View>> views{src};
  for (std::size_t input = Input::src + 1; input < Input::addend; ++input)
    views.push_back(planner.parameter(operation.inputs[input]));
  const bool values_vary = planner.any_varies(std::span(views).subspan(1));
  views.push_back(fuses ? std::optional(planner.in_pixels(addend, layout)) : std::nullopt);
  if (fuses)
    geometry.residual = {.pixel_stride = views.back()->pixels(layout)->stride, .comes_first = residual->comes_first};

  const View dst = planner.place_result(residual && !fuses ? residual->partial : operation.outputs[0],
                                        convolve.dst_type, dims, layout);
  if (!dst.is_empty()) {
    geometry.desc.dst_pixel_stride = dst.pixels(layout)->stride;
    views.emplace_back(dst);
    planner.add_step(std::move(views),
                     std::make_unique<ConvolutionStep>(convolve, geometry, planner.engine(), values_vary));
  }
  if (!residual || fuses) return;
  const auto operands =
      residual->comes_first ? std::vector{addend, residual->partial} : std::vector{residual->partial, addend};
  lower(planner, residual->sum, {.inputs = operands, .outputs = operation.outputs});
}

}  // namespace qkiln::ort
