#include "qkiln/normalization.h"

#include "engine/c/boundary.h"

using namespace qkiln;
using namespace qkiln::c;

struct qkiln_normalization {
  Normalization object;
};

namespace {

NormalizationDesc to_desc(const qkiln_normalization_desc& desc) {
  return {.kind = to_enum<NormalizationKind::layer_norm, QKILN_LAYER_NORM>(desc.kind, "desc.kind"),
          .src_type = to_type(desc.src_type, "desc.src_type"),
          .dst_type = to_type(desc.dst_type, "desc.dst_type"),
          .pixels = desc.pixels,
          .channels = desc.channels,
          .src_pixel_stride = desc.src_pixel_stride,
          .dst_pixel_stride = desc.dst_pixel_stride};
}

NormalizationValues to_values(const qkiln_normalization_values* given) {
  const auto values = read(given, "values");
  return {.src = to_affine(values.src),
          .dst = to_affine(values.dst),
          .epsilon = values.epsilon,
          .gains = to_span(values.gains, "values.gains"),
          .biases = to_span(values.biases, "values.biases")};
}

const Normalization& unwrap(const qkiln_normalization* normalization) {
  return required(normalization, "normalization").object;
}

}  // namespace

void qkiln_normalization_desc_init(qkiln_normalization_desc* desc, size_t struct_size) {
  qkiln_normalization_desc defaults{};
  defaults.src_type = defaults.dst_type = QKILN_U8;
  defaults.pixels = 1;
  initialize(desc, struct_size, defaults);
}

qkiln_status qkiln_normalization_create(const qkiln_engine* engine, const qkiln_normalization_desc* desc,
                                        qkiln_normalization** normalization) {
  return create(normalization, "normalization",
                [&] { return Normalization(to_desc(read(desc, "desc")), to_engine(engine)); });
}

void qkiln_normalization_destroy(qkiln_normalization* normalization) { delete normalization; }

const char* qkiln_normalization_kernel_name(const qkiln_normalization* normalization) {
  return value_of([&] { return unwrap(normalization).kernel_name().c_str(); });
}

void qkiln_normalization_values_init(qkiln_normalization_values* values, size_t struct_size) {
  qkiln_normalization_values defaults{};
  defaults.src.scale = defaults.dst.scale = 1;
  defaults.epsilon = NormalizationValues{}.epsilon;
  initialize(values, struct_size, defaults);
}

qkiln_status qkiln_normalization_run(const qkiln_normalization* normalization,
                                     const qkiln_normalization_buffers* buffers,
                                     const qkiln_normalization_values* values, const qkiln_executor* executor) {
  return status_of(
      [&] { unwrap(normalization).run(to_buffers(buffers), to_values(values), CallbackExecutor(executor).get()); });
}

qkiln_status qkiln_normalization_run_part(const qkiln_normalization* normalization,
                                          const qkiln_normalization_buffers* buffers,
                                          const qkiln_normalization_values* values, qkiln_part part) {
  return status_of([&] { unwrap(normalization).run_part(to_buffers(buffers), to_values(values), to_part(part)); });
}
