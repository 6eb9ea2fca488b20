#include "qkiln/reorder.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/c/boundary.h"

using namespace qkiln;
using namespace qkiln::c;

struct qkiln_memory_desc {
  explicit qkiln_memory_desc(MemoryDesc desc) : object(std::move(desc)), text(to_string(object)) {
    for (const auto& block : object.blocks()) blocks.push_back({.axis = block.axis, .size = block.size});
    info = {.rank = object.rank(),
            .type = static_cast<qkiln_data_type>(object.type()),
            .dims = object.dims().data(),
            .padded_dims = object.padded_dims().data(),
            .strides = object.strides().data(),
            .blocks = blocks.data(),
            .block_count = blocks.size(),
            .offset = object.offset(),
            .size_bytes = object.size_bytes(),
            .text = text.c_str()};
  }

  MemoryDesc object;
  std::string text;
  std::vector<qkiln_block> blocks;
  qkiln_memory_info info{};
};

struct qkiln_reorder {
  Reorder object;
};

struct qkiln_reorder_scales {
  ReorderScales object;
};

namespace {

static_assert(MemoryDesc::max_rank == QKILN_MAX_RANK);

Dims to_shape(int rank, const std::int64_t* dims) {
  check_range(rank, 1, QKILN_MAX_RANK, "rank");
  return to_dims(dims, rank, "dims");
}

Rounding to_rounding(qkiln_rounding rounding, const char* name) {
  return to_enum<Rounding::reciprocal_fused, QKILN_ROUNDING_RECIPROCAL_FUSED>(rounding, name);
}

std::optional<Axes> to_axes(qkiln_axes axes, const char* name) {
  check_range(axes, QKILN_UNSET, (1 << QKILN_MAX_RANK) - 1, name);
  return axes == QKILN_UNSET ? std::nullopt : std::optional(Axes::from_mask(axes));
}

ReorderOptions to_options(const qkiln_reorder_options& given) {
  ReorderOptions options{.src_scales = to_axes(given.src_scales, "options.src_scales"),
                         .src_zero_points = to_axes(given.src_zero_points, "options.src_zero_points"),
                         .dst_scales = to_axes(given.dst_scales, "options.dst_scales"),
                         .dst_zero_points = to_axes(given.dst_zero_points, "options.dst_zero_points"),
                         .rounding = to_rounding(given.rounding, "options.rounding"),
                         .sum = to_bool(given.sum, "options.sum")};
  if (const auto axes = to_axes(given.compensation_axes, "options.compensation_axes")) {
    options.compensation = {.axes = *axes, .factor = given.compensation_factor};
  }
  return options;
}

ReorderValues to_values(const qkiln_reorder_values* given) {
  const auto values = read(given, "values");
  return {.src_scales = to_span(values.src_scales, "values.src_scales"),
          .src_zero_points = to_span(values.src_zero_points, "values.src_zero_points"),
          .dst_scales = to_span(values.dst_scales, "values.dst_scales"),
          .dst_zero_points = to_span(values.dst_zero_points, "values.dst_zero_points"),
          .sum = to_affine(values.sum)};
}

ReorderBuffers to_buffers(const qkiln_reorder_buffers* buffers) {
  const auto& [src, src_bytes, dst, dst_bytes, compensation, compensation_bytes] = required(buffers, "buffers");
  return {.src = {src, src_bytes}, .dst = {dst, dst_bytes}, .compensation = {compensation, compensation_bytes}};
}

const Reorder& unwrap(const qkiln_reorder* reorder) { return required(reorder, "reorder").object; }

}  // namespace

qkiln_status qkiln_memory_desc_create(int rank, const int64_t* dims, qkiln_data_type type, const char* layout,
                                      qkiln_memory_desc** desc) {
  return create(desc, "desc", [&] {
    const Dims shape = to_shape(rank, dims);
    return layout ? MemoryDesc(shape, to_type(type, "type"), layout) : MemoryDesc(shape, to_type(type, "type"));
  });
}

qkiln_status qkiln_memory_desc_create_strided(int rank, const int64_t* dims, qkiln_data_type type,
                                              const int64_t* strides, int64_t offset, qkiln_memory_desc** desc) {
  return create(desc, "desc", [&] {
    const Dims shape = to_shape(rank, dims);
    return MemoryDesc::strided(shape, to_type(type, "type"), to_dims(strides, rank, "strides"), offset);
  });
}

qkiln_status qkiln_memory_desc_create_view(const qkiln_memory_desc* parent, const int64_t* begin, const int64_t* dims,
                                           qkiln_memory_desc** desc) {
  return create(desc, "desc", [&] {
    const MemoryDesc& whole = required(parent, "parent").object;
    return whole.view(to_dims(begin, whole.rank(), "begin"), to_dims(dims, whole.rank(), "dims"));
  });
}

void qkiln_memory_desc_destroy(qkiln_memory_desc* desc) { delete desc; }

const qkiln_memory_info* qkiln_memory_desc_info(const qkiln_memory_desc* desc) {
  return value_of([&] { return &required(desc, "desc").info; });
}

qkiln_status qkiln_memory_desc_offset_of(const qkiln_memory_desc* desc, const int64_t* index, int64_t* offset) {
  return produce(offset, "offset", [&] {
    const MemoryDesc& memory = required(desc, "desc").object;
    return memory.offset_of(to_dims(index, memory.rank(), "index"));
  });
}

int qkiln_memory_desc_equal(const qkiln_memory_desc* a, const qkiln_memory_desc* b) {
  return value_of([&] { return required(a, "a").object == required(b, "b").object; });
}

const char* qkiln_rounding_name(qkiln_rounding rounding) {
  return value_of([&] { return to_string(to_rounding(rounding, "rounding")).data(); });
}

qkiln_status qkiln_parse_rounding(const char* name, qkiln_rounding* rounding) {
  return produce(rounding, "rounding",
                 [&] { return static_cast<qkiln_rounding>(parse_rounding(&required(name, "name"))); });
}

void qkiln_reorder_options_init(qkiln_reorder_options* options, size_t struct_size) {
  qkiln_reorder_options defaults{};
  defaults.src_scales = QKILN_UNSET;
  defaults.src_zero_points = QKILN_UNSET;
  defaults.dst_scales = QKILN_UNSET;
  defaults.dst_zero_points = QKILN_UNSET;
  defaults.compensation_axes = QKILN_UNSET;
  defaults.compensation_factor = -1;
  initialize(options, struct_size, defaults);
}

qkiln_status qkiln_reorder_create(const qkiln_engine* engine, const qkiln_memory_desc* src,
                                  const qkiln_memory_desc* dst, const qkiln_reorder_options* options,
                                  qkiln_reorder** reorder) {
  return create(reorder, "reorder", [&] {
    return Reorder(required(src, "src").object, required(dst, "dst").object,
                   options ? to_options(read(options, "options")) : ReorderOptions(), to_engine(engine));
  });
}

void qkiln_reorder_destroy(qkiln_reorder* reorder) { delete reorder; }

size_t qkiln_reorder_compensation_bytes(const qkiln_reorder* reorder) {
  return value_of([&] { return unwrap(reorder).compensation_bytes(); });
}

const char* qkiln_reorder_kernel_name(const qkiln_reorder* reorder) {
  return value_of([&] { return unwrap(reorder).kernel_name().c_str(); });
}

void qkiln_reorder_values_init(qkiln_reorder_values* values, size_t struct_size) {
  qkiln_reorder_values defaults{};
  defaults.sum.scale = 1;
  initialize(values, struct_size, defaults);
}

qkiln_status qkiln_reorder_scales_create(const qkiln_reorder* reorder, const qkiln_reorder_values* values,
                                         qkiln_reorder_scales** scales) {
  return create(scales, "scales", [&] { return ReorderScales(unwrap(reorder), to_values(values)); });
}

qkiln_status qkiln_reorder_scales_create_empty(const qkiln_reorder* reorder, qkiln_reorder_scales** scales) {
  return create(scales, "scales", [&] { return ReorderScales(unwrap(reorder)); });
}

qkiln_status qkiln_reorder_scales_update(qkiln_reorder_scales* scales, const qkiln_reorder_values* values) {
  return status_of([&] { required(scales, "scales").object.update(to_values(values)); });
}

void qkiln_reorder_scales_destroy(qkiln_reorder_scales* scales) { delete scales; }

qkiln_status qkiln_reorder_run(const qkiln_reorder* reorder, const qkiln_reorder_buffers* buffers,
                               const qkiln_reorder_scales* scales, const qkiln_executor* executor) {
  return status_of([&] {
    const ReorderScales none;
    unwrap(reorder).run(to_buffers(buffers), scales ? scales->object : none, CallbackExecutor(executor).get());
  });
}

qkiln_status qkiln_reorder_run_part(const qkiln_reorder* reorder, const qkiln_reorder_buffers* buffers,
                                    const qkiln_reorder_scales* scales, qkiln_part part) {
  return status_of([&] {
    const ReorderScales none;
    unwrap(reorder).run_part(to_buffers(buffers), scales ? scales->object : none, to_part(part));
  });
}
