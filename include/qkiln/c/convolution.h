/* Convolution and its output stage. Part of qkiln/qkiln.h, which gives the conventions. */
#pragma once

/* NOLINTBEGIN(modernize-use-using): this is C. */

#include "qkiln/c/add.h"
#include "qkiln/c/core.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Weights ---- */

typedef int32_t qkiln_weights_order;
enum { QKILN_OIHW, QKILN_OHWI, QKILN_HWIO, QKILN_IOHW };

typedef struct qkiln_weights_desc {
  size_t struct_size;
  qkiln_data_type type;
  qkiln_weights_order order;
  int64_t out_channels, in_channels, groups;
  int32_t spatial_rank; /**< 1 to 3. It counts the entries in use here and in the convolution's arrays. */
  int64_t kernel[QKILN_MAX_SPATIAL_RANK], stride[QKILN_MAX_SPATIAL_RANK], dilation[QKILN_MAX_SPATIAL_RANK];
  const int64_t* memory_strides; /**< NULL, or `2 + spatial_rank` distances that replace `order`. */
  qkiln_int32s zero_points;
  /** The input that the weights will mostly meet, as in qkiln::InputHint. All 0 if it is not known. */
  int64_t batch_hint, input_hint[QKILN_MAX_SPATIAL_RANK];
  qkiln_padding padding_hint;
  int64_t transposed; /**< 1 makes every convolution of these weights a transposed one. */
} qkiln_weights_desc;

typedef struct qkiln_packed_weights qkiln_packed_weights;

/** s8 in OIHW order, one group, stride and dilation 1. */
QKILN_API void qkiln_weights_desc_init(qkiln_weights_desc* desc, size_t struct_size);
QKILN_API qkiln_status qkiln_packed_weights_create(const qkiln_engine* engine, const qkiln_weights_desc* desc,
                                                   const void* weights, size_t weights_bytes,
                                                   qkiln_packed_weights** packed);
QKILN_API qkiln_status qkiln_packed_weights_create_parallel(const qkiln_engine* engine, const qkiln_weights_desc* desc,
                                                            const void* weights, size_t weights_bytes,
                                                            const qkiln_executor* executor,
                                                            qkiln_packed_weights** packed);
QKILN_API void qkiln_packed_weights_destroy(qkiln_packed_weights* packed);
QKILN_API size_t qkiln_packed_weights_size_bytes(const qkiln_packed_weights* packed);

/* ---- Plan ---- */

typedef int32_t qkiln_rescale;
enum {
  QKILN_RESCALE_NONE,
  QKILN_RESCALE_FLOATING,
  QKILN_RESCALE_DOUBLE_ROUNDING,
  QKILN_RESCALE_SHIFT_MULTIPLY_SHIFT,
  QKILN_RESCALE_DYNAMIC
};

typedef int32_t qkiln_activation;
enum {
  QKILN_ACTIVATION_NONE,
  QKILN_ACTIVATION_RELU,
  QKILN_ACTIVATION_CLIP,
  QKILN_ACTIVATION_LEAKY_RELU,
  QKILN_ACTIVATION_TANH,
  QKILN_ACTIVATION_SIGMOID,
  QKILN_ACTIVATION_TABLE
};

/** Whether there is a residual, and which operand of the sum it is. */
enum { QKILN_RESIDUAL_NONE, QKILN_RESIDUAL_SECOND, QKILN_RESIDUAL_FIRST };

typedef struct qkiln_convolution_desc {
  size_t struct_size;
  int64_t batch;
  int64_t input[QKILN_MAX_SPATIAL_RANK];
  qkiln_padding padding;
  qkiln_data_type src_type, dst_type;
  qkiln_rescale rescale;
  qkiln_activation activation;
  int64_t src_pixel_stride, dst_pixel_stride;
  int64_t output_padding[QKILN_MAX_SPATIAL_RANK]; /**< For a transposed convolution. */
  int64_t residual, residual_pixel_stride;
} qkiln_convolution_desc;

typedef struct qkiln_convolution qkiln_convolution;

/** Batch 1, u8 to u8, floating rescale, no padding and no activation. */
QKILN_API void qkiln_convolution_desc_init(qkiln_convolution_desc* desc, size_t struct_size);
QKILN_API qkiln_status qkiln_convolution_create(const qkiln_packed_weights* weights, const qkiln_convolution_desc* desc,
                                                qkiln_convolution** convolution);
QKILN_API void qkiln_convolution_destroy(qkiln_convolution* convolution);
/** `2 + spatial_rank` sizes: [batch, spatial..., out_channels]. */
QKILN_API const int64_t* qkiln_convolution_output_shape(const qkiln_convolution* convolution);
QKILN_API size_t qkiln_convolution_src_bytes(const qkiln_convolution* convolution);
QKILN_API size_t qkiln_convolution_dst_bytes(const qkiln_convolution* convolution);
QKILN_API qkiln_status qkiln_convolution_scratch_bytes(const qkiln_convolution* convolution, int concurrency,
                                                       size_t* bytes);
QKILN_API const char* qkiln_convolution_kernel_name(const qkiln_convolution* convolution);

/* ---- Scales, zero points and bias ---- */

typedef struct qkiln_double_rounding {
  int32_t multiplier, exponent;
} qkiln_double_rounding;

typedef struct qkiln_shift_multiply_shift {
  int32_t pre_shift, multiplier, post_shift;
} qkiln_shift_multiply_shift;

typedef struct qkiln_quantization_values {
  size_t struct_size;
  int32_t src_zero_point, dst_zero_point;
  qkiln_int32s bias;
  qkiln_floats multipliers, float_bias;
  const qkiln_double_rounding* double_rounding;
  size_t double_rounding_count;
  const qkiln_shift_multiply_shift* shift_multiply_shift;
  size_t shift_multiply_shift_count;
  qkiln_floats clip_min, clip_max;
  float leaky_slope;
  qkiln_shift_multiply_shift leaky_rescale;
  float scale_before_activation;
  qkiln_affine after_activation;
  const void* table;
  size_t table_bytes;
} qkiln_quantization_values;

typedef struct qkiln_quantization qkiln_quantization;

/** Empty lists, zero points of 0 and scales of 1. */
QKILN_API void qkiln_quantization_values_init(qkiln_quantization_values* values, size_t struct_size);
QKILN_API qkiln_status qkiln_quantization_create(const qkiln_convolution* convolution,
                                                 const qkiln_quantization_values* values,
                                                 qkiln_quantization** quantization);
/** No run takes it before qkiln_quantization_update. */
QKILN_API qkiln_status qkiln_quantization_create_empty(const qkiln_convolution* convolution,
                                                       qkiln_quantization** quantization);
QKILN_API qkiln_status qkiln_quantization_update(qkiln_quantization* quantization,
                                                 const qkiln_quantization_values* values);
QKILN_API void qkiln_quantization_destroy(qkiln_quantization* quantization);

QKILN_API qkiln_status qkiln_onnx_multiplier(float src_scale, float weight_scale, float dst_scale, float* multiplier);
QKILN_API qkiln_status qkiln_fbgemm_float_bias(float bias, float src_scale, float weight_scale, float* float_bias);
QKILN_API qkiln_status qkiln_tflite_rescale(float src_scale, float weight_scale, float dst_scale,
                                            qkiln_data_type model_type, qkiln_double_rounding* rescale);
QKILN_API qkiln_status qkiln_tflite_bound(float bound, qkiln_affine dst, float* stored_bound);
QKILN_API qkiln_status qkiln_glow_rescale(float ratio, qkiln_shift_multiply_shift* rescale);

/* ---- Running ---- */

typedef struct qkiln_convolution_buffers {
  const void* src;
  size_t src_bytes;
  void* dst;
  size_t dst_bytes;
  void* scratch;
  size_t scratch_bytes;
} qkiln_convolution_buffers;

QKILN_API qkiln_status qkiln_convolution_run(const qkiln_convolution* convolution,
                                             const qkiln_convolution_buffers* buffers,
                                             const qkiln_quantization* quantization, const qkiln_executor* executor);
QKILN_API qkiln_status qkiln_convolution_run_part(const qkiln_convolution* convolution,
                                                  const qkiln_convolution_buffers* buffers,
                                                  const qkiln_quantization* quantization, qkiln_part part);

/** For QKILN_RESCALE_DYNAMIC. */
QKILN_API qkiln_status qkiln_convolution_run_dynamic(const qkiln_convolution* convolution,
                                                     const qkiln_convolution_buffers* buffers, qkiln_affine src,
                                                     const qkiln_quantization* quantization,
                                                     const qkiln_executor* executor);
QKILN_API qkiln_status qkiln_convolution_run_part_dynamic(const qkiln_convolution* convolution,
                                                          const qkiln_convolution_buffers* buffers, qkiln_affine src,
                                                          const qkiln_quantization* quantization, qkiln_part part);

typedef struct qkiln_residual {
  size_t struct_size;
  const void* buffer;
  size_t bytes;
  const qkiln_add_values* values;
  int32_t clip_min, clip_max;
} qkiln_residual;

/** No buffer, no values and no bounds. */
QKILN_API void qkiln_residual_init(qkiln_residual* residual, size_t struct_size);
QKILN_API qkiln_status qkiln_convolution_run_with_residual(const qkiln_convolution* convolution,
                                                           const qkiln_convolution_buffers* buffers,
                                                           const qkiln_residual* residual,
                                                           const qkiln_quantization* quantization,
                                                           const qkiln_executor* executor);
QKILN_API qkiln_status qkiln_convolution_run_part_with_residual(const qkiln_convolution* convolution,
                                                                const qkiln_convolution_buffers* buffers,
                                                                const qkiln_residual* residual,
                                                                const qkiln_quantization* quantization,
                                                                qkiln_part part);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-use-using) */
