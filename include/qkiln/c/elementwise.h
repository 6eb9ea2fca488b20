/* Element-wise operations. Part of qkiln/qkiln.h, which gives the conventions. */
#pragma once

/* NOLINTBEGIN(modernize-use-using): this is C. */

#include "qkiln/c/add.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t qkiln_elementwise_kind;
enum {
  QKILN_ELEMENTWISE_TABLE,
  QKILN_ELEMENTWISE_SCALE_SHIFT,
  QKILN_ELEMENTWISE_ADD,
  QKILN_ELEMENTWISE_SUBTRACT,
  QKILN_ELEMENTWISE_MULTIPLY
};

typedef int32_t qkiln_operand_shape;
enum { QKILN_OPERAND_TENSOR, QKILN_OPERAND_SCALAR, QKILN_OPERAND_PER_CHANNEL, QKILN_OPERAND_PER_IMAGE_AND_CHANNEL };

typedef struct qkiln_elementwise_desc {
  size_t struct_size;
  qkiln_elementwise_kind kind;
  qkiln_data_type src_type, dst_type;
  qkiln_operand_shape b_shape;
  int64_t batch, pixels, channels;
  int64_t a_pixel_stride, b_pixel_stride, dst_pixel_stride;
} qkiln_elementwise_desc;

typedef qkiln_add_buffers qkiln_elementwise_buffers;

typedef struct qkiln_elementwise_values {
  size_t struct_size;
  qkiln_affine a, b, dst;
  int64_t fused_constant; /**< 0 or 1. */
  const void* table;
  size_t table_bytes;
  qkiln_floats multipliers, addends, slopes;
  qkiln_floats clip_min, clip_max;
} qkiln_elementwise_values;

typedef struct qkiln_elementwise qkiln_elementwise;

/** A table from u8 to u8, on one image of one pixel. */
QKILN_API void qkiln_elementwise_desc_init(qkiln_elementwise_desc* desc, size_t struct_size);
QKILN_API qkiln_status qkiln_elementwise_create(const qkiln_engine* engine, const qkiln_elementwise_desc* desc,
                                                qkiln_elementwise** elementwise);
QKILN_API void qkiln_elementwise_destroy(qkiln_elementwise* elementwise);
QKILN_API const char* qkiln_elementwise_kernel_name(const qkiln_elementwise* elementwise);

/** Scales of 1, zero points of 0, and empty lists. */
QKILN_API void qkiln_elementwise_values_init(qkiln_elementwise_values* values, size_t struct_size);
QKILN_API qkiln_status qkiln_elementwise_run(const qkiln_elementwise* elementwise,
                                             const qkiln_elementwise_buffers* buffers,
                                             const qkiln_elementwise_values* values, const qkiln_executor* executor);
QKILN_API qkiln_status qkiln_elementwise_run_part(const qkiln_elementwise* elementwise,
                                                  const qkiln_elementwise_buffers* buffers,
                                                  const qkiln_elementwise_values* values, qkiln_part part);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-use-using) */
