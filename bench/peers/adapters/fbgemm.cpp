#include <fbgemm/Fbgemm.h>

#include "peers.h"

namespace qkiln::bench {
namespace {

template <int Rank>
fbgemm::conv_param_t<Rank> describe(const tools::ConvolutionProblem& layer) {
  const auto narrow = [](const Dims& dims) {
    std::array<int, Rank> values{};
    std::ranges::copy(dims, values.begin());
    return values;
  };
  std::array<int, std::size_t{2} * Rank> padding{};
  std::ranges::copy(layer.desc.padding.begin, padding.begin());
  std::ranges::copy(layer.desc.padding.end, padding.begin() + Rank);
  const WeightsDesc& weights = layer.weights_desc;
  return {static_cast<int>(layer.desc.batch),
          static_cast<int>(weights.in_channels),
          static_cast<int>(weights.out_channels),
          narrow(layer.desc.input),
          static_cast<int>(weights.groups),
          narrow(weights.kernel),
          narrow(weights.stride),
          padding,
          narrow(weights.dilation)};
}

template <int Rank>
class FbgemmJob final : public PeerJob {
 public:
  FbgemmJob(const tools::ConvolutionProblem& layer, const Dims& output_shape)
      : values_(layer.values),
        shape_(describe<Rank>(layer)),
        weights_(shape_, reinterpret_cast<const std::int8_t*>(layer.weights.bytes.data())),
        weight_sums_(shape_.OC),
        weight_zero_points_(shape_.OC),
        src_(with_slack(layer.src.bytes)),
        dst_(tools::Tensor::filled(DataType::u8, output_shape)),
        written_(with_slack(dst_.bytes)),
        sums_(written_.size()) {
    const std::int64_t products = layer.weights.count() / shape_.OC;
    for (std::int64_t index = 0; index < layer.weights.count(); ++index) {
      weight_sums_[index / products] += static_cast<std::int32_t>(layer.weights.get(index));
    }
  }

  void run() override {
    fbgemm::DoNothing<> last_stage;
    fbgemm::ReQuantizeOutput<false, fbgemm::QuantizationGranularity::OUT_CHANNEL> output_stage(
        last_stage, values_.multipliers.data(), values_.scalars.dst_zero_point, values_.scalars.src_zero_point,
        weight_zero_points_.data(), /*row_offsets=*/nullptr, weight_sums_.data(), values_.bias.data(), shape_.OC,
        shape_.G);
    fbgemm::fbgemmConv(shape_, src_.data(), weights_, written_.data(), sums_.data(), output_stage, /*thread_id=*/0,
                       /*num_threads=*/1);
  }

  [[nodiscard]] tools::Tensor output() const override {
    tools::Tensor dst = dst_;
    std::copy_n(written_.begin(), dst.bytes.size(), dst.bytes.begin());
    return dst;
  }

 private:
  const tools::OutputValues& values_;
  fbgemm::conv_param_t<Rank> shape_;
  fbgemm::PackWeightsForConv<Rank> weights_;
  std::vector<std::int32_t> weight_sums_;
  std::vector<std::int32_t> weight_zero_points_;
  tools::Bytes src_;
  tools::Tensor dst_;
  tools::Bytes written_;
  std::vector<std::int32_t, tools::CacheLineAllocator<std::int32_t>> sums_;
};

}  // namespace

std::unique_ptr<PeerJob> prepare_fbgemm(const tools::ConvolutionProblem& layer, const Dims& output_shape) {
  if (!fbgemm::fbgemmHasAvx2Support() || layer.src.type != DataType::u8) return nullptr;
  if (layer.desc.input.size() == 1) return std::make_unique<FbgemmJob<1>>(layer, output_shape);
  if (layer.desc.input.size() == 2) return std::make_unique<FbgemmJob<2>>(layer, output_shape);
  return std::make_unique<FbgemmJob<3>>(layer, output_shape);
}

}  // namespace qkiln::bench
