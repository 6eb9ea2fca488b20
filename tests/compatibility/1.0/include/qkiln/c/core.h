/* Errors, types, the engine and threads. Part of qkiln/qkiln.h, which gives the conventions. */
#pragma once

/* NOLINTBEGIN(modernize-use-using, modernize-deprecated-headers): this is C. */

#include <stddef.h>
#include <stdint.h>

#include "qkiln/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors and types ---- */

typedef int32_t qkiln_status;
enum { QKILN_OK, QKILN_INVALID_ARGUMENT, QKILN_UNSUPPORTED, QKILN_OUT_OF_MEMORY, QKILN_SYSTEM_ERROR, QKILN_INTERNAL };

/** The message of the calling thread's latest failure, or "". It lasts until that thread's next failure. */
QKILN_API const char* qkiln_last_error(void);
QKILN_API const char* qkiln_version(void);

/** Marks an optional field as not given. */
enum { QKILN_UNSET = -1 };
enum { QKILN_MAX_SPATIAL_RANK = 3, QKILN_MAX_TILE_RANK = 4, QKILN_MAX_RANK = 8 };

typedef int32_t qkiln_data_type;
enum { QKILN_F32, QKILN_F16, QKILN_BF16, QKILN_S32, QKILN_S16, QKILN_S8, QKILN_U8 };

QKILN_API int qkiln_data_type_size(qkiln_data_type type);
QKILN_API const char* qkiln_data_type_name(qkiln_data_type type);
QKILN_API qkiln_status qkiln_parse_data_type(const char* name, qkiln_data_type* type);

typedef struct qkiln_affine {
  float scale;
  int32_t zero_point;
} qkiln_affine;

/** A list of values. They are copied by the call that takes them. */
typedef struct qkiln_floats {
  const float* data;
  size_t count;
} qkiln_floats;

typedef struct qkiln_int32s {
  const int32_t* data;
  size_t count;
} qkiln_int32s;

typedef struct qkiln_padding {
  int64_t begin[QKILN_MAX_SPATIAL_RANK], end[QKILN_MAX_SPATIAL_RANK];
} qkiln_padding;

typedef int32_t qkiln_odd_pixel;
enum { QKILN_ODD_PIXEL_END, QKILN_ODD_PIXEL_BEGIN };

/** `stride` and `dilation` may be NULL, for 1. */
QKILN_API qkiln_status qkiln_same_padding(int spatial_rank, const int64_t* input, const int64_t* kernel,
                                          const int64_t* stride, const int64_t* dilation, qkiln_odd_pixel odd_pixel,
                                          qkiln_padding* padding);

/* ---- Engine ---- */

typedef int32_t qkiln_isa;
enum { QKILN_ISA_PORTABLE, QKILN_ISA_SSE41, QKILN_ISA_AVX2, QKILN_ISA_AVX_VNNI, QKILN_ISA_AVX512_VNNI };

QKILN_API const char* qkiln_isa_name(qkiln_isa isa);
QKILN_API qkiln_status qkiln_parse_isa(const char* name, qkiln_isa* isa);

/** What is left at QKILN_UNSET or NULL comes from the environment. */
typedef struct qkiln_engine_options {
  size_t struct_size;
  qkiln_isa max_isa;
  int32_t perf_map; /**< 0 or 1. */
  int64_t cache_bytes;
  const char* dump_dir;
  void (*log)(void* context, const char* line);
  void* log_context; /**< Must last as long as the engine and any weights that it packed. */
} qkiln_engine_options;

typedef struct qkiln_cache_stats {
  uint64_t hits, misses, evictions;
  size_t entries, bytes, budget;
} qkiln_cache_stats;

typedef struct qkiln_engine qkiln_engine;

QKILN_API void qkiln_engine_options_init(qkiln_engine_options* options, size_t struct_size);
/** `options` may be NULL. */
QKILN_API qkiln_status qkiln_engine_create(const qkiln_engine_options* options, qkiln_engine** engine);
QKILN_API void qkiln_engine_destroy(qkiln_engine* engine);
QKILN_API qkiln_status qkiln_engine_isa(const qkiln_engine* engine, qkiln_isa* isa);
QKILN_API const char* qkiln_engine_isa_reason(const qkiln_engine* engine);
/** Whether this process can run the backend, whatever the engine's limit. */
QKILN_API int qkiln_engine_isa_available(const qkiln_engine* engine, qkiln_isa isa);
QKILN_API const char* qkiln_engine_cpu_name(const qkiln_engine* engine);
QKILN_API qkiln_status qkiln_engine_cache_stats(const qkiln_engine* engine, qkiln_cache_stats* stats);

/* ---- Threads ---- */

typedef void (*qkiln_task)(void* task_context, int index);

typedef struct qkiln_executor {
  int concurrency; /**< The most tasks that are worth making, at least 1. */
  /** Calls `task(task_context, i)` once for each `i` in [0, count), in any order, and returns when all are done. */
  void (*parallel_for)(void* context, int count, qkiln_task task, void* task_context);
  void* context;
} qkiln_executor;

typedef struct qkiln_thread_pool qkiln_thread_pool;

/** With 0, as many threads as the affinity mask and the cgroup's CPU quota allow. */
QKILN_API qkiln_status qkiln_thread_pool_create(int threads, qkiln_thread_pool** pool);
QKILN_API void qkiln_thread_pool_destroy(qkiln_thread_pool* pool);
QKILN_API const qkiln_executor* qkiln_thread_pool_executor(const qkiln_thread_pool* pool);

/** One of `count` shares of a job, for a caller that is already inside a parallel region. */
typedef struct qkiln_part {
  int index, count;
} qkiln_part;

/** The indices [begin, end). */
typedef struct qkiln_range {
  int64_t begin, end;
} qkiln_range;

typedef struct qkiln_tile_grid {
  int32_t rank;
  int64_t extents[QKILN_MAX_TILE_RANK];
  int64_t tile_sizes[QKILN_MAX_TILE_RANK];
} qkiln_tile_grid;

/** `tile` has one range per axis. */
typedef void (*qkiln_tile_body)(void* context, const qkiln_range* tile);

QKILN_API qkiln_status qkiln_share_of(int64_t total, qkiln_part part, qkiln_range* share);
QKILN_API qkiln_status qkiln_tiles_run(const qkiln_tile_grid* grid, qkiln_tile_body body, void* context,
                                       const qkiln_executor* executor);
QKILN_API qkiln_status qkiln_tiles_run_part(const qkiln_tile_grid* grid, qkiln_tile_body body, void* context,
                                            qkiln_part part);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-use-using, modernize-deprecated-headers) */
