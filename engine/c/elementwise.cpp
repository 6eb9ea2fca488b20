#include "qkiln/elementwise.h"

#include "engine/c/boundary.h"

using namespace qkiln;
using namespace qkiln::c;

struct qkiln_elementwise {
  Elementwise object;
};

namespace {

ElementwiseDesc to_desc(const qkiln_elementwise_desc& desc) {
  return {.kind = to_enum<ElementwiseKind::multiply, QKILN_ELEMENTWISE_MULTIPLY>(desc.kind, "desc.kind"),
          .src_type = to_type(desc.src_type, "desc.src_type"),
          .dst_type = to_type(desc.dst_type, "desc.dst_type"),
          .batch = desc.batch,
          .pixels = desc.pixels,
          .channels = desc.channels,
          .b_shape = to_enum<OperandShape::per_image_and_channel, QKILN_OPERAND_PER_IMAGE_AND_CHANNEL>(desc.b_shape,
                                                                                                       "desc.b_shape"),
          .a_pixel_stride = desc.a_pixel_stride,
          .b_pixel_stride = desc.b_pixel_stride,
          .dst_pixel_stride = desc.dst_pixel_stride};
}

ElementwiseValues to_values(const qkiln_elementwise_values* given) {
  const auto values = read(given, "values");
  return {.a = to_affine(values.a),
          .b = to_affine(values.b),
          .dst = to_affine(values.dst),
          .fused_constant = to_bool(values.fused_constant, "values.fused_constant"),
          .table = {values.table, values.table_bytes},
          .multipliers = to_span(values.multipliers, "values.multipliers"),
          .addends = to_span(values.addends, "values.addends"),
          .slopes = to_span(values.slopes, "values.slopes"),
          .clip_min = to_span(values.clip_min, "values.clip_min"),
          .clip_max = to_span(values.clip_max, "values.clip_max")};
}

const Elementwise& unwrap(const qkiln_elementwise* elementwise) { return required(elementwise, "elementwise").object; }

}  // namespace

void qkiln_elementwise_desc_init(qkiln_elementwise_desc* desc, size_t struct_size) {
  qkiln_elementwise_desc defaults{};
  defaults.src_type = defaults.dst_type = QKILN_U8;
  defaults.batch = defaults.pixels = 1;
  initialize(desc, struct_size, defaults);
}

qkiln_status qkiln_elementwise_create(const qkiln_engine* engine, const qkiln_elementwise_desc* desc,
                                      qkiln_elementwise** elementwise) {
  return create(elementwise, "elementwise",
                [&] { return Elementwise(to_desc(read(desc, "desc")), to_engine(engine)); });
}

void qkiln_elementwise_destroy(qkiln_elementwise* elementwise) { delete elementwise; }

const char* qkiln_elementwise_kernel_name(const qkiln_elementwise* elementwise) {
  return value_of([&] { return unwrap(elementwise).kernel_name().c_str(); });
}

void qkiln_elementwise_values_init(qkiln_elementwise_values* values, size_t struct_size) {
  qkiln_elementwise_values defaults{};
  defaults.a.scale = defaults.b.scale = defaults.dst.scale = 1;
  initialize(values, struct_size, defaults);
}

qkiln_status qkiln_elementwise_run(const qkiln_elementwise* elementwise, const qkiln_elementwise_buffers* buffers,
                                   const qkiln_elementwise_values* values, const qkiln_executor* executor) {
  return status_of(
      [&] { unwrap(elementwise).run(to_buffers(buffers), to_values(values), CallbackExecutor(executor).get()); });
}

qkiln_status qkiln_elementwise_run_part(const qkiln_elementwise* elementwise, const qkiln_elementwise_buffers* buffers,
                                        const qkiln_elementwise_values* values, qkiln_part part) {
  return status_of([&] { unwrap(elementwise).run_part(to_buffers(buffers), to_values(values), to_part(part)); });
}
