#pragma once

#include <cstdint>
#include <span>

#include "qkiln/types.h"

namespace qkiln {

/// How a convolution's s32 sum becomes an output value. docs/numerics.md has the formulas.
enum class Rescale {
  none,                  ///< The sum as it is. Goes with an s32 destination, and only with that.
  floating,              ///< ONNX Runtime, XNNPACK and FBGEMM.
  double_rounding,       ///< gemmlowp, and the convolutions of TFLite's reference kernels.
  shift_multiply_shift,  ///< Glow.
  /// To f32, with the source's scale and zero point given to each run. `multipliers` are then the weights' scales, and
  /// `float_bias` is added after them.
  dynamic,
};

/// `tanh` and `sigmoid` need an 8-bit or f32 destination, and `table` an 8-bit one.
enum class Activation { none, relu, clip, leaky_relu, tanh, sigmoid, table };

/// Multiplies by `multiplier * 2^(exponent - 31)`.
struct DoubleRounding {
  std::int32_t multiplier = 0;  ///< 0 to 2^31 - 1.
  std::int32_t exponent = 0;    ///< -31 to 30.

  bool operator==(const DoubleRounding&) const = default;
};

/// Multiplies by `multiplier / 2^(pre_shift + post_shift)`.
struct ShiftMultiplyShift {
  std::int32_t pre_shift = 0;   ///< 0 to 31.
  std::int32_t multiplier = 0;  ///< 0 to 2^31 - 1.
  std::int32_t post_shift = 0;  ///< 0 to 62.

  bool operator==(const ShiftMultiplyShift&) const = default;
};

/// The numbers of a convolution that may change from call to call. They are copied, so the spans need not last.
///
/// Each span holds one value for all output channels, or one for each. Floats must be finite. A span that the plan's
/// output stage has no use for must be empty.
struct QuantizationValues {
  std::int32_t src_zero_point = 0;       ///< 0 for `Rescale::dynamic`.
  std::int32_t dst_zero_point = 0;       ///< 0 for s32 and f32.
  std::span<const std::int32_t> bias{};  ///< Optional.

  std::span<const float> multipliers{};                        ///< For `Rescale::floating` and `dynamic`.
  std::span<const float> float_bias{};                         ///< Optional, for those two.
  std::span<const DoubleRounding> double_rounding{};           ///< For `Rescale::double_rounding`.
  std::span<const ShiftMultiplyShift> shift_multiply_shift{};  ///< For `Rescale::shift_multiply_shift`.

  /// For `Activation::clip`: bounds on the stored value, whole numbers unless it is f32. Empty means unbounded.
  std::span<const float> clip_min{};
  std::span<const float> clip_max{};
  float leaky_slope = 0;               ///< For `Activation::leaky_relu` to f32.
  ShiftMultiplyShift leaky_rescale{};  ///< For `Activation::leaky_relu` to integers.
  /// For `Activation::tanh` and `sigmoid` to 8 bits: the scale of the function's argument, and how its result is
  /// stored.
  float scale_before_activation = 1;
  Affine after_activation{};
  /// For `Activation::table`: 256 values of the destination's type, the first for its lowest value.
  ConstBuffer table{};
};

/// The multiplier that ONNX Runtime, XNNPACK and FBGEMM derive from three scales.
[[nodiscard]] QKILN_API float onnx_multiplier(float src_scale, float weight_scale, float dst_scale);

/// The `float_bias` that PyTorch's `fbgemm` engine derives from a real bias. Use it with `onnx_multiplier`.
[[nodiscard]] QKILN_API float fbgemm_float_bias(float bias, float src_scale, float weight_scale);

/// The rescale of TFLite's reference kernels. They derive it in one way for u8 models and in another for the rest.
[[nodiscard]] QKILN_API DoubleRounding tflite_rescale(float src_scale, float weight_scale, float dst_scale,
                                                      DataType model_type = DataType::s8);

/// The clip bound that TFLite derives from a real one, such as the 6 of ReLU6.
[[nodiscard]] QKILN_API float tflite_bound(float bound, Affine dst);

/// The rescale that Glow derives from a ratio of scales. Also gives `leaky_rescale` from a slope.
[[nodiscard]] QKILN_API ShiftMultiplyShift glow_rescale(float ratio);

}  // namespace qkiln
