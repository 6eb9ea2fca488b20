/* Dynamic quantization. Part of qkiln/qkiln.h, which gives the conventions. */
#pragma once

/* NOLINTBEGIN(modernize-use-using): this is C. */

#include "qkiln/c/core.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t qkiln_granularity;
enum { QKILN_GRANULARITY_PER_TENSOR, QKILN_GRANULARITY_PER_ROW };

typedef struct qkiln_dynamic_quantizer_desc {
  size_t struct_size;
  int64_t rows, columns;
  qkiln_granularity granularity;
  int64_t src_row_stride, dst_row_stride;
} qkiln_dynamic_quantizer_desc;

typedef struct qkiln_dynamic_quantizer_buffers {
  const void* src;
  size_t src_bytes;
  void* dst;
  size_t dst_bytes;
  qkiln_affine* affines;
  size_t affines_count;
} qkiln_dynamic_quantizer_buffers;

typedef struct qkiln_dynamic_quantizer qkiln_dynamic_quantizer;

/** One row, per tensor. */
QKILN_API void qkiln_dynamic_quantizer_desc_init(qkiln_dynamic_quantizer_desc* desc, size_t struct_size);
QKILN_API qkiln_status qkiln_dynamic_quantizer_create(const qkiln_engine* engine,
                                                      const qkiln_dynamic_quantizer_desc* desc,
                                                      qkiln_dynamic_quantizer** quantizer);
QKILN_API void qkiln_dynamic_quantizer_destroy(qkiln_dynamic_quantizer* quantizer);
QKILN_API const char* qkiln_dynamic_quantizer_kernel_name(const qkiln_dynamic_quantizer* quantizer);

QKILN_API qkiln_status qkiln_dynamic_quantizer_run(const qkiln_dynamic_quantizer* quantizer,
                                                   const qkiln_dynamic_quantizer_buffers* buffers,
                                                   const qkiln_executor* executor);
QKILN_API qkiln_status qkiln_dynamic_quantizer_run_part(const qkiln_dynamic_quantizer* quantizer,
                                                        const qkiln_dynamic_quantizer_buffers* buffers,
                                                        qkiln_part part);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-use-using) */
