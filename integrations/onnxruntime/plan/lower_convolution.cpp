#include <algorithm>
#include <utility>

#include "plan/lower.h"
#include "plan/shapes.h"
#include "qkiln/convolution.h"

namespace qkiln::ort {
namespace {

using Input = op::Convolve::Input;

/// Its operands are the operation's inputs, and then the destination.
class ConvolutionStep final : public Step {
 public:
  ConvolutionStep(const op::Convolve& convolve, ConvolutionDesc desc, Engine engine, bool values_vary)
      : convolve_(convolve), desc_(std::move(desc)), engine_(std::move(engine)), values_vary_(values_vary) {
    if (convolve.packed) convolution_.emplace(*convolve.packed, desc_);
  }

  void run(const StepContext& context) override {
    if (!convolve_.packed) pack_if_changed(context);
    if (!quantization_) {
      quantization_.emplace(*convolution_, read_values(context));
    } else if (values_vary_) {
      quantization_->update(read_values(context));
    }
    const Buffer scratch = context.scratch->reserve(convolution_->scratch_bytes(context.executor->concurrency()));
    convolution_->run(
        {.src = context.operands[Input::src].buffer, .dst = context.operands.back().buffer, .scratch = scratch},
        *quantization_, context.executor);
  }

 private:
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
    WeightsDesc desc = convolve_.weights_desc;
    desc.zero_points = integers_;
    convolution_.emplace(PackedWeights(desc, weights, {.batch = desc_.batch, .input = desc_.input}, engine_), desc_);
  }

  QuantizationValues read_values(const StepContext& context) {
    const auto only = [&](Input input, auto& numbers) {
      context.operands[input].read(numbers);
      return numbers.empty() ? 0 : numbers[0];
    };
    const float src_scale = only(Input::src_scale, multipliers_);
    const float dst_scale = only(Input::dst_scale, multipliers_);
    context.operands[Input::weight_scales].read(multipliers_);
    for (float& multiplier : multipliers_) multiplier = onnx_multiplier(src_scale, multiplier, dst_scale);
    context.operands[Input::bias].read(bias_);

    QuantizationValues values{.src_zero_point = only(Input::src_zero_point, integers_),
                              .dst_zero_point = only(Input::dst_zero_point, integers_),
                              .bias = bias_,
                              .multipliers = multipliers_};
    if (desc_.activation == Activation::table) values.table = convolve_.table;
    if (desc_.activation == Activation::clip) {
      values.clip_min = convolve_.clamp->low;
      values.clip_max = convolve_.clamp->high;
    }
    return values;
  }

  const op::Convolve& convolve_;
  ConvolutionDesc desc_;
  Engine engine_;
  bool values_vary_;
  std::optional<Convolution> convolution_;
  std::optional<Quantization> quantization_;

  std::vector<std::byte> packed_weights_;
  std::vector<std::int32_t> packed_zero_points_;
  // Kept so that reading values again allocates nothing.
  std::vector<float> multipliers_;
  std::vector<std::int32_t> bias_, integers_;
};

Activation activation_of(const op::Convolve& convolve) {
  if (!convolve.table.empty()) return Activation::table;
  return convolve.clamp ? Activation::clip : Activation::none;
}

}  // namespace

void lower(Planner& planner, const op::Convolve& convolve, const Operation& operation) {
  const WeightsDesc& weights = convolve.weights_desc;
  const Layout layout = convolve.window ? Layout::channels_last : Layout::row_major;
  const View src = planner.in_pixels(operation.inputs[Input::src], layout);
  const Pixels pixels = *src.pixels(layout);
  expect_shape(!src.dims.empty() && pixels.channels == weights.in_channels, src.dims,
               "the weights are for " + std::to_string(weights.in_channels) + " channels");

  ConvolutionDesc desc{.input = {pixels.count},
                       .src_type = src.type,
                       .dst_type = convolve.dst_type,
                       .rescale = convolve.dst_type == DataType::s32 ? Rescale::none : Rescale::floating,
                       .activation = activation_of(convolve),
                       .src_pixel_stride = pixels.stride};
  Dims dst_dims = src.dims;
  dst_dims.back() = weights.out_channels;
  if (convolve.window) {
    const Sweep swept = sweep(*convolve.window, src.dims, weights.out_channels);
    desc.batch = src.dims[0];
    desc.input = swept.input;
    desc.padding = swept.padding;
    dst_dims = swept.result;
  }
  const View dst = planner.place_result(operation.outputs[0], convolve.dst_type, dst_dims, layout);
  if (dst.is_empty()) return;
  desc.dst_pixel_stride = dst.pixels(layout)->stride;

  std::vector<std::optional<View>> views{src};
  for (const TensorId id : std::span(operation.inputs).subspan(1)) views.push_back(planner.parameter(id));
  const bool values_vary = planner.any_varies(std::span(views).subspan(1));
  views.emplace_back(dst);
  planner.add_step(std::move(views), std::make_unique<ConvolutionStep>(convolve, desc, planner.engine(), values_vary));
}

}  // namespace qkiln::ort
