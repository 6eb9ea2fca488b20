#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "qkiln/engine.h"
#include "qkiln/executor.h"
#include "qkiln/pooling.h"
#include "qkiln/types.h"

namespace qkiln {

/// The first four copy the nearest pixel, and differ in how they round its position, as ONNX's `nearest_mode` does.
enum class ResizeMode { round_prefer_floor, round_prefer_ceil, floor, ceil, linear };

/// Where an output lies in the input, as ONNX's `coordinate_transformation_mode` of the same name says.
enum class Coordinates {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  align_corners,
  asymmetric,
  tf_half_pixel_for_nn,
};

/// Source and destination are channels last: [batch, spatial..., channels].
struct ResizeDesc {
  ResizeMode mode = ResizeMode::round_prefer_floor;
  Coordinates coordinates = Coordinates::half_pixel;
  DataType type = DataType::u8;  ///< u8 or s8, on both sides.
  std::int64_t batch = 1;
  std::int64_t channels = 0;
  Dims input{};  ///< 1 to 3 spatial sizes.
  Dims output{};
  std::vector<float> scales{};  ///< Outputs per input along each axis. Empty means `output / input`.
  /// Elements from one pixel to the next; 0 means the channel count. The gaps are never written.
  std::int64_t src_pixel_stride = 0;
  std::int64_t dst_pixel_stride = 0;
};

using ResizeBuffers = PoolingBuffers;
/// Only `linear` rescales. For the other modes the two must be equal.
using ResizeValues = PoolingValues;

/// Enlarges or shrinks images. Immutable: many threads may run one, and copies share it.
class QKILN_API Resize {
 public:
  explicit Resize(const ResizeDesc& desc, const Engine& engine = Engine::default_engine());

  [[nodiscard]] std::size_t src_bytes() const;
  [[nodiscard]] std::size_t dst_bytes() const;
  /// The backend and the kernel. For people; the text may change.
  [[nodiscard]] const std::string& kernel_name() const;

  /// Takes no lock and allocates nothing. Small jobs stay on the calling thread.
  void run(const ResizeBuffers& buffers, const ResizeValues& values = {}, Executor* executor = nullptr) const;
  /// Computes one share of the output.
  void run_part(const ResizeBuffers& buffers, const ResizeValues& values, Part part) const;

 private:
  friend detail::Access;
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace qkiln
