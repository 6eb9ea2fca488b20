/* Matrix products. Part of qkiln/qkiln.h, which gives the conventions. */
#pragma once

/* NOLINTBEGIN(modernize-use-using): this is C. */

#include "qkiln/c/convolution.h"
#include "qkiln/c/dynamic_quantizer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Weights ---- */

typedef int32_t qkiln_matrix_order;
enum { QKILN_KN, QKILN_NK };

typedef struct qkiln_matrix_desc {
  size_t struct_size;
  qkiln_data_type type;
  qkiln_matrix_order order;
  int64_t depth, columns, stride;
  qkiln_int32s zero_points;
  int64_t expected_rows;
} qkiln_matrix_desc;

typedef struct qkiln_packed_matrix qkiln_packed_matrix;

/** s8 in KN order, without gaps. */
QKILN_API void qkiln_matrix_desc_init(qkiln_matrix_desc* desc, size_t struct_size);
QKILN_API qkiln_status qkiln_packed_matrix_create(const qkiln_engine* engine, const qkiln_matrix_desc* desc,
                                                  const void* weights, size_t weights_bytes,
                                                  const qkiln_executor* executor, qkiln_packed_matrix** packed);
QKILN_API void qkiln_packed_matrix_destroy(qkiln_packed_matrix* packed);
QKILN_API size_t qkiln_packed_matrix_size_bytes(const qkiln_packed_matrix* packed);

/* ---- Plan ---- */

typedef struct qkiln_matmul_desc {
  size_t struct_size;
  int64_t batch, rows;
  qkiln_data_type src_type, dst_type;
  qkiln_rescale rescale;
  qkiln_activation activation;
  qkiln_granularity granularity;
  int64_t src_row_stride, dst_row_stride;
  /** QKILN_UNSET where the matrices simply follow each other. */
  int64_t src_batch_stride, weights_batch_stride, dst_batch_stride;
} qkiln_matmul_desc;

typedef struct qkiln_matmul qkiln_matmul;

/** One matrix of one row, u8 to u8, floating rescale, no activation and no gaps. */
QKILN_API void qkiln_matmul_desc_init(qkiln_matmul_desc* desc, size_t struct_size);
QKILN_API qkiln_status qkiln_matmul_create(const qkiln_packed_matrix* weights, const qkiln_matmul_desc* desc,
                                           qkiln_matmul** matmul);
/** For weights that come with each call. */
QKILN_API qkiln_status qkiln_matmul_create_unpacked(const qkiln_engine* engine, const qkiln_matrix_desc* weights,
                                                    const qkiln_matmul_desc* desc, qkiln_matmul** matmul);
QKILN_API void qkiln_matmul_destroy(qkiln_matmul* matmul);
QKILN_API qkiln_status qkiln_matmul_scratch_bytes(const qkiln_matmul* matmul, int concurrency, size_t* bytes);
QKILN_API const char* qkiln_matmul_kernel_name(const qkiln_matmul* matmul);

/** With NULL for `values`, no run takes it before qkiln_quantization_update. */
QKILN_API qkiln_status qkiln_matmul_quantization_create(const qkiln_matmul* matmul,
                                                        const qkiln_quantization_values* values,
                                                        qkiln_quantization** quantization);

/* ---- Running ---- */

typedef struct qkiln_matmul_buffers {
  const void* src;
  size_t src_bytes;
  const void* weights;
  size_t weights_bytes;
  void* dst;
  size_t dst_bytes;
  void* scratch;
  size_t scratch_bytes;
  const qkiln_affine* src_affines;
  size_t src_affines_count;
} qkiln_matmul_buffers;

QKILN_API qkiln_status qkiln_matmul_run(const qkiln_matmul* matmul, const qkiln_matmul_buffers* buffers,
                                        const qkiln_quantization* quantization, const qkiln_executor* executor);
QKILN_API qkiln_status qkiln_matmul_run_part(const qkiln_matmul* matmul, const qkiln_matmul_buffers* buffers,
                                             const qkiln_quantization* quantization, qkiln_part part);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-use-using) */
