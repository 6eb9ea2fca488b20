// How each framework derives an output stage's raw parameters from scales. The order and width of every step matter.

#include <algorithm>
#include <cmath>

#include "base/boundary.h"
#include "engine/validation/common.h"
#include "qkiln/output_stage.h"

namespace qkiln {
namespace {

void require_scales(const char* subject, float src_scale, float weight_scale, float dst_scale) {
  engine::require_finite(subject, "src_scale", src_scale);
  engine::require_finite(subject, "weight_scale", weight_scale);
  engine::require_divisor(subject, "dst_scale", dst_scale);
}

}  // namespace

float onnx_multiplier(float src_scale, float weight_scale, float dst_scale) {
  return at_boundary([&] {
    constexpr const char* subject = "onnx_multiplier: ";
    require_scales(subject, src_scale, weight_scale, dst_scale);
    const float multiplier = src_scale * weight_scale / dst_scale;
    engine::require_finite(subject, "src_scale * weight_scale / dst_scale", multiplier);
    return multiplier;
  });
}

float fbgemm_float_bias(float bias, float src_scale, float weight_scale) {
  return at_boundary([&] {
    constexpr const char* subject = "fbgemm_float_bias: ";
    const float scale = src_scale * weight_scale;
    engine::require_divisor(subject, "src_scale * weight_scale", scale);
    engine::require_finite(subject, "bias / (src_scale * weight_scale)", bias / scale);
    return bias / scale;
  });
}

DoubleRounding tflite_rescale(float src_scale, float weight_scale, float dst_scale, DataType model_type) {
  return at_boundary([&] {
    constexpr const char* subject = "tflite_rescale: ";
    require_scales(subject, src_scale, weight_scale, dst_scale);
    const double product =
        model_type == DataType::u8 ? double{src_scale * weight_scale} : double{src_scale} * weight_scale;
    const double ratio = product / dst_scale;
    int exponent = 0;
    double multiplier = std::round(std::frexp(ratio, &exponent) * 0x1p31);
    if (multiplier == 0x1p31) {
      multiplier /= 2;
      ++exponent;
    }
    require(
        ratio >= 0 && std::isfinite(ratio) && exponent <= 30,
        {subject, "src_scale * weight_scale / dst_scale is ", static_cast<float>(ratio), ", not from 0 to below 2^30"});
    if (exponent < -31) return DoubleRounding{};
    return DoubleRounding{.multiplier = static_cast<std::int32_t>(multiplier), .exponent = exponent};
  });
}

float tflite_bound(float bound, Affine dst) {
  return at_boundary([&] {
    constexpr const char* subject = "tflite_bound: ";
    engine::require_divisor(subject, "dst.scale", dst.scale);
    engine::require_finite(subject, "bound / dst.scale", bound / dst.scale);
    return static_cast<float>(dst.zero_point) + std::round(bound / dst.scale);
  });
}

ShiftMultiplyShift glow_rescale(float ratio) {
  return at_boundary([&] {
    require(ratio >= 0 && ratio < 0x1p31F, {"glow_rescale: ratio is ", ratio, ", not from 0 to below 2^31"});
    ShiftMultiplyShift result;
    if (ratio == 0) return result;
    int exponent = 0;
    float scaled = ratio;
    if (std::frexp(ratio, &exponent) == 0.5F) {
      result.post_shift = std::max(1 - exponent, 0);
      scaled = std::max(ratio, 1.0F);
    } else {
      for (; scaled < 0.5F || (scaled < 256 && result.post_shift < 15); ++result.post_shift) scaled *= 2;
      for (; scaled < 255 && result.pre_shift < result.post_shift / 2; ++result.pre_shift) scaled *= 2;
    }
    require(result.post_shift <= 62, {"glow_rescale: ratio ", ratio, " needs a shift beyond 62"});
    result.multiplier = static_cast<std::int32_t>(std::round(scaled));
    return result;
  });
}

}  // namespace qkiln
