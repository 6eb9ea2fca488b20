#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "qkiln/engine.h"
#include "qkiln/executor.h"
#include "qkiln/types.h"

namespace qkiln {

/// Three tensors of the same shape: [pixels, channels].
struct AddDesc {
  DataType type = DataType::u8;  ///< u8 or s8, for all three.
  std::int64_t pixels = 1;
  std::int64_t channels = 0;
  /// Elements from one pixel to the next; 0 means the channel count. The gaps are never written.
  std::int64_t a_pixel_stride = 0;
  std::int64_t b_pixel_stride = 0;
  std::int64_t dst_pixel_stride = 0;
};

/// `dst` may be exactly `a` or `b`, or other channels of the same pixels, but must not overlap them otherwise.
struct AddBuffers {
  ConstBuffer a{};
  ConstBuffer b{};
  Buffer dst{};
};

struct AddValues {
  Affine a{};
  Affine b{};
  Affine dst{};
  /// Whether `a`'s zero point enters the formula's constant through a fused multiply-add, which compilers make of it in
  /// released builds of ONNX Runtime. For some scales, that moves a few results by one.
  bool fused_constant = false;
};

/// The sum of two quantized tensors, rounded as in ONNX Runtime. Immutable: many threads may run one.
class QKILN_API Add {
 public:
  explicit Add(const AddDesc& desc, const Engine& engine = Engine::default_engine());

  /// The backend and the kernel. For people; the text may change.
  [[nodiscard]] const std::string& kernel_name() const;

  /// Takes no lock and allocates nothing. Small jobs stay on the calling thread.
  void run(const AddBuffers& buffers, const AddValues& values, Executor* executor = nullptr) const;
  /// Computes one share of the output.
  void run_part(const AddBuffers& buffers, const AddValues& values, Part part) const;

 private:
  friend detail::Access;
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace qkiln
