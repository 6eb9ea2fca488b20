/* Memory descriptors and reorders. Part of qkiln/qkiln.h, which gives the conventions. */
#pragma once

/* NOLINTBEGIN(modernize-use-using): this is C. */

#include "qkiln/c/core.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Memory descriptors ---- */

typedef struct qkiln_memory_desc qkiln_memory_desc;

typedef struct qkiln_block {
  int32_t axis;
  int64_t size;
} qkiln_block;

/** Everything about a descriptor. The arrays belong to it, and all but `blocks` have `rank` entries. */
typedef struct qkiln_memory_info {
  int32_t rank;
  qkiln_data_type type;
  const int64_t* dims;
  const int64_t* padded_dims;
  const int64_t* strides;
  const qkiln_block* blocks;
  size_t block_count;
  int64_t offset;
  size_t size_bytes;
  const char* text; /**< One line for people. */
} qkiln_memory_info;

/** A NULL `layout` means row-major. */
QKILN_API qkiln_status qkiln_memory_desc_create(int rank, const int64_t* dims, qkiln_data_type type, const char* layout,
                                                qkiln_memory_desc** desc);
QKILN_API qkiln_status qkiln_memory_desc_create_strided(int rank, const int64_t* dims, qkiln_data_type type,
                                                        const int64_t* strides, int64_t offset,
                                                        qkiln_memory_desc** desc);
QKILN_API qkiln_status qkiln_memory_desc_create_view(const qkiln_memory_desc* parent, const int64_t* begin,
                                                     const int64_t* dims, qkiln_memory_desc** desc);
QKILN_API void qkiln_memory_desc_destroy(qkiln_memory_desc* desc);
QKILN_API const qkiln_memory_info* qkiln_memory_desc_info(const qkiln_memory_desc* desc);
QKILN_API qkiln_status qkiln_memory_desc_offset_of(const qkiln_memory_desc* desc, const int64_t* index,
                                                   int64_t* offset);
QKILN_API int qkiln_memory_desc_equal(const qkiln_memory_desc* a, const qkiln_memory_desc* b);

/* ---- Plan ---- */

typedef int32_t qkiln_rounding;
enum {
  QKILN_ROUNDING_DIVIDE_EVEN,
  QKILN_ROUNDING_RECIPROCAL_EVEN,
  QKILN_ROUNDING_RECIPROCAL_ZERO_POINT_FIRST,
  QKILN_ROUNDING_DIVIDE_AWAY,
  QKILN_ROUNDING_RECIPROCAL_FUSED
};

QKILN_API const char* qkiln_rounding_name(qkiln_rounding rounding);
QKILN_API qkiln_status qkiln_parse_rounding(const char* name, qkiln_rounding* rounding);

/** QKILN_UNSET for no values, QKILN_PER_TENSOR for one, or a mask in which bit `i` stands for axis `i`. */
typedef int32_t qkiln_axes;
enum { QKILN_PER_TENSOR = 0 };

typedef struct qkiln_reorder_options {
  size_t struct_size;
  qkiln_axes src_scales, src_zero_points, dst_scales, dst_zero_points;
  qkiln_rounding rounding;
  int32_t sum; /**< 0 or 1. */
  qkiln_axes compensation_axes;
  int32_t compensation_factor;
} qkiln_reorder_options;

typedef struct qkiln_reorder qkiln_reorder;

/** No values, no sum and no compensation; divide_even, and a compensation factor of -1. */
QKILN_API void qkiln_reorder_options_init(qkiln_reorder_options* options, size_t struct_size);
/** `options` may be NULL. */
QKILN_API qkiln_status qkiln_reorder_create(const qkiln_engine* engine, const qkiln_memory_desc* src,
                                            const qkiln_memory_desc* dst, const qkiln_reorder_options* options,
                                            qkiln_reorder** reorder);
QKILN_API void qkiln_reorder_destroy(qkiln_reorder* reorder);
QKILN_API size_t qkiln_reorder_compensation_bytes(const qkiln_reorder* reorder);
QKILN_API const char* qkiln_reorder_kernel_name(const qkiln_reorder* reorder);

/* ---- Scales and zero points ---- */

typedef struct qkiln_reorder_values {
  size_t struct_size;
  qkiln_floats src_scales, dst_scales;
  qkiln_int32s src_zero_points, dst_zero_points;
  qkiln_affine sum;
} qkiln_reorder_values;

typedef struct qkiln_reorder_scales qkiln_reorder_scales;

/** Empty lists, and a sum with scale 1 and zero point 0. */
QKILN_API void qkiln_reorder_values_init(qkiln_reorder_values* values, size_t struct_size);
QKILN_API qkiln_status qkiln_reorder_scales_create(const qkiln_reorder* reorder, const qkiln_reorder_values* values,
                                                   qkiln_reorder_scales** scales);
/** No run takes it before qkiln_reorder_scales_update. */
QKILN_API qkiln_status qkiln_reorder_scales_create_empty(const qkiln_reorder* reorder, qkiln_reorder_scales** scales);
QKILN_API qkiln_status qkiln_reorder_scales_update(qkiln_reorder_scales* scales, const qkiln_reorder_values* values);
QKILN_API void qkiln_reorder_scales_destroy(qkiln_reorder_scales* scales);

/* ---- Running ---- */

typedef struct qkiln_reorder_buffers {
  const void* src;
  size_t src_bytes;
  void* dst;
  size_t dst_bytes;
  void* compensation;
  size_t compensation_bytes;
} qkiln_reorder_buffers;

/** `scales` is NULL for a reorder that takes no values. */
QKILN_API qkiln_status qkiln_reorder_run(const qkiln_reorder* reorder, const qkiln_reorder_buffers* buffers,
                                         const qkiln_reorder_scales* scales, const qkiln_executor* executor);
QKILN_API qkiln_status qkiln_reorder_run_part(const qkiln_reorder* reorder, const qkiln_reorder_buffers* buffers,
                                              const qkiln_reorder_scales* scales, qkiln_part part);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-use-using) */
