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

/// The buffers that a convolution and a product both need.
class FbgemmJob : public PeerJob {
 public:
  [[nodiscard]] tools::Tensor output() const final {
    tools::Tensor dst = dst_;
    std::copy_n(written_.begin(), dst.bytes.size(), dst.bytes.begin());
    return dst;
  }

 protected:
  static constexpr auto per_channel = fbgemm::QuantizationGranularity::OUT_CHANNEL;

  template <class Problem>
  FbgemmJob(const Problem& problem, const Dims& output_shape)
      : values_(problem.values),
        weight_sums_(output_shape.back()),
        weight_zero_points_(output_shape.back()),
        src_(with_slack(problem.src.bytes)),
        dst_(tools::Tensor::filled(problem.desc.dst_type, output_shape)),
        written_(with_slack(dst_.bytes)),
        sums_(dst_.count() + 256) {}

  [[nodiscard]] fbgemm::ReQuantizeOutput<false, per_channel> to_bytes(int groups) {
    return {last_stage_,
            values_.multipliers.data(),
            values_.scalars.dst_zero_point,
            values_.scalars.src_zero_point,
            weight_zero_points_.data(),
            /*row_offsets=*/nullptr,
            weight_sums_.data(),
            values_.bias.data(),
            static_cast<std::uint32_t>(weight_sums_.size()),
            groups};
  }

  const tools::OutputValues& values_;
  fbgemm::DoNothing<> last_stage_;
  std::vector<std::int32_t> weight_sums_;
  std::vector<std::int32_t> weight_zero_points_;
  tools::Bytes src_;
  tools::Tensor dst_;
  tools::Bytes written_;
  std::vector<std::int32_t, tools::CacheLineAllocator<std::int32_t>> sums_;
};

template <int Rank>
class ConvolutionJob final : public FbgemmJob {
 public:
  ConvolutionJob(const tools::ConvolutionProblem& layer, const Dims& output_shape)
      : FbgemmJob(layer, output_shape),
        shape_(describe<Rank>(layer)),
        weights_(shape_, reinterpret_cast<const std::int8_t*>(layer.weights.bytes.data())) {
    const std::int64_t products = layer.weights.count() / shape_.OC;
    for (std::int64_t index = 0; index < layer.weights.count(); ++index) {
      weight_sums_[index / products] += static_cast<std::int32_t>(layer.weights.get(index));
    }
  }

  void run() override {
    auto output_stage = to_bytes(shape_.G);
    fbgemm::fbgemmConv(shape_, src_.data(), weights_, written_.data(), sums_.data(), output_stage, /*thread_id=*/0,
                       /*num_threads=*/1);
  }

 private:
  fbgemm::conv_param_t<Rank> shape_;
  fbgemm::PackWeightsForConv<Rank> weights_;
};

class ProductJob final : public FbgemmJob {
 public:
  ProductJob(const tools::MatMulProblem& product, const Dims& output_shape)
      : FbgemmJob(product, output_shape),
        product_(product),
        depth_(static_cast<int>(product.weights_desc.depth)),
        columns_(static_cast<int>(product.weights_desc.columns)),
        weights_(fbgemm::matrix_op_t::NoTranspose, depth_, columns_,
                 reinterpret_cast<const std::int8_t*>(product.weights.bytes.data()), columns_),
        packed_src_(fbgemm::PackAMatrix<std::uint8_t>::packedBufferSize()) {
    for (std::int64_t index = 0; index < product.weights.count(); ++index) {
      weight_sums_[index % columns_] += static_cast<std::int32_t>(product.weights.get(index));
    }
  }

  void run() override {
    if (product_.src_affines.empty()) return multiply(written_.data(), to_bytes(/*groups=*/1));
    const Affine source = product_.src_affines[0];
    fbgemm::DoNothing<float, float> last_stage;
    multiply(reinterpret_cast<float*>(written_.data()),
             fbgemm::ReQuantizeForFloat<false, per_channel>(
                 last_stage, source.scale, values_.multipliers.data(), source.zero_point, weight_zero_points_.data(),
                 /*row_offsets=*/nullptr, weight_sums_.data(), values_.float_bias.data(), columns_));
  }

 private:
  template <class T, class Stage>
  void multiply(T* dst, const Stage& output_stage) {
    // The library has only this packer for floats. Without a buffer for the rows' sums, it makes its own.
    using Packer = std::conditional_t<std::is_same_v<T, float>, fbgemm::PackAWithRowOffset<std::uint8_t>,
                                      fbgemm::PackAMatrix<std::uint8_t>>;
    Packer src(fbgemm::matrix_op_t::NoTranspose, static_cast<int>(product_.desc.rows), depth_, src_.data(), depth_,
               packed_src_.data());
    // As in PyTorch, sums that become floats are kept in the destination.
    std::int32_t* const sums = std::is_same_v<T, float> ? reinterpret_cast<std::int32_t*>(dst) : sums_.data();
    fbgemm::fbgemmPacked(src, weights_, dst, sums, columns_, output_stage, /*thread_id=*/0, /*num_threads=*/1);
  }

  const tools::MatMulProblem& product_;
  int depth_;
  int columns_;
  fbgemm::PackBMatrix<std::int8_t> weights_;
  tools::Bytes packed_src_;
};

}  // namespace

std::unique_ptr<PeerJob> prepare_fbgemm(const tools::MatMulProblem& product, const Dims& output_shape) {
  return fbgemm::fbgemmHasAvx2Support() ? std::make_unique<ProductJob>(product, output_shape) : nullptr;
}

std::unique_ptr<PeerJob> prepare_fbgemm(const tools::ConvolutionProblem& layer, const Dims& output_shape) {
  if (!fbgemm::fbgemmHasAvx2Support() || layer.src.type != DataType::u8) return nullptr;
  if (layer.desc.input.size() == 1) return std::make_unique<ConvolutionJob<1>>(layer, output_shape);
  if (layer.desc.input.size() == 2) return std::make_unique<ConvolutionJob<2>>(layer, output_shape);
  return std::make_unique<ConvolutionJob<3>>(layer, output_shape);
}

}  // namespace qkiln::bench
