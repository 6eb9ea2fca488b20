#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "qkiln/add.h"
#include "qkiln/engine.h"
#include "qkiln/executor.h"
#include "qkiln/types.h"

namespace qkiln {

/// The first two read `a` alone. docs/numerics.md has the formulas.
enum class ElementwiseKind {
  table,        ///< Any function of one value.
  scale_shift,  ///< A multiplier, an addend and a slope for negative results, for each channel.
  add,          ///< As `Add` does it.
  subtract,
  multiply,  ///< As ONNX Runtime does it.
};

/// What `b` holds.
enum class OperandShape { tensor, scalar, per_channel, per_image_and_channel };

/// `a` and the destination are [batch, pixels, channels].
struct ElementwiseDesc {
  ElementwiseKind kind = ElementwiseKind::table;
  DataType src_type = DataType::u8;  ///< u8 or s8, for both `a` and `b`.
  DataType dst_type = DataType::u8;  ///< u8 or s8.
  std::int64_t batch = 1;
  std::int64_t pixels = 1;
  std::int64_t channels = 0;
  OperandShape b_shape = OperandShape::tensor;
  /// Elements from one pixel to the next; 0 means the channel count. The gaps are never written. A `b` with values for
  /// each image has one pixel for each.
  std::int64_t a_pixel_stride = 0;
  std::int64_t b_pixel_stride = 0;
  std::int64_t dst_pixel_stride = 0;
};

/// `dst` may be exactly `a`, or a `b` that is a tensor. `b` is ignored by the kinds that do not read it.
using ElementwiseBuffers = AddBuffers;

/// The spans are read during the call. Floats must be finite, and a span that the kind has no use for must be empty.
struct ElementwiseValues {
  /// `table` uses none of these, and `scale_shift` only the zero points of `a` and `dst`.
  Affine a{};
  Affine b{};
  Affine dst{};
  bool fused_constant = false;  ///< For `add` and `subtract`, as in `AddValues`.

  /// For `table`: 256 values of the destination's type, the first for the source's lowest value.
  ConstBuffer table{};

  /// For `scale_shift`, in units of stored values. Each has one value, or one for each channel.
  std::span<const float> multipliers{};  ///< Empty means 1.
  std::span<const float> addends{};      ///< Empty means 0.
  std::span<const float> slopes{};       ///< Empty means 1.

  /// For all but `table`: whole numbers that bound the stored value. `scale_shift` also takes one for each channel.
  std::span<const float> clip_min{};
  std::span<const float> clip_max{};
};

/// An operation on each element of an 8-bit tensor. Immutable: many threads may run one, and copies share it.
class QKILN_API Elementwise {
 public:
  explicit Elementwise(const ElementwiseDesc& desc, const Engine& engine = Engine::default_engine());

  /// The backend and the kernel. For people; the text may change.
  [[nodiscard]] const std::string& kernel_name() const;

  /// Takes no lock and allocates nothing. Small jobs stay on the calling thread.
  void run(const ElementwiseBuffers& buffers, const ElementwiseValues& values, Executor* executor = nullptr) const;
  /// Computes one share of the output.
  void run_part(const ElementwiseBuffers& buffers, const ElementwiseValues& values, Part part) const;

 private:
  friend detail::Access;
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace qkiln
