#include <algorithm>
#include <utility>

#include "graph/combine.h"
#include "plan/layer_values.h"
#include "plan/lower.h"
#include "plan/shapes.h"
#include "qkiln/convolution.h"

namespace qkiln::ort {
namespace {

/// All that `Convolution` is made from, beside the weights.
struct Geometry {
  ConvolutionDesc desc{};
  Dims output_padding{};
  std::optional<ResidualDesc> residual{};
};

/// What the plans of one convolution share.
class ConvolutionMemo {
 public:
  ConvolutionMemo(const op::Convolve& convolve, Engine engine)
      : values(convolve), packed(convolve.packed), convolve_(convolve), engine_(std::move(engine)) {}

  /// Weights that arrive as inputs are mostly the same in every run, and comparing costs less than packing.
  void pack_if_changed(const StepContext& context, const ConvolutionDesc& desc) {
    const Buffer buffer = context.operands[Input::weights].buffer;
    const std::span weights(static_cast<const std::byte*>(buffer.data), buffer.bytes);
    context.operands[Input::weight_zero_points].read(zero_points_);
    if (packed && zero_points_ == packed->desc().zero_points && std::ranges::equal(weights, weights_)) return;

    values.forget();
    weights_.assign(weights.begin(), weights.end());
    packed = convolve_.pack(weights, zero_points_, {.batch = desc.batch, .input = desc.input, .padding = desc.padding},
                            engine_, context.executor);
    ++generation;
  }

  LayerValues values;
  std::optional<PackedWeights> packed;
  std::uint64_t generation = 0;  ///< Counts the changes of `packed`.

 private:
  const op::Convolve& convolve_;
  Engine engine_;
  std::vector<std::byte> weights_;
  std::vector<std::int32_t> zero_points_;
};

/// Its operands are the operation's inputs, and then the destination.
class ConvolutionStep final : public Step {
 public:
  ConvolutionStep(const op::Convolve& convolve, Geometry geometry, ConvolutionMemo& memo, bool values_vary)
      : convolve_(convolve), geometry_(std::move(geometry)), memo_(memo), values_vary_(values_vary) {}

  void run(const StepContext& context) override {
    if (!convolve_.packed) memo_.pack_if_changed(context, geometry_.desc);
    if (!convolution_ || generation_ != memo_.generation) {
      convolution_ = plan(*memo_.packed);
      generation_ = memo_.generation;
    }
    const Quantization& quantization = memo_.values.quantization(*convolution_, context, values_vary_);
    const Buffer scratch = context.scratch->reserve(convolution_->scratch_bytes(context.executor->concurrency()));
    const ConvolutionBuffers buffers{
        .src = context.operands[Input::src].buffer, .dst = context.operands.back().buffer, .scratch = scratch};
    if (geometry_.residual) {
      convolution_->run_with_residual(buffers, read_residual(context), quantization, context.executor);
    } else if (convolve_.rescale == Rescale::dynamic) {
      convolution_->run_dynamic(buffers, memo_.values.source(context), quantization, context.executor);
    } else {
      convolution_->run(buffers, quantization, context.executor);
    }
  }

  std::string kernel_name() const override { return convolution_->kernel_name(); }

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

  const op::Convolve& convolve_;
  Geometry geometry_;
  ConvolutionMemo& memo_;
  bool values_vary_;
  std::optional<Convolution> convolution_;
  std::uint64_t generation_ = 0;
};

/// Completes the geometry of a convolution that has a window, and returns the dims of any one's result.
Dims place_window(const op::Convolve& convolve, Dims dims, Geometry& geometry) {
  const std::int64_t channels = convolve.weights_desc.out_channels;
  if (!convolve.window) {
    dims.back() = channels;
    return dims;
  }
  const SpreadSweep swept = convolve.spread ? sweep(*convolve.window, *convolve.spread, dims, channels)
                                            : SpreadSweep{sweep(*convolve.window, dims, channels, Shortfall::refused)};
  geometry.desc.batch = dims[0];
  geometry.desc.input = swept.input;
  geometry.desc.padding = swept.padding;
  geometry.output_padding = swept.output_padding;
  return swept.result;
}

}  // namespace

void lower(Planner& planner, const op::Convolve& convolve, const Operation& operation) {
  if (convolve.is_batched) {
    lower_batched(planner, convolve, operation);
    return;
  }
  const WeightsDesc& weights = convolve.weights_desc;
  const Layout layout = convolve.window ? Layout::channels_last : Layout::row_major;
  const View src = planner.in_pixels(operation.inputs[Input::src], layout);
  const Pixels pixels = *src.pixels(layout);
  expect_shape(!src.dims.empty() && pixels.channels == weights.in_channels, src.dims,
               "the weights are for " + std::to_string(weights.in_channels) + " channels");

  Geometry geometry{.desc = {.input = {pixels.count},
                             .src_type = src.type,
                             .dst_type = convolve.dst_type,
                             .rescale = convolve.rescale,
                             .activation = activation_of(convolve),
                             .src_pixel_stride = pixels.stride}};
  const Dims dims = place_window(convolve, src.dims, geometry);

  const TensorId addend = operation.inputs[Input::addend];
  const std::optional<op::Residual>& residual = convolve.residual;
  const bool fuses = residual && planner.tensor(addend).view.dims == dims &&
                     !planner.memo<CombineFacts>(residual->sum).needs_unsigned();
  auto [views, values_vary] =
      LayerOperands(planner, convolve, operation, src, planner.parameter(operation.inputs[Input::weights]));
  if (const std::optional<View>& given = views[Input::weights]) {
    expect_shape(given->dims == convolve.weights_shape, given->dims,
                 "the model declares another shape for these weights");
  }
  views.push_back(fuses ? std::optional(planner.in_pixels(addend, layout)) : std::nullopt);
  if (fuses)
    geometry.residual = {.pixel_stride = views.back()->pixels(layout)->stride, .comes_first = residual->comes_first};

  const View dst = planner.place_result(residual && !fuses ? residual->partial : operation.outputs[0],
                                        convolve.dst_type, dims, layout);
  if (!dst.is_empty()) {
    geometry.desc.dst_pixel_stride = dst.pixels(layout)->stride;
    views.emplace_back(dst);
    planner.add_step(views, std::make_unique<ConvolutionStep>(convolve, std::move(geometry),
                                                              planner.memo<ConvolutionMemo>(convolve), values_vary));
  }
  if (!residual || fuses) return;
  const auto operands =
      residual->comes_first ? std::vector{addend, residual->partial} : std::vector{residual->partial, addend};
  lower(planner, residual->sum, {.inputs = operands, .outputs = operation.outputs});
}

}  // namespace qkiln::ort
