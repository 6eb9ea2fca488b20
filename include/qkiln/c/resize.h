/* Resizing images. Part of qkiln/qkiln.h, which gives the conventions. */
#pragma once

/* NOLINTBEGIN(modernize-use-using): this is C. */

#include "qkiln/c/pooling.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t qkiln_resize_mode;
enum {
  QKILN_RESIZE_ROUND_PREFER_FLOOR,
  QKILN_RESIZE_ROUND_PREFER_CEIL,
  QKILN_RESIZE_FLOOR,
  QKILN_RESIZE_CEIL,
  QKILN_RESIZE_LINEAR
};

typedef int32_t qkiln_coordinates;
enum {
  QKILN_HALF_PIXEL,
  QKILN_HALF_PIXEL_SYMMETRIC,
  QKILN_PYTORCH_HALF_PIXEL,
  QKILN_ALIGN_CORNERS,
  QKILN_ASYMMETRIC,
  QKILN_TF_HALF_PIXEL_FOR_NN
};

typedef struct qkiln_resize_desc {
  size_t struct_size;
  qkiln_resize_mode mode;
  qkiln_coordinates coordinates;
  qkiln_data_type type;
  int32_t spatial_rank; /**< 1 to 3. It counts the entries in use in each array. */
  int64_t batch, channels;
  int64_t input[QKILN_MAX_SPATIAL_RANK], output[QKILN_MAX_SPATIAL_RANK];
  qkiln_floats scales;
  int64_t src_pixel_stride, dst_pixel_stride;
} qkiln_resize_desc;

typedef qkiln_pooling_buffers qkiln_resize_buffers;
/** Where a function takes them they may be NULL, for no rescaling. */
typedef qkiln_pooling_values qkiln_resize_values;

typedef struct qkiln_resize qkiln_resize;

/** The nearest pixel of u8 by half_pixel coordinates, and batch 1. */
QKILN_API void qkiln_resize_desc_init(qkiln_resize_desc* desc, size_t struct_size);
QKILN_API qkiln_status qkiln_resize_create(const qkiln_engine* engine, const qkiln_resize_desc* desc,
                                           qkiln_resize** resize);
QKILN_API void qkiln_resize_destroy(qkiln_resize* resize);
QKILN_API size_t qkiln_resize_src_bytes(const qkiln_resize* resize);
QKILN_API size_t qkiln_resize_dst_bytes(const qkiln_resize* resize);
QKILN_API const char* qkiln_resize_kernel_name(const qkiln_resize* resize);

/** Scales of 1 and zero points of 0. */
QKILN_API void qkiln_resize_values_init(qkiln_resize_values* values, size_t struct_size);
QKILN_API qkiln_status qkiln_resize_run(const qkiln_resize* resize, const qkiln_resize_buffers* buffers,
                                        const qkiln_resize_values* values, const qkiln_executor* executor);
QKILN_API qkiln_status qkiln_resize_run_part(const qkiln_resize* resize, const qkiln_resize_buffers* buffers,
                                             const qkiln_resize_values* values, qkiln_part part);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-use-using) */
