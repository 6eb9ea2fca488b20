#pragma once

// Dynamic quantization: one pass finds the range of some floats, and a second stores them as u8 with the scale and zero
// point that the range calls for.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <string>
#include <string_view>

#include "base/arithmetic.h"

namespace qkiln::reorder {

/// It always holds 0, and never NaN.
struct RealRange {
  float min = 0;
  float max = 0;

  /// As ONNX's DynamicQuantizeLinear. Where its scale would be 0, this one is 1, as in ONNX Runtime.
  [[nodiscard]] Affine affine() const {
    const float scale = (max - min) / UINT8_MAX;
    if (scale == 0) return {};
    const float zero_point = std::isinf(scale) ? 0 : std::min<float>(-min / scale, UINT8_MAX);
    return {.scale = scale, .zero_point = static_cast<std::int32_t>(std::nearbyint(zero_point))};
  }
};

/// Every size takes the same code.
struct QuantizerProblem {};

/// The two passes over one run of f32. The engine cuts a tensor into runs, since its threads meet between the passes.
class QuantizerKernel {
 public:
  explicit QuantizerKernel(std::string_view backend) : name_(join({backend, ":dynamic_quantizer"})) {}
  QuantizerKernel(const QuantizerKernel&) = delete;
  QuantizerKernel& operator=(const QuantizerKernel&) = delete;
  virtual ~QuantizerKernel() = default;

  [[nodiscard]] const std::string& name() const { return name_; }
  virtual void widen(RealRange& range, const std::byte* src, Index count) const = 0;
  /// `affine` is that of a range that holds the values.
  virtual void quantize(const std::byte* src, std::byte* dst, Index count, Affine affine) const = 0;

 private:
  std::string name_;
};

}  // namespace qkiln::reorder
