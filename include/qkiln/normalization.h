#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "qkiln/engine.h"
#include "qkiln/executor.h"
#include "qkiln/pooling.h"
#include "qkiln/types.h"

namespace qkiln {

enum class NormalizationKind { softmax, layer_norm };

/// Source and destination are [pixels, channels]. Each pixel is normalized over its channels.
struct NormalizationDesc {
  NormalizationKind kind = NormalizationKind::softmax;
  DataType src_type = DataType::u8;  ///< u8 or s8.
  DataType dst_type = DataType::u8;  ///< u8, s8 or f32.
  std::int64_t pixels = 1;
  std::int64_t channels = 0;
  /// Elements from one pixel to the next; 0 means the channel count. The gaps are never written.
  std::int64_t src_pixel_stride = 0;
  std::int64_t dst_pixel_stride = 0;
};

/// An 8-bit `dst` may be exactly `src`, or other channels of the same pixels, but must not overlap it otherwise.
using NormalizationBuffers = PoolingBuffers;

/// The spans are read during the call.
struct NormalizationValues {
  Affine src{};  ///< The scale must be positive. The zero point makes no difference.
  Affine dst{};  ///< For f32, leave it as it is.

  /// For `layer_norm`. Each list is empty, or has a value for each channel.
  float epsilon = 1e-5F;
  std::span<const float> gains{};   ///< Empty means 1.
  std::span<const float> biases{};  ///< Empty means 0.
};

/// Softmax or layer normalization. Immutable: many threads may run one, and copies share it.
class QKILN_API Normalization {
 public:
  explicit Normalization(const NormalizationDesc& desc, const Engine& engine = Engine::default_engine());

  /// The backend and the kernel. For people; the text may change.
  [[nodiscard]] const std::string& kernel_name() const;

  /// Takes no lock and allocates nothing. Small jobs stay on the calling thread.
  void run(const NormalizationBuffers& buffers, const NormalizationValues& values, Executor* executor = nullptr) const;
  /// Computes one share of the output.
  void run_part(const NormalizationBuffers& buffers, const NormalizationValues& values, Part part) const;

 private:
  friend detail::Access;
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace qkiln
