#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "qkiln/engine.h"
#include "qkiln/executor.h"
#include "qkiln/padding.h"
#include "qkiln/types.h"

namespace qkiln {

/// Taps in the padding add nothing, and a window that has no others is refused.
enum class PoolingKind {
  max,
  average,           ///< Of the stored values, with ties away from zero, as in TFLite.
  global_average,    ///< Of the whole image, rescaled in f32, as in ONNX Runtime. It takes no window and no padding.
  rescaled_average,  ///< Of the real values of the taps inside the image, in f32, as in ONNX Runtime.
  rescaled_average_with_padding,  ///< Likewise, but taps in the padding count too.
};

/// Source and destination are channels last: [batch, spatial..., channels].
struct PoolingDesc {
  PoolingKind kind = PoolingKind::max;
  DataType type = DataType::u8;  ///< u8 or s8, on both sides.
  std::int64_t batch = 1;
  std::int64_t channels = 0;
  Dims input{};  ///< 1 to 3 spatial sizes.
  Dims window{};
  Dims stride{};    ///< Empty means 1.
  Dims dilation{};  ///< Empty means 1, which is none.
  Padding padding{};
  /// Elements from one pixel to the next; 0 means the channel count. The gaps are never written.
  std::int64_t src_pixel_stride = 0;
  std::int64_t dst_pixel_stride = 0;
};

/// They must not overlap, though they may be different channels of the same pixels.
struct PoolingBuffers {
  ConstBuffer src{};
  Buffer dst{};
};

/// `max` and `average` do not rescale, so for them the two must be equal.
struct PoolingValues {
  Affine src{};
  Affine dst{};
};

/// A pooling, planned and ready to run. Immutable: many threads may run one, and copies share it.
class QKILN_API Pooling {
 public:
  explicit Pooling(const PoolingDesc& desc, const Engine& engine = Engine::default_engine());

  /// [batch, spatial..., channels].
  [[nodiscard]] const Dims& output_shape() const;
  [[nodiscard]] std::size_t src_bytes() const;
  [[nodiscard]] std::size_t dst_bytes() const;
  /// The backend and the kernel. For people; the text may change.
  [[nodiscard]] const std::string& kernel_name() const;

  /// Takes no lock and allocates nothing. Small jobs stay on the calling thread.
  void run(const PoolingBuffers& buffers, const PoolingValues& values = {}, Executor* executor = nullptr) const;
  /// Computes one share of the output.
  void run_part(const PoolingBuffers& buffers, const PoolingValues& values, Part part) const;

 private:
  friend detail::Access;
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace qkiln
