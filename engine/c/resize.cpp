#include "qkiln/resize.h"

#include "engine/c/boundary.h"

using namespace qkiln;
using namespace qkiln::c;

struct qkiln_resize {
  Resize object;
};

namespace {

ResizeDesc to_desc(const qkiln_resize_desc& desc) {
  const int rank = to_spatial_rank(desc.spatial_rank);
  check_range(static_cast<std::int64_t>(desc.scales.count), 0, rank, "desc.scales.count");
  const auto scales = to_span(desc.scales, "desc.scales");
  return {.mode = to_enum<ResizeMode::linear, QKILN_RESIZE_LINEAR>(desc.mode, "desc.mode"),
          .coordinates = to_enum<Coordinates::tf_half_pixel_for_nn, QKILN_TF_HALF_PIXEL_FOR_NN>(desc.coordinates,
                                                                                                "desc.coordinates"),
          .type = to_type(desc.type, "desc.type"),
          .batch = desc.batch,
          .channels = desc.channels,
          .input = to_dims(desc.input, rank, "desc.input"),
          .output = to_dims(desc.output, rank, "desc.output"),
          .scales = {scales.begin(), scales.end()},
          .src_pixel_stride = desc.src_pixel_stride,
          .dst_pixel_stride = desc.dst_pixel_stride};
}

const Resize& unwrap(const qkiln_resize* resize) { return required(resize, "resize").object; }

}  // namespace

void qkiln_resize_desc_init(qkiln_resize_desc* desc, size_t struct_size) {
  qkiln_resize_desc defaults{};
  defaults.type = QKILN_U8;
  defaults.batch = 1;
  initialize(desc, struct_size, defaults);
}

qkiln_status qkiln_resize_create(const qkiln_engine* engine, const qkiln_resize_desc* desc, qkiln_resize** resize) {
  return create(resize, "resize", [&] { return Resize(to_desc(read(desc, "desc")), to_engine(engine)); });
}

void qkiln_resize_destroy(qkiln_resize* resize) { delete resize; }

size_t qkiln_resize_src_bytes(const qkiln_resize* resize) {
  return value_of([&] { return unwrap(resize).src_bytes(); });
}

size_t qkiln_resize_dst_bytes(const qkiln_resize* resize) {
  return value_of([&] { return unwrap(resize).dst_bytes(); });
}

const char* qkiln_resize_kernel_name(const qkiln_resize* resize) {
  return value_of([&] { return unwrap(resize).kernel_name().c_str(); });
}

void qkiln_resize_values_init(qkiln_resize_values* values, size_t struct_size) {
  qkiln_pooling_values_init(values, struct_size);
}

qkiln_status qkiln_resize_run(const qkiln_resize* resize, const qkiln_resize_buffers* buffers,
                              const qkiln_resize_values* values, const qkiln_executor* executor) {
  return status_of(
      [&] { unwrap(resize).run(to_buffers(buffers), to_values(values), CallbackExecutor(executor).get()); });
}

qkiln_status qkiln_resize_run_part(const qkiln_resize* resize, const qkiln_resize_buffers* buffers,
                                   const qkiln_resize_values* values, qkiln_part part) {
  return status_of([&] { unwrap(resize).run_part(to_buffers(buffers), to_values(values), to_part(part)); });
}
