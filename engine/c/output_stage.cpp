#include "engine/c/output_stage.h"

#include <bit>

using namespace qkiln;
using namespace qkiln::c;

QuantizationValues c::to_values(const qkiln_quantization_values* given) {
  const auto values = read(given, "values");
  return {.src_zero_point = values.src_zero_point,
          .dst_zero_point = values.dst_zero_point,
          .bias = to_span(values.bias, "values.bias"),
          .multipliers = to_span(values.multipliers, "values.multipliers"),
          .float_bias = to_span(values.float_bias, "values.float_bias"),
          .double_rounding = to_twins<const DoubleRounding>(values.double_rounding, values.double_rounding_count,
                                                            "values.double_rounding"),
          .shift_multiply_shift = to_twins<const ShiftMultiplyShift>(
              values.shift_multiply_shift, values.shift_multiply_shift_count, "values.shift_multiply_shift"),
          .clip_min = to_span(values.clip_min, "values.clip_min"),
          .clip_max = to_span(values.clip_max, "values.clip_max"),
          .leaky_slope = values.leaky_slope,
          .leaky_rescale = std::bit_cast<ShiftMultiplyShift>(values.leaky_rescale),
          .scale_before_activation = values.scale_before_activation,
          .after_activation = to_affine(values.after_activation),
          .table = {values.table, values.table_bytes}};
}

void qkiln_quantization_values_init(qkiln_quantization_values* values, size_t struct_size) {
  qkiln_quantization_values defaults{};
  defaults.scale_before_activation = 1;
  defaults.after_activation.scale = 1;
  initialize(values, struct_size, defaults);
}

qkiln_status qkiln_quantization_update(qkiln_quantization* quantization, const qkiln_quantization_values* values) {
  return status_of([&] { required(quantization, "quantization").object.update(to_values(values)); });
}

void qkiln_quantization_destroy(qkiln_quantization* quantization) { delete quantization; }

qkiln_status qkiln_onnx_multiplier(float src_scale, float weight_scale, float dst_scale, float* multiplier) {
  return produce(multiplier, "multiplier", [&] { return onnx_multiplier(src_scale, weight_scale, dst_scale); });
}

qkiln_status qkiln_fbgemm_float_bias(float bias, float src_scale, float weight_scale, float* float_bias) {
  return produce(float_bias, "float_bias", [&] { return fbgemm_float_bias(bias, src_scale, weight_scale); });
}

qkiln_status qkiln_tflite_rescale(float src_scale, float weight_scale, float dst_scale, qkiln_data_type model_type,
                                  qkiln_double_rounding* rescale) {
  return produce(rescale, "rescale", [&] {
    const DataType type = to_type(model_type, "model_type");
    return std::bit_cast<qkiln_double_rounding>(tflite_rescale(src_scale, weight_scale, dst_scale, type));
  });
}

qkiln_status qkiln_tflite_bound(float bound, qkiln_affine dst, float* stored_bound) {
  return produce(stored_bound, "stored_bound", [&] { return tflite_bound(bound, to_affine(dst)); });
}

qkiln_status qkiln_glow_rescale(float ratio, qkiln_shift_multiply_shift* rescale) {
  return produce(rescale, "rescale", [&] { return std::bit_cast<qkiln_shift_multiply_shift>(glow_rescale(ratio)); });
}
