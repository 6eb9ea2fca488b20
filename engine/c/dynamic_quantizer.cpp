#include "qkiln/dynamic_quantizer.h"

#include "engine/c/boundary.h"

using namespace qkiln;
using namespace qkiln::c;

struct qkiln_dynamic_quantizer {
  DynamicQuantizer object;
};

namespace {

DynamicQuantizerDesc to_desc(const qkiln_dynamic_quantizer_desc& desc) {
  return {.rows = desc.rows,
          .columns = desc.columns,
          .granularity = to_granularity(desc.granularity),
          .src_row_stride = desc.src_row_stride,
          .dst_row_stride = desc.dst_row_stride};
}

DynamicQuantizerBuffers to_buffers(const qkiln_dynamic_quantizer_buffers* buffers) {
  const auto& [src, src_bytes, dst, dst_bytes, affines, count] = required(buffers, "buffers");
  return {
      .src = {src, src_bytes}, .dst = {dst, dst_bytes}, .affines = to_twins<Affine>(affines, count, "buffers.affines")};
}

const DynamicQuantizer& unwrap(const qkiln_dynamic_quantizer* quantizer) {
  return required(quantizer, "quantizer").object;
}

}  // namespace

void qkiln_dynamic_quantizer_desc_init(qkiln_dynamic_quantizer_desc* desc, size_t struct_size) {
  qkiln_dynamic_quantizer_desc defaults{};
  defaults.rows = 1;
  initialize(desc, struct_size, defaults);
}

qkiln_status qkiln_dynamic_quantizer_create(const qkiln_engine* engine, const qkiln_dynamic_quantizer_desc* desc,
                                            qkiln_dynamic_quantizer** quantizer) {
  return create(quantizer, "quantizer",
                [&] { return DynamicQuantizer(to_desc(read(desc, "desc")), to_engine(engine)); });
}

void qkiln_dynamic_quantizer_destroy(qkiln_dynamic_quantizer* quantizer) { delete quantizer; }

const char* qkiln_dynamic_quantizer_kernel_name(const qkiln_dynamic_quantizer* quantizer) {
  return value_of([&] { return unwrap(quantizer).kernel_name().c_str(); });
}

qkiln_status qkiln_dynamic_quantizer_run(const qkiln_dynamic_quantizer* quantizer,
                                         const qkiln_dynamic_quantizer_buffers* buffers,
                                         const qkiln_executor* executor) {
  return status_of([&] { unwrap(quantizer).run(to_buffers(buffers), CallbackExecutor(executor).get()); });
}

qkiln_status qkiln_dynamic_quantizer_run_part(const qkiln_dynamic_quantizer* quantizer,
                                              const qkiln_dynamic_quantizer_buffers* buffers, qkiln_part part) {
  return status_of([&] { unwrap(quantizer).run_part(to_buffers(buffers), to_part(part)); });
}
