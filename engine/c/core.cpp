#include <algorithm>
#include <array>
#include <limits>
#include <string>

#include "engine/c/boundary.h"
#include "qkiln/thread_pool.h"
#include "qkiln/tiles.h"

using namespace qkiln;
using namespace qkiln::c;

struct qkiln_thread_pool {
  explicit qkiln_thread_pool(int threads) : pool(threads) {}

  static void parallel_for(void* pool, int count, qkiln_task task, void* task_context) {
    static_cast<ThreadPool*>(pool)->parallel_for(count, [=](int index) { task(task_context, index); });
  }

  ThreadPool pool;
  qkiln_executor executor{.concurrency = pool.concurrency(), .parallel_for = parallel_for, .context = &pool};
};

namespace {

constexpr auto max_int64 = std::numeric_limits<std::int64_t>::max();

using Grid = TileGrid<QKILN_MAX_TILE_RANK>;

Isa to_isa(qkiln_isa isa, const char* name) { return to_enum<Isa::avx512, QKILN_ISA_AVX512>(isa, name); }

EngineOptions to_options(const qkiln_engine_options& given) {
  EngineOptions options;
  if (given.max_isa != QKILN_UNSET) options.max_isa = to_isa(given.max_isa, "options.max_isa");
  if (given.perf_map != QKILN_UNSET) options.perf_map = to_bool(given.perf_map, "options.perf_map");
  if (given.cache_bytes != QKILN_UNSET) {
    check_range(given.cache_bytes, 0, max_int64, "options.cache_bytes");
    options.cache_bytes = given.cache_bytes;
  }
  if (given.dump_dir != nullptr) options.dump_dir = given.dump_dir;
  if (given.log != nullptr) {
    options.log = [given](std::string_view line) { given.log(given.log_context, std::string(line).c_str()); };
  }
  return options;
}

/// Axes of extent 1 fill the grid up to the highest rank.
Grid to_grid(const qkiln_tile_grid* grid) {
  check_range(required(grid, "grid").rank, 1, QKILN_MAX_TILE_RANK, "grid.rank");
  Grid::Sizes extents{1, 1, 1, 1};
  Grid::Sizes tile_sizes{1, 1, 1, 1};
  std::copy_n(grid->extents, grid->rank, extents.begin());
  std::copy_n(grid->tile_sizes, grid->rank, tile_sizes.begin());
  return {extents, tile_sizes};
}

qkiln_range from_range(Range range) { return {.begin = range.begin, .end = range.end}; }

auto to_body(qkiln_tile_body body, void* context) {
  if (body == nullptr) refuse_null("body");
  return [=](const Grid::Tile& tile) {
    std::array<qkiln_range, QKILN_MAX_TILE_RANK> ranges{};
    std::ranges::transform(tile, ranges.begin(), from_range);
    body(context, ranges.data());
  };
}

}  // namespace

const char* qkiln_last_error() { return last_error(); }

const char* qkiln_version() { return version().data(); }

int qkiln_data_type_size(qkiln_data_type type) {
  return value_of([&] { return size_of(to_type(type, "type")); });
}

const char* qkiln_data_type_name(qkiln_data_type type) {
  return value_of([&] { return to_string(to_type(type, "type")).data(); });
}

qkiln_status qkiln_parse_data_type(const char* name, qkiln_data_type* type) {
  return produce(type, "type", [&] { return static_cast<qkiln_data_type>(parse_data_type(&required(name, "name"))); });
}

qkiln_status qkiln_same_padding(int spatial_rank, const int64_t* input, const int64_t* kernel, const int64_t* stride,
                                const int64_t* dilation, qkiln_odd_pixel odd_pixel, qkiln_padding* padding) {
  return produce(padding, "padding", [&] {
    const int rank = to_spatial_rank(spatial_rank);
    const Padding same = same_padding(to_dims(input, rank, "input"), to_dims(kernel, rank, "kernel"),
                                      to_optional_dims(stride, rank), to_optional_dims(dilation, rank),
                                      to_enum<OddPixel::begin, QKILN_ODD_PIXEL_BEGIN>(odd_pixel, "odd_pixel"));
    qkiln_padding result{};
    std::ranges::copy(same.begin, result.begin);
    std::ranges::copy(same.end, result.end);
    return result;
  });
}

const char* qkiln_isa_name(qkiln_isa isa) {
  return value_of([&] { return to_string(to_isa(isa, "isa")).data(); });
}

qkiln_status qkiln_parse_isa(const char* name, qkiln_isa* isa) {
  return produce(isa, "isa", [&] { return static_cast<qkiln_isa>(parse_isa(&required(name, "name"))); });
}

void qkiln_engine_options_init(qkiln_engine_options* options, size_t struct_size) {
  qkiln_engine_options defaults{};
  defaults.max_isa = QKILN_UNSET;
  defaults.perf_map = QKILN_UNSET;
  defaults.cache_bytes = QKILN_UNSET;
  initialize(options, struct_size, defaults);
}

qkiln_status qkiln_engine_create(const qkiln_engine_options* options, qkiln_engine** engine) {
  return create(engine, "engine", [&] { return options ? Engine(to_options(read(options, "options"))) : Engine(); });
}

void qkiln_engine_destroy(qkiln_engine* engine) { delete engine; }

qkiln_status qkiln_engine_isa(const qkiln_engine* engine, qkiln_isa* isa) {
  return produce(isa, "isa", [&] { return static_cast<qkiln_isa>(to_engine(engine).isa()); });
}

const char* qkiln_engine_isa_reason(const qkiln_engine* engine) {
  return value_of([&] { return to_engine(engine).isa_reason().c_str(); });
}

int qkiln_engine_isa_available(const qkiln_engine* engine, qkiln_isa isa) {
  return value_of([&] { return std::ranges::count(to_engine(engine).available_isas(), to_isa(isa, "isa")) > 0; });
}

const char* qkiln_engine_cpu_name(const qkiln_engine* engine) {
  return value_of([&] { return to_engine(engine).cpu_name().c_str(); });
}

qkiln_status qkiln_engine_cache_stats(const qkiln_engine* engine, qkiln_cache_stats* stats) {
  return produce(stats, "stats", [&] {
    const auto [hits, misses, evictions, entries, bytes, budget] = to_engine(engine).cache_stats();
    return qkiln_cache_stats{hits, misses, evictions, entries, bytes, budget};
  });
}

qkiln_status qkiln_thread_pool_create(int threads, qkiln_thread_pool** pool) {
  return create(pool, "pool", [&] { return threads; });
}

void qkiln_thread_pool_destroy(qkiln_thread_pool* pool) { delete pool; }

const qkiln_executor* qkiln_thread_pool_executor(const qkiln_thread_pool* pool) {
  return value_of([&] { return &required(pool, "pool").executor; });
}

qkiln_status qkiln_share_of(int64_t total, qkiln_part part, qkiln_range* share) {
  return produce(share, "share", [&] {
    check_range(total, 0, max_int64, "total");
    return from_range(share_of(total, to_part(part)));
  });
}

qkiln_status qkiln_tiles_run(const qkiln_tile_grid* grid, qkiln_tile_body body, void* context,
                             const qkiln_executor* executor) {
  return status_of([&] { parallel_for(CallbackExecutor(executor).get(), to_grid(grid), to_body(body, context)); });
}

qkiln_status qkiln_tiles_run_part(const qkiln_tile_grid* grid, qkiln_tile_body body, void* context, qkiln_part part) {
  return status_of([&] {
    const Grid tiles = to_grid(grid);
    tiles.for_each(share_of(tiles.count(), to_part(part)), to_body(body, context));
  });
}
