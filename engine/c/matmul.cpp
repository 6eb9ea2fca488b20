#include "qkiln/matmul.h"

#include "engine/c/output_stage.h"

using namespace qkiln;
using namespace qkiln::c;

struct qkiln_packed_matrix {
  PackedMatrix object;
};

struct qkiln_matmul {
  MatMul object;
};

namespace {

MatrixDesc to_desc(const qkiln_matrix_desc& desc) {
  return {.type = to_type(desc.type, "desc.type"),
          .depth = desc.depth,
          .columns = desc.columns,
          .order = to_enum<MatrixOrder::nk, QKILN_NK>(desc.order, "desc.order"),
          .stride = desc.stride,
          .zero_points = to_zero_points(desc.zero_points, desc.columns),
          .expected_rows = desc.expected_rows};
}

MatMulDesc to_desc(const qkiln_matmul_desc& desc) {
  const auto if_set = [](std::int64_t stride) { return stride != QKILN_UNSET ? std::optional(stride) : std::nullopt; };
  return {.batch = desc.batch,
          .rows = desc.rows,
          .src_type = to_type(desc.src_type, "desc.src_type"),
          .dst_type = to_type(desc.dst_type, "desc.dst_type"),
          .rescale = to_rescale(desc.rescale),
          .activation = to_activation(desc.activation),
          .granularity = to_granularity(desc.granularity),
          .src_row_stride = desc.src_row_stride,
          .dst_row_stride = desc.dst_row_stride,
          .src_batch_stride = if_set(desc.src_batch_stride),
          .weights_batch_stride = if_set(desc.weights_batch_stride),
          .dst_batch_stride = if_set(desc.dst_batch_stride)};
}

MatMulBuffers to_buffers(const qkiln_matmul_buffers* given) {
  const qkiln_matmul_buffers& buffers = required(given, "buffers");
  return {.src = {buffers.src, buffers.src_bytes},
          .weights = {buffers.weights, buffers.weights_bytes},
          .dst = {buffers.dst, buffers.dst_bytes},
          .scratch = {buffers.scratch, buffers.scratch_bytes},
          .src_affines = to_twins<const Affine>(buffers.src_affines, buffers.src_affines_count, "buffers.src_affines")};
}

const MatMul& unwrap(const qkiln_matmul* matmul) { return required(matmul, "matmul").object; }

}  // namespace

void qkiln_matrix_desc_init(qkiln_matrix_desc* desc, size_t struct_size) {
  qkiln_matrix_desc defaults{};
  defaults.type = QKILN_S8;
  initialize(desc, struct_size, defaults);
}

qkiln_status qkiln_packed_matrix_create(const qkiln_engine* engine, const qkiln_matrix_desc* desc, const void* weights,
                                        size_t weights_bytes, const qkiln_executor* executor,
                                        qkiln_packed_matrix** packed) {
  return create(packed, "packed", [&] {
    return PackedMatrix(to_desc(read(desc, "desc")), {weights, weights_bytes}, to_engine(engine),
                        CallbackExecutor(executor).get());
  });
}

void qkiln_packed_matrix_destroy(qkiln_packed_matrix* packed) { delete packed; }

size_t qkiln_packed_matrix_size_bytes(const qkiln_packed_matrix* packed) {
  return value_of([&] { return required(packed, "packed").object.size_bytes(); });
}

void qkiln_matmul_desc_init(qkiln_matmul_desc* desc, size_t struct_size) {
  qkiln_matmul_desc defaults{};
  defaults.batch = defaults.rows = 1;
  defaults.src_type = defaults.dst_type = QKILN_U8;
  defaults.rescale = QKILN_RESCALE_FLOATING;
  defaults.src_batch_stride = defaults.weights_batch_stride = defaults.dst_batch_stride = QKILN_UNSET;
  initialize(desc, struct_size, defaults);
}

qkiln_status qkiln_matmul_create(const qkiln_packed_matrix* weights, const qkiln_matmul_desc* desc,
                                 qkiln_matmul** matmul) {
  return create(matmul, "matmul",
                [&] { return MatMul(required(weights, "weights").object, to_desc(read(desc, "desc"))); });
}

qkiln_status qkiln_matmul_create_unpacked(const qkiln_engine* engine, const qkiln_matrix_desc* weights,
                                          const qkiln_matmul_desc* desc, qkiln_matmul** matmul) {
  return create(matmul, "matmul", [&] {
    return MatMul(to_desc(read(weights, "weights")), to_desc(read(desc, "desc")), to_engine(engine));
  });
}

void qkiln_matmul_destroy(qkiln_matmul* matmul) { delete matmul; }

qkiln_status qkiln_matmul_scratch_bytes(const qkiln_matmul* matmul, int concurrency, size_t* bytes) {
  return produce(bytes, "bytes", [&] { return unwrap(matmul).scratch_bytes(concurrency); });
}

const char* qkiln_matmul_kernel_name(const qkiln_matmul* matmul) {
  return value_of([&] { return unwrap(matmul).kernel_name().c_str(); });
}

qkiln_status qkiln_matmul_quantization_create(const qkiln_matmul* matmul, const qkiln_quantization_values* values,
                                              qkiln_quantization** quantization) {
  return create(quantization, "quantization", [&] {
    return values != nullptr ? Quantization(unwrap(matmul), c::to_values(values)) : Quantization(unwrap(matmul));
  });
}

qkiln_status qkiln_matmul_run(const qkiln_matmul* matmul, const qkiln_matmul_buffers* buffers,
                              const qkiln_quantization* quantization, const qkiln_executor* executor) {
  return status_of([&] {
    unwrap(matmul).run(to_buffers(buffers), quantization_of(quantization), CallbackExecutor(executor).get());
  });
}

qkiln_status qkiln_matmul_run_part(const qkiln_matmul* matmul, const qkiln_matmul_buffers* buffers,
                                   const qkiln_quantization* quantization, qkiln_part part) {
  return status_of([&] { unwrap(matmul).run_part(to_buffers(buffers), quantization_of(quantization), to_part(part)); });
}
