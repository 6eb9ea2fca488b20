/* Pooling. Part of qkiln/qkiln.h, which gives the conventions. */
#pragma once

/* NOLINTBEGIN(modernize-use-using): this is C. */

#include "qkiln/c/core.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t qkiln_pooling_kind;
enum {
  QKILN_POOLING_MAX,
  QKILN_POOLING_AVERAGE,
  QKILN_POOLING_GLOBAL_AVERAGE,
  QKILN_POOLING_RESCALED_AVERAGE,
  QKILN_POOLING_RESCALED_AVERAGE_WITH_PADDING
};

typedef struct qkiln_pooling_desc {
  size_t struct_size;
  qkiln_pooling_kind kind;
  qkiln_data_type type;
  int64_t batch, channels;
  int32_t spatial_rank; /**< 1 to 3. It counts the entries in use in each array. */
  int64_t input[QKILN_MAX_SPATIAL_RANK], window[QKILN_MAX_SPATIAL_RANK];
  int64_t stride[QKILN_MAX_SPATIAL_RANK], dilation[QKILN_MAX_SPATIAL_RANK];
  qkiln_padding padding;
  int64_t src_pixel_stride, dst_pixel_stride;
} qkiln_pooling_desc;

typedef struct qkiln_pooling_buffers {
  const void* src;
  size_t src_bytes;
  void* dst;
  size_t dst_bytes;
} qkiln_pooling_buffers;

typedef struct qkiln_pooling_values {
  size_t struct_size;
  qkiln_affine src, dst;
} qkiln_pooling_values;

typedef struct qkiln_pooling qkiln_pooling;

/** Max pooling of u8, batch 1, stride and dilation 1, no window and no padding. */
QKILN_API void qkiln_pooling_desc_init(qkiln_pooling_desc* desc, size_t struct_size);
QKILN_API qkiln_status qkiln_pooling_create(const qkiln_engine* engine, const qkiln_pooling_desc* desc,
                                            qkiln_pooling** pooling);
QKILN_API void qkiln_pooling_destroy(qkiln_pooling* pooling);
/** `2 + spatial_rank` sizes: [batch, spatial..., channels]. */
QKILN_API const int64_t* qkiln_pooling_output_shape(const qkiln_pooling* pooling);
QKILN_API size_t qkiln_pooling_src_bytes(const qkiln_pooling* pooling);
QKILN_API size_t qkiln_pooling_dst_bytes(const qkiln_pooling* pooling);
QKILN_API const char* qkiln_pooling_kernel_name(const qkiln_pooling* pooling);

/** Scales of 1 and zero points of 0. */
QKILN_API void qkiln_pooling_values_init(qkiln_pooling_values* values, size_t struct_size);
/** `values` may be NULL, for no rescaling. */
QKILN_API qkiln_status qkiln_pooling_run(const qkiln_pooling* pooling, const qkiln_pooling_buffers* buffers,
                                         const qkiln_pooling_values* values, const qkiln_executor* executor);
QKILN_API qkiln_status qkiln_pooling_run_part(const qkiln_pooling* pooling, const qkiln_pooling_buffers* buffers,
                                              const qkiln_pooling_values* values, qkiln_part part);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-use-using) */
