#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "qkiln/add.h"
#include "qkiln/engine.h"
#include "qkiln/executor.h"
#include "qkiln/output_stage.h"
#include "qkiln/padding.h"
#include "qkiln/types.h"

namespace qkiln {

/// The order of weights in memory, outermost first. "hw" stands for all spatial axes, be they one, two or three.
enum class WeightsOrder {
  oihw,
  ohwi,
  hwio,
  /// [in_channels, out_channels / groups, kernel...], as ONNX and PyTorch keep those of a transposed convolution.
  iohw,
};

struct WeightsDesc {
  DataType type = DataType::s8;  ///< s8 or u8.
  std::int64_t out_channels = 0;
  std::int64_t in_channels = 0;  ///< Of all groups together. The weights' I axis has `in_channels / groups`.
  std::int64_t groups = 1;
  Dims kernel{};    ///< 1 to 3 spatial axes.
  Dims stride{};    ///< Empty means 1.
  Dims dilation{};  ///< Empty means 1, which is none.
  WeightsOrder order = WeightsOrder::oihw;
  /// For any other order: the distance between neighbours along O, I and each spatial axis. Replaces `order`.
  Dims memory_strides{};
  std::vector<std::int32_t> zero_points{};  ///< None, one, or one per output channel.
};

/// The input that weights will mostly meet. Packing chooses the fastest kernel for it; any other gives the same bits.
struct InputHint {
  std::int64_t batch = 1;
  Dims input{};       ///< The spatial sizes. Empty means an image of some hundreds of pixels.
  Padding padding{};  ///< Empty means as much as keeps that size.
};

/// Weights in the form that one engine's kernels read. They serve any batch, input size, padding and output stage.
/// Immutable; copies share the data.
class QKILN_API PackedWeights {
 public:
  /// `weights` is not needed afterwards.
  PackedWeights(const WeightsDesc& desc, ConstBuffer weights, const Engine& engine = Engine::default_engine());
  PackedWeights(const WeightsDesc& desc, ConstBuffer weights, const InputHint& hint,
                const Engine& engine = Engine::default_engine());
  /// Packs on the executor's threads.
  PackedWeights(const WeightsDesc& desc, ConstBuffer weights, const InputHint& hint, const Engine& engine,
                Executor* executor);

  /// For `Convolution::transposed`. The stride then spreads the inputs out.
  [[nodiscard]] static PackedWeights transposed(const WeightsDesc& desc, ConstBuffer weights,
                                                const InputHint& hint = {},
                                                const Engine& engine = Engine::default_engine());
  [[nodiscard]] static PackedWeights transposed(const WeightsDesc& desc, ConstBuffer weights, const InputHint& hint,
                                                const Engine& engine, Executor* executor);

  [[nodiscard]] const WeightsDesc& desc() const;
  [[nodiscard]] std::size_t size_bytes() const;

 private:
  friend detail::Access;
  struct State;
  explicit PackedWeights(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// Source and destination are channels last: [batch, spatial..., channels].
struct ConvolutionDesc {
  std::int64_t batch = 1;
  Dims input{};  ///< The spatial sizes.
  Padding padding{};
  DataType src_type = DataType::u8;  ///< u8 or s8.
  DataType dst_type = DataType::u8;  ///< u8, s8, s16, s32 or f32.
  Rescale rescale = Rescale::floating;
  Activation activation = Activation::none;
  /// Elements from one pixel to the next; 0 means the channel count. The gaps are never written.
  std::int64_t src_pixel_stride = 0;
  std::int64_t dst_pixel_stride = 0;
};

/// The three must not overlap, though source and destination may be different channels of the same pixels.
struct ConvolutionBuffers {
  ConstBuffer src{};
  Buffer dst{};
  Buffer scratch{};  ///< Holds nothing between calls. Calls that run at the same time need one each.
};

/// A tensor of the destination's shape and type, which is u8 or s8, to be added to the convolution's result.
struct ResidualDesc {
  std::int64_t pixel_stride = 0;  ///< 0 means the channel count.
  /// Whether it is the sum's `a`, and the convolution's result its `b`. The order decides the rounding.
  bool comes_first = false;
};

struct Residual {
  ConstBuffer buffer{};  ///< It may be exactly the destination, but must not overlap it otherwise.
  AddValues values{};
  /// Bounds on the stored sum, such as a Relu's.
  std::int32_t clip_min = INT32_MIN;
  std::int32_t clip_max = INT32_MAX;
};

class MatMul;
class Quantization;

/// A convolution, planned and ready to run. Immutable: many threads may run one, and copies share it.
class QKILN_API Convolution {
 public:
  /// Plans on the engine that packed the weights, and keeps them alive.
  Convolution(const PackedWeights& weights, const ConvolutionDesc& desc);
  /// Gives the bits of a convolution and then an `Add`, in one pass. It runs through the `_with_residual` methods.
  [[nodiscard]] static Convolution with_residual(const PackedWeights& weights, const ConvolutionDesc& desc,
                                                 const ResidualDesc& residual = {});
  /// The padding is cut off the output, and `output_padding` is added at the end of each axis. Empty means 0.
  [[nodiscard]] static Convolution transposed(const PackedWeights& weights, const ConvolutionDesc& desc,
                                              const Dims& output_padding = {});

  /// [batch, spatial..., out_channels].
  [[nodiscard]] const Dims& output_shape() const;
  [[nodiscard]] std::size_t src_bytes() const;
  [[nodiscard]] std::size_t dst_bytes() const;
  /// The scratch that `run` needs with an executor of this concurrency.
  [[nodiscard]] std::size_t scratch_bytes(int concurrency = 1) const;
  /// The backend and the kernel, such as "avx2:winograd_4x4". For people; the text may change.
  [[nodiscard]] const std::string& kernel_name() const;

  /// Takes no lock and allocates nothing. Small jobs stay on the calling thread.
  void run(const ConvolutionBuffers& buffers, const Quantization& quantization, Executor* executor = nullptr) const;
  /// Computes one share of the output. Every part needs a scratch of its own, of `scratch_bytes(1)`.
  void run_part(const ConvolutionBuffers& buffers, const Quantization& quantization, Part part) const;

  void run_with_residual(const ConvolutionBuffers& buffers, const Residual& residual, const Quantization& quantization,
                         Executor* executor = nullptr) const;
  void run_part_with_residual(const ConvolutionBuffers& buffers, const Residual& residual,
                              const Quantization& quantization, Part part) const;

  /// For `Rescale::dynamic`, where `src` is the meaning of this call's source.
  void run_dynamic(const ConvolutionBuffers& buffers, Affine src, const Quantization& quantization,
                   Executor* executor = nullptr) const;
  void run_part_dynamic(const ConvolutionBuffers& buffers, Affine src, const Quantization& quantization,
                        Part part) const;

 private:
  friend detail::Access;
  struct State;
  explicit Convolution(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// Scales, zero points and bias, checked and laid out for the kernel.
///
/// It serves every plan with the same packed weights, types, rescale and activation, whatever the input size. One for a
/// product whose weights are not packed serves that plan alone.
/// Many runs may read one at a time, but none during `update`.
class QKILN_API Quantization {
 public:
  /// Serves nothing until another is moved into it.
  Quantization() noexcept;
  /// These two have the memory, but no run takes them before `update`.
  explicit Quantization(const Convolution& convolution);
  explicit Quantization(const MatMul& product);
  Quantization(const Convolution& convolution, const QuantizationValues& values);
  Quantization(const MatMul& product, const QuantizationValues& values);
  Quantization(Quantization&& other) noexcept;
  Quantization& operator=(Quantization&& other) noexcept;
  ~Quantization();

  /// Replaces all values, without allocating.
  void update(const QuantizationValues& values);

 private:
  friend detail::Access;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace qkiln
