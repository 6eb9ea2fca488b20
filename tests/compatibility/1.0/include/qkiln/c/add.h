/* The sum of two quantized tensors. Part of qkiln/qkiln.h, which gives the conventions. */
#pragma once

/* NOLINTBEGIN(modernize-use-using): this is C. */

#include "qkiln/c/core.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct qkiln_add_desc {
  size_t struct_size;
  qkiln_data_type type;
  int64_t pixels, channels;
  int64_t a_pixel_stride, b_pixel_stride, dst_pixel_stride;
} qkiln_add_desc;

typedef struct qkiln_add_buffers {
  const void* a;
  size_t a_bytes;
  const void* b;
  size_t b_bytes;
  void* dst;
  size_t dst_bytes;
} qkiln_add_buffers;

typedef struct qkiln_add_values {
  size_t struct_size;
  qkiln_affine a, b, dst;
  int64_t fused_constant; /**< 0 or 1. */
} qkiln_add_values;

typedef struct qkiln_add qkiln_add;

/** One pixel of u8. */
QKILN_API void qkiln_add_desc_init(qkiln_add_desc* desc, size_t struct_size);
QKILN_API qkiln_status qkiln_add_create(const qkiln_engine* engine, const qkiln_add_desc* desc, qkiln_add** add);
QKILN_API void qkiln_add_destroy(qkiln_add* add);
QKILN_API const char* qkiln_add_kernel_name(const qkiln_add* add);

/** Scales of 1, zero points of 0, and no fused constant. */
QKILN_API void qkiln_add_values_init(qkiln_add_values* values, size_t struct_size);
QKILN_API qkiln_status qkiln_add_run(const qkiln_add* add, const qkiln_add_buffers* buffers,
                                     const qkiln_add_values* values, const qkiln_executor* executor);
QKILN_API qkiln_status qkiln_add_run_part(const qkiln_add* add, const qkiln_add_buffers* buffers,
                                          const qkiln_add_values* values, qkiln_part part);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-use-using) */
