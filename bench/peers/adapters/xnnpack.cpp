#include <xnnpack.h>

#include <stdexcept>

#include "peers.h"

namespace qkiln::bench {
namespace {

void check(xnn_status status) {
  if (status != xnn_status_success) throw std::runtime_error("status " + std::to_string(status));
}

/// XNNPACK has scales per channel only for signed tensors. Unsigned ones are moved by 128, outside the timed call.
tools::Bytes flip_signs(tools::Bytes bytes) {
  for (std::uint8_t& byte : bytes) byte ^= 0x80;
  return bytes;
}

class XnnpackJob final : public PeerJob {
 public:
  XnnpackJob(const tools::ConvolutionProblem& layer, const Dims& output_shape)
      : src_(with_slack(layer.src.type == DataType::u8 ? flip_signs(layer.src.bytes) : layer.src.bytes)),
        dst_(tools::Tensor::filled(DataType::u8, output_shape)) {
    // A 1D layer is an image of one row.
    const auto height = [](const Dims& dims, std::uint32_t in_1d) {
      return dims.size() == 1 ? in_1d : static_cast<std::uint32_t>(dims.front());
    };
    const auto width = [](const Dims& dims) { return static_cast<std::uint32_t>(dims.back()); };
    const WeightsDesc& weights = layer.weights_desc;
    const Padding& padding = layer.desc.padding;
    const QuantizationValues values = layer.values.view();
    const auto src_zero_point =
        static_cast<std::int8_t>(values.src_zero_point - (layer.src.type == DataType::u8 ? 128 : 0));
    const auto dst_zero_point = static_cast<std::int8_t>(values.dst_zero_point - 128);

    check(xnn_initialize(nullptr));
    xnn_operator_t created = nullptr;
    check(xnn_create_convolution2d_nhwc_qs8_qc8w(
        height(padding.begin, 0), width(padding.end), height(padding.end, 0), width(padding.begin),
        height(weights.kernel, 1), width(weights.kernel), height(weights.stride, 1), width(weights.stride),
        height(weights.dilation, 1), width(weights.dilation), weights.groups, weights.in_channels / weights.groups,
        weights.out_channels / weights.groups, weights.in_channels, weights.out_channels, src_zero_point,
        /*input_scale=*/1, values.multipliers.data(), reinterpret_cast<const std::int8_t*>(layer.weights.bytes.data()),
        values.bias.data(), dst_zero_point, /*output_scale=*/1, INT8_MIN, INT8_MAX, /*flags=*/0,
        /*code_cache=*/nullptr, /*weights_cache=*/nullptr, &created));
    convolution_.reset(created);

    std::size_t workspace_bytes = 0;
    std::size_t workspace_alignment = 0;
    check(xnn_reshape_convolution2d_nhwc_qs8_qc8w(created, layer.desc.batch, height(layer.desc.input, 1),
                                                  width(layer.desc.input), &workspace_bytes, &workspace_alignment,
                                                  nullptr, nullptr, /*threadpool=*/nullptr));
    workspace_ = with_slack(tools::Bytes(workspace_bytes));
    check(xnn_setup_convolution2d_nhwc_qs8_qc8w(created, workspace_.data(), reinterpret_cast<std::int8_t*>(src_.data()),
                                                reinterpret_cast<std::int8_t*>(dst_.bytes.data())));
  }

  void run() override { check(xnn_run_operator(convolution_.get(), /*threadpool=*/nullptr)); }

  [[nodiscard]] tools::Tensor output() const override {
    return {.type = dst_.type, .shape = dst_.shape, .bytes = flip_signs(dst_.bytes)};
  }

 private:
  tools::Bytes src_;
  tools::Tensor dst_;
  tools::Bytes workspace_;
  std::unique_ptr<xnn_operator, decltype(&xnn_delete_operator)> convolution_{nullptr, xnn_delete_operator};
};

}  // namespace

std::unique_ptr<PeerJob> prepare_xnnpack(const tools::ConvolutionProblem& layer, const Dims& output_shape) {
  if (layer.desc.input.size() > 2) return nullptr;
  return std::make_unique<XnnpackJob>(layer, output_shape);
}

}  // namespace qkiln::bench
