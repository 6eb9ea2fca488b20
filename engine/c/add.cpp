#include "qkiln/add.h"

#include "engine/c/boundary.h"

using namespace qkiln;
using namespace qkiln::c;

struct qkiln_add {
  Add object;
};

namespace {

AddDesc to_desc(const qkiln_add_desc& desc) {
  return {.type = to_type(desc.type, "desc.type"),
          .pixels = desc.pixels,
          .channels = desc.channels,
          .a_pixel_stride = desc.a_pixel_stride,
          .b_pixel_stride = desc.b_pixel_stride,
          .dst_pixel_stride = desc.dst_pixel_stride};
}

const Add& unwrap(const qkiln_add* add) { return required(add, "add").object; }

}  // namespace

void qkiln_add_desc_init(qkiln_add_desc* desc, size_t struct_size) {
  qkiln_add_desc defaults{};
  defaults.type = QKILN_U8;
  defaults.pixels = 1;
  initialize(desc, struct_size, defaults);
}

qkiln_status qkiln_add_create(const qkiln_engine* engine, const qkiln_add_desc* desc, qkiln_add** add) {
  return create(add, "add", [&] { return Add(to_desc(read(desc, "desc")), to_engine(engine)); });
}

void qkiln_add_destroy(qkiln_add* add) { delete add; }

const char* qkiln_add_kernel_name(const qkiln_add* add) {
  return value_of([&] { return unwrap(add).kernel_name().c_str(); });
}

void qkiln_add_values_init(qkiln_add_values* values, size_t struct_size) {
  qkiln_add_values defaults{};
  defaults.a.scale = defaults.b.scale = defaults.dst.scale = 1;
  initialize(values, struct_size, defaults);
}

qkiln_status qkiln_add_run(const qkiln_add* add, const qkiln_add_buffers* buffers, const qkiln_add_values* values,
                           const qkiln_executor* executor) {
  return status_of([&] { unwrap(add).run(to_buffers(buffers), to_values(values), CallbackExecutor(executor).get()); });
}

qkiln_status qkiln_add_run_part(const qkiln_add* add, const qkiln_add_buffers* buffers, const qkiln_add_values* values,
                                qkiln_part part) {
  return status_of([&] { unwrap(add).run_part(to_buffers(buffers), to_values(values), to_part(part)); });
}
