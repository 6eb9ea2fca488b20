/* Softmax and layer normalization. Part of qkiln/qkiln.h, which gives the conventions. */
#pragma once

/* NOLINTBEGIN(modernize-use-using): this is C. */

#include "qkiln/c/pooling.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t qkiln_normalization_kind;
enum { QKILN_SOFTMAX, QKILN_LAYER_NORM };

typedef struct qkiln_normalization_desc {
  size_t struct_size;
  qkiln_normalization_kind kind;
  qkiln_data_type src_type, dst_type;
  int64_t pixels, channels;
  int64_t src_pixel_stride, dst_pixel_stride;
} qkiln_normalization_desc;

typedef qkiln_pooling_buffers qkiln_normalization_buffers;

typedef struct qkiln_normalization_values {
  size_t struct_size;
  qkiln_affine src, dst;
  float epsilon;
  qkiln_floats gains, biases;
} qkiln_normalization_values;

typedef struct qkiln_normalization qkiln_normalization;

/** Softmax from u8 to u8, on one pixel. */
QKILN_API void qkiln_normalization_desc_init(qkiln_normalization_desc* desc, size_t struct_size);
QKILN_API qkiln_status qkiln_normalization_create(const qkiln_engine* engine, const qkiln_normalization_desc* desc,
                                                  qkiln_normalization** normalization);
QKILN_API void qkiln_normalization_destroy(qkiln_normalization* normalization);
QKILN_API const char* qkiln_normalization_kernel_name(const qkiln_normalization* normalization);

/** Scales of 1, zero points of 0, an epsilon of 1e-5, and empty lists. */
QKILN_API void qkiln_normalization_values_init(qkiln_normalization_values* values, size_t struct_size);
QKILN_API qkiln_status qkiln_normalization_run(const qkiln_normalization* normalization,
                                               const qkiln_normalization_buffers* buffers,
                                               const qkiln_normalization_values* values,
                                               const qkiln_executor* executor);
QKILN_API qkiln_status qkiln_normalization_run_part(const qkiln_normalization* normalization,
                                                    const qkiln_normalization_buffers* buffers,
                                                    const qkiln_normalization_values* values, qkiln_part part);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-use-using) */
