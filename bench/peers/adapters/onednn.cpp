#include <omp.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include <oneapi/dnnl/dnnl.hpp>

#include "peers.h"

namespace qkiln::bench {
namespace {

using dnnl::memory;
using Type = memory::data_type;
using Tag = memory::format_tag;

Type to_onednn(DataType type) {
  constexpr std::array types{Type::f32, Type::f16, Type::bf16, Type::s32, Type::undef, Type::s8, Type::u8};
  return types.at(static_cast<std::size_t>(type));
}

/// Both libraries spell layouts alike, and ours ends a description with the spelling in letters.
memory::desc to_onednn(const MemoryDesc& desc) {
  if (desc.blocks().empty()) return {desc.dims(), to_onednn(desc.type()), desc.strides()};
  const std::string text = to_string(desc);
  const std::string letters = text.substr(text.rfind(' ') + 1);
  for (int tag = dnnl_a; tag < dnnl_format_tag_last; ++tag) {
    if (letters == dnnl_fmt_tag2str(static_cast<dnnl_format_tag_t>(tag))) {
      return {desc.dims(), to_onednn(desc.type()), static_cast<Tag>(tag)};
    }
  }
  throw std::runtime_error("there is no layout " + letters);
}

/// Describes row-major [outer, spatial..., channels], whose logical order for oneDNN is [outer, channels, spatial...].
memory::desc channels_last(Dims shape, DataType type) {
  const Tag tag = std::array{Tag::nwc, Tag::nhwc, Tag::ndhwc}.at(shape.size() - 3);
  std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  return {shape, to_onednn(type), tag};
}

int mask_of(const std::vector<int>& axes) { return static_cast<int>(Axes::of(axes).mask()); }

/// oneDNN adds the bias after the scale.
std::vector<float> scaled_bias(const tools::OutputValues& values) {
  std::vector<float> bias = values.multipliers;
  for (std::size_t channel = 0; channel < bias.size(); ++channel)
    bias[channel] *= static_cast<float>(values.bias[channel]);
  return bias;
}

class Primitive final : public OneDnnJob {
 public:
  Primitive(const tools::ConvolutionProblem& layer, const Dims& output_shape)
      : dst_(tools::Tensor::filled(layer.desc.dst_type, output_shape)) {
    const WeightsDesc& shape = layer.weights_desc;
    const memory::desc src = channels_last(layer.src.shape, layer.src.type);
    const memory::desc dst = channels_last(output_shape, dst_.type);
    memory::desc weights = channels_last(layer.weights.shape, layer.weights.type);
    if (shape.groups > 1) {
      Dims dims = weights.get_dims();
      dims.front() /= shape.groups;
      dims.insert(dims.begin(), shape.groups);
      weights = weights.reshape(dims);
    }

    const memory::desc bias_desc = bind(DNNL_ARG_BIAS, scaled_bias(layer.values));
    set_scales(DNNL_ARG_WEIGHTS, shape.groups > 1 ? 0b11 : 0b1, layer.values.multipliers);
    set_zero_point(DNNL_ARG_SRC, layer.values.scalars.src_zero_point);
    set_zero_point(DNNL_ARG_DST, layer.values.scalars.dst_zero_point);

    Dims gaps = shape.dilation;  // oneDNN counts the pixels between taps.
    for (std::int64_t& gap : gaps) --gap;
    const memory::desc any_weights(weights.get_dims(), weights.get_data_type(), Tag::any);
    const auto describe = [=, this, &layer] {
      return dnnl::convolution_forward::primitive_desc(
          engine_, dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct, src, any_weights, bias_desc,
          dst, layer.weights_desc.stride, gaps, layer.desc.padding.begin, layer.desc.padding.end, attributes_);
    };
    pack(wrap(weights, layer.weights), describe().weights_desc());
    finish([=] { return dnnl::convolution_forward(describe()); }, wrap(src, layer.src), dst);
  }

  Primitive(const tools::MatMulProblem& product, const Dims& output_shape)
      : dst_(tools::Tensor::filled(product.desc.dst_type, output_shape)) {
    const memory::desc src(product.src.shape, Type::u8, Tag::ab);
    const memory::desc dst(output_shape, to_onednn(dst_.type), Tag::ab);
    const tools::OutputValues& values = product.values;
    const bool is_dynamic = product.desc.rescale == Rescale::dynamic;
    const memory::desc bias =
        bind(DNNL_ARG_BIAS, is_dynamic ? values.float_bias : scaled_bias(values)).reshape({1, output_shape.back()});
    set_scales(DNNL_ARG_WEIGHTS, 0b10, values.multipliers);
    if (is_dynamic) set_scales(DNNL_ARG_SRC, 0, {product.src_affines[0].scale});
    set_zero_point(DNNL_ARG_SRC, is_dynamic ? product.src_affines[0].zero_point : values.scalars.src_zero_point);
    set_zero_point(DNNL_ARG_DST, values.scalars.dst_zero_point);

    const memory::desc any_weights(product.weights.shape, Type::s8, Tag::any);
    const auto describe = [=, this] {
      return dnnl::matmul::primitive_desc(engine_, src, any_weights, bias, dst, attributes_);
    };
    pack(wrap({product.weights.shape, Type::s8, Tag::ab}, product.weights), describe().weights_desc());
    finish([=] { return dnnl::matmul(describe()); }, wrap(src, product.src), dst);
  }

  Primitive(const tools::ReorderProblem& reorder, const Dims& output_shape)
      : dst_(tools::Tensor::filled(reorder.dst_layout.type, output_shape)) {
    const memory::desc src = to_onednn(reorder.src_layout.describe(reorder.dims));
    const memory::desc dst = to_onednn(reorder.dst_layout.describe(reorder.dims));
    if (reorder.src_scales) set_scales(DNNL_ARG_SRC, mask_of(reorder.src_scales->axes), reorder.src_scales->values);
    if (reorder.dst_scales) set_scales(DNNL_ARG_DST, mask_of(reorder.dst_scales->axes), reorder.dst_scales->values);
    if (reorder.dst_zero_points) set_zero_point(DNNL_ARG_DST, reorder.dst_zero_points->values.front());
    finish([=, this] { return dnnl::reorder(dnnl::reorder::primitive_desc(engine_, src, engine_, dst, attributes_)); },
           wrap(src, reorder.src), dst);
  }

  void run() override {
    omp_set_num_threads(threads_);  // oneDNN reads it when it plans and when it runs, and jobs take turns.
    primitive_.execute(stream_, arguments_);
    stream_.wait();
  }

  [[nodiscard]] tools::Tensor output() const override { return dst_; }

  [[nodiscard]] tools::Microseconds time_planning() const override {
    const auto start = std::chrono::steady_clock::now();
    const dnnl::primitive again = create_();
    return std::chrono::steady_clock::now() - start;
  }

 private:
  /// oneDNN takes every buffer as writable, also those that it only reads.
  [[nodiscard]] memory wrap(const memory::desc& desc, const tools::Tensor& tensor) const {
    return {desc, engine_, const_cast<std::uint8_t*>(tensor.bytes.data())};
  }

  void pack(memory plain, const memory::desc& layout) {
    memory packed(layout, engine_);
    dnnl::reorder(plain, packed).execute(stream_, plain, packed);
    arguments_[DNNL_ARG_WEIGHTS] = packed;
  }

  template <class T>
  memory::desc bind(int argument, const std::vector<T>& values) {
    const memory::desc desc({std::ssize(values)}, std::is_same_v<T, float> ? Type::f32 : Type::s32, Tag::a);
    arguments_[argument] = memory(desc, engine_);
    std::ranges::copy(values, static_cast<T*>(arguments_[argument].get_data_handle()));
    return desc;
  }

  void set_scales(int argument, int mask, const std::vector<float>& scales) {
    attributes_.set_scales_mask(argument, mask);
    bind(DNNL_ARG_ATTR_SCALES | argument, scales);
  }

  void set_zero_point(int argument, std::int32_t zero_point) {
    if (zero_point == 0) return;  // Announcing one would cost time.
    attributes_.set_zero_points_mask(argument, 0);
    bind(DNNL_ARG_ATTR_ZERO_POINTS | argument, std::vector{zero_point});
  }

  void finish(std::function<dnnl::primitive()> create, const memory& src, const memory::desc& dst) {
    create_ = std::move(create);
    primitive_ = create_();
    arguments_[DNNL_ARG_SRC] = src;
    arguments_[DNNL_ARG_DST] = wrap(dst, dst_);
  }

  tools::Tensor dst_;
  int threads_ = omp_get_max_threads();
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  dnnl::primitive_attr attributes_;
  std::unordered_map<int, memory> arguments_;
  std::function<dnnl::primitive()> create_;
  dnnl::primitive primitive_;
};

}  // namespace

void limit_onednn(Isa isa) {
  using enum dnnl::cpu_isa;
  // oneDNN has int8 kernels that ask for the bf16 level, the highest without AMX.
  const auto level =
      std::array{sse41, sse41, avx2, avx2_vnni, avx512_core_bf16, avx512_core}.at(static_cast<std::size_t>(isa));
  if (dnnl::set_max_cpu_isa(level) != dnnl::status::success) throw std::runtime_error("oneDNN cannot be limited");
  dnnl::set_primitive_cache_capacity(0);
}

std::unique_ptr<OneDnnJob> prepare_onednn(const tools::Problem& workload, const Dims& output_shape, int threads) {
  omp_set_num_threads(threads);
  if (const auto* layer = std::get_if<tools::ConvolutionProblem>(&workload)) {
    return std::make_unique<Primitive>(*layer, output_shape);
  }
  if (const auto* product = std::get_if<tools::MatMulProblem>(&workload)) {
    return std::make_unique<Primitive>(*product, output_shape);
  }
  return std::make_unique<Primitive>(std::get<tools::ReorderProblem>(workload), output_shape);
}

}  // namespace qkiln::bench
