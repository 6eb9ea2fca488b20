#include "qkiln/pooling.h"

#include <algorithm>

#include "engine/c/boundary.h"

using namespace qkiln;
using namespace qkiln::c;

struct qkiln_pooling {
  Pooling object;
};

namespace {

PoolingDesc to_desc(const qkiln_pooling_desc& desc) {
  const int rank = to_spatial_rank(desc.spatial_rank);
  return {.kind = to_enum<PoolingKind::rescaled_average_with_padding, QKILN_POOLING_RESCALED_AVERAGE_WITH_PADDING>(
              desc.kind, "desc.kind"),
          .type = to_type(desc.type, "desc.type"),
          .batch = desc.batch,
          .channels = desc.channels,
          .input = to_dims(desc.input, rank, "desc.input"),
          .window = to_dims_unless_all(0, desc.window, rank),
          .stride = to_dims_unless_all(1, desc.stride, rank),
          .dilation = to_dims_unless_all(1, desc.dilation, rank),
          .padding = to_padding(desc.padding, rank),
          .src_pixel_stride = desc.src_pixel_stride,
          .dst_pixel_stride = desc.dst_pixel_stride};
}

const Pooling& unwrap(const qkiln_pooling* pooling) { return required(pooling, "pooling").object; }

}  // namespace

void qkiln_pooling_desc_init(qkiln_pooling_desc* desc, size_t struct_size) {
  qkiln_pooling_desc defaults{};
  defaults.type = QKILN_U8;
  defaults.batch = 1;
  std::ranges::fill(defaults.stride, 1);
  std::ranges::fill(defaults.dilation, 1);
  initialize(desc, struct_size, defaults);
}

qkiln_status qkiln_pooling_create(const qkiln_engine* engine, const qkiln_pooling_desc* desc, qkiln_pooling** pooling) {
  return create(pooling, "pooling", [&] { return Pooling(to_desc(read(desc, "desc")), to_engine(engine)); });
}

void qkiln_pooling_destroy(qkiln_pooling* pooling) { delete pooling; }

const int64_t* qkiln_pooling_output_shape(const qkiln_pooling* pooling) {
  return value_of([&] { return unwrap(pooling).output_shape().data(); });
}

size_t qkiln_pooling_src_bytes(const qkiln_pooling* pooling) {
  return value_of([&] { return unwrap(pooling).src_bytes(); });
}

size_t qkiln_pooling_dst_bytes(const qkiln_pooling* pooling) {
  return value_of([&] { return unwrap(pooling).dst_bytes(); });
}

const char* qkiln_pooling_kernel_name(const qkiln_pooling* pooling) {
  return value_of([&] { return unwrap(pooling).kernel_name().c_str(); });
}

void qkiln_pooling_values_init(qkiln_pooling_values* values, size_t struct_size) {
  qkiln_pooling_values defaults{};
  defaults.src.scale = defaults.dst.scale = 1;
  initialize(values, struct_size, defaults);
}

qkiln_status qkiln_pooling_run(const qkiln_pooling* pooling, const qkiln_pooling_buffers* buffers,
                               const qkiln_pooling_values* values, const qkiln_executor* executor) {
  return status_of(
      [&] { unwrap(pooling).run(to_buffers(buffers), to_values(values), CallbackExecutor(executor).get()); });
}

qkiln_status qkiln_pooling_run_part(const qkiln_pooling* pooling, const qkiln_pooling_buffers* buffers,
                                    const qkiln_pooling_values* values, qkiln_part part) {
  return status_of([&] { unwrap(pooling).run_part(to_buffers(buffers), to_values(values), to_part(part)); });
}
