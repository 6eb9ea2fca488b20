#include "qkiln/convolution.h"

#include <algorithm>

#include "base/text.h"
#include "engine/c/output_stage.h"

using namespace qkiln;
using namespace qkiln::c;

struct qkiln_packed_weights {
  PackedWeights object;
  bool is_transposed;
};

struct qkiln_convolution {
  Convolution object;
};

namespace {

WeightsDesc to_desc(const qkiln_weights_desc& desc) {
  const int rank = to_spatial_rank(desc.spatial_rank);
  return {.type = to_type(desc.type, "desc.type"),
          .out_channels = desc.out_channels,
          .in_channels = desc.in_channels,
          .groups = desc.groups,
          .kernel = to_dims(desc.kernel, rank, "desc.kernel"),
          .stride = to_dims(desc.stride, rank, "desc.stride"),
          .dilation = to_dims(desc.dilation, rank, "desc.dilation"),
          .order = to_enum<WeightsOrder::iohw, QKILN_IOHW>(desc.order, "desc.order"),
          .memory_strides = to_optional_dims(desc.memory_strides, 2 + rank),
          .zero_points = to_zero_points(desc.zero_points, desc.out_channels)};
}

ConvolutionDesc to_desc(const qkiln_convolution_desc& desc, int rank) {
  return {.batch = desc.batch,
          .input = to_dims(desc.input, rank, "desc.input"),
          .padding = to_padding(desc.padding, rank),
          .src_type = to_type(desc.src_type, "desc.src_type"),
          .dst_type = to_type(desc.dst_type, "desc.dst_type"),
          .rescale = to_rescale(desc.rescale),
          .activation = to_activation(desc.activation),
          .src_pixel_stride = desc.src_pixel_stride,
          .dst_pixel_stride = desc.dst_pixel_stride};
}

Convolution plan(const qkiln_packed_weights& weights, const qkiln_convolution_desc& given) {
  const auto rank = static_cast<int>(weights.object.desc().kernel.size());
  const ConvolutionDesc desc = to_desc(given, rank);
  const Dims output_padding = to_dims_unless_all(0, given.output_padding, rank);
  check_range(given.residual, QKILN_RESIDUAL_NONE, QKILN_RESIDUAL_FIRST, "desc.residual");
  require(weights.is_transposed || output_padding.empty(), {"desc.output_padding is for transposed weights only"});
  if (given.residual == QKILN_RESIDUAL_NONE) {
    return weights.is_transposed ? Convolution::transposed(weights.object, desc, output_padding)
                                 : Convolution(weights.object, desc);
  }
  require(!weights.is_transposed, {"a transposed convolution takes no residual"});
  return Convolution::with_residual(
      weights.object, desc,
      {.pixel_stride = given.residual_pixel_stride, .comes_first = given.residual == QKILN_RESIDUAL_FIRST});
}

Residual to_residual(const qkiln_residual* given) {
  const auto residual = read(given, "residual");
  return {.buffer = {residual.buffer, residual.bytes},
          .values = c::to_values(residual.values),
          .clip_min = residual.clip_min,
          .clip_max = residual.clip_max};
}

ConvolutionBuffers to_buffers(const qkiln_convolution_buffers* buffers) {
  const auto& [src, src_bytes, dst, dst_bytes, scratch, scratch_bytes] = required(buffers, "buffers");
  return {.src = {src, src_bytes}, .dst = {dst, dst_bytes}, .scratch = {scratch, scratch_bytes}};
}

const Convolution& unwrap(const qkiln_convolution* convolution) { return required(convolution, "convolution").object; }

}  // namespace

void qkiln_weights_desc_init(qkiln_weights_desc* desc, size_t struct_size) {
  qkiln_weights_desc defaults{};
  defaults.type = QKILN_S8;
  defaults.groups = 1;
  std::ranges::fill(defaults.stride, 1);
  std::ranges::fill(defaults.dilation, 1);
  initialize(desc, struct_size, defaults);
}

qkiln_status qkiln_packed_weights_create(const qkiln_engine* engine, const qkiln_weights_desc* desc,
                                         const void* weights, size_t weights_bytes, qkiln_packed_weights** packed) {
  return qkiln_packed_weights_create_parallel(engine, desc, weights, weights_bytes, nullptr, packed);
}

qkiln_status qkiln_packed_weights_create_parallel(const qkiln_engine* engine, const qkiln_weights_desc* desc,
                                                  const void* weights, size_t weights_bytes,
                                                  const qkiln_executor* executor, qkiln_packed_weights** packed) {
  return create(packed, "packed", [&] {
    const auto given = read(desc, "desc");
    const auto to_hint = [&](const auto& sizes) {
      return to_dims_unless_all(0, sizes, to_spatial_rank(given.spatial_rank));
    };
    const InputHint hint{.batch = given.batch_hint,
                         .input = to_hint(given.input_hint),
                         .padding = {to_hint(given.padding_hint.begin), to_hint(given.padding_hint.end)}};
    const ConstBuffer data(weights, weights_bytes);
    CallbackExecutor threads(executor);
    if (to_bool(given.transposed, "desc.transposed")) {
      return qkiln_packed_weights{
          PackedWeights::transposed(to_desc(given), data, hint, to_engine(engine), threads.get()), true};
    }
    return qkiln_packed_weights{PackedWeights(to_desc(given), data, hint, to_engine(engine), threads.get()), false};
  });
}

void qkiln_packed_weights_destroy(qkiln_packed_weights* packed) { delete packed; }

size_t qkiln_packed_weights_size_bytes(const qkiln_packed_weights* packed) {
  return value_of([&] { return required(packed, "packed").object.size_bytes(); });
}

void qkiln_convolution_desc_init(qkiln_convolution_desc* desc, size_t struct_size) {
  qkiln_convolution_desc defaults{};
  defaults.batch = 1;
  defaults.src_type = QKILN_U8;
  defaults.dst_type = QKILN_U8;
  defaults.rescale = QKILN_RESCALE_FLOATING;
  initialize(desc, struct_size, defaults);
}

qkiln_status qkiln_convolution_create(const qkiln_packed_weights* weights, const qkiln_convolution_desc* desc,
                                      qkiln_convolution** convolution) {
  return create(convolution, "convolution", [&] {
    const qkiln_packed_weights& packed = required(weights, "weights");
    return plan(packed, read(desc, "desc"));
  });
}

void qkiln_convolution_destroy(qkiln_convolution* convolution) { delete convolution; }

const int64_t* qkiln_convolution_output_shape(const qkiln_convolution* convolution) {
  return value_of([&] { return unwrap(convolution).output_shape().data(); });
}

size_t qkiln_convolution_src_bytes(const qkiln_convolution* convolution) {
  return value_of([&] { return unwrap(convolution).src_bytes(); });
}

size_t qkiln_convolution_dst_bytes(const qkiln_convolution* convolution) {
  return value_of([&] { return unwrap(convolution).dst_bytes(); });
}

qkiln_status qkiln_convolution_scratch_bytes(const qkiln_convolution* convolution, int concurrency, size_t* bytes) {
  return produce(bytes, "bytes", [&] { return unwrap(convolution).scratch_bytes(concurrency); });
}

const char* qkiln_convolution_kernel_name(const qkiln_convolution* convolution) {
  return value_of([&] { return unwrap(convolution).kernel_name().c_str(); });
}

qkiln_status qkiln_quantization_create(const qkiln_convolution* convolution, const qkiln_quantization_values* values,
                                       qkiln_quantization** quantization) {
  return create(quantization, "quantization", [&] { return Quantization(unwrap(convolution), c::to_values(values)); });
}

qkiln_status qkiln_quantization_create_empty(const qkiln_convolution* convolution, qkiln_quantization** quantization) {
  return create(quantization, "quantization", [&] { return Quantization(unwrap(convolution)); });
}

qkiln_status qkiln_convolution_run(const qkiln_convolution* convolution, const qkiln_convolution_buffers* buffers,
                                   const qkiln_quantization* quantization, const qkiln_executor* executor) {
  return status_of([&] {
    unwrap(convolution).run(to_buffers(buffers), quantization_of(quantization), CallbackExecutor(executor).get());
  });
}

qkiln_status qkiln_convolution_run_part(const qkiln_convolution* convolution, const qkiln_convolution_buffers* buffers,
                                        const qkiln_quantization* quantization, qkiln_part part) {
  return status_of(
      [&] { unwrap(convolution).run_part(to_buffers(buffers), quantization_of(quantization), to_part(part)); });
}

qkiln_status qkiln_convolution_run_dynamic(const qkiln_convolution* convolution,
                                           const qkiln_convolution_buffers* buffers, qkiln_affine src,
                                           const qkiln_quantization* quantization, const qkiln_executor* executor) {
  return status_of([&] {
    unwrap(convolution)
        .run_dynamic(to_buffers(buffers), to_affine(src), quantization_of(quantization),
                     CallbackExecutor(executor).get());
  });
}

qkiln_status qkiln_convolution_run_part_dynamic(const qkiln_convolution* convolution,
                                                const qkiln_convolution_buffers* buffers, qkiln_affine src,
                                                const qkiln_quantization* quantization, qkiln_part part) {
  return status_of([&] {
    unwrap(convolution)
        .run_part_dynamic(to_buffers(buffers), to_affine(src), quantization_of(quantization), to_part(part));
  });
}

void qkiln_residual_init(qkiln_residual* residual, size_t struct_size) {
  qkiln_residual defaults{};
  defaults.clip_min = INT32_MIN;
  defaults.clip_max = INT32_MAX;
  initialize(residual, struct_size, defaults);
}

qkiln_status qkiln_convolution_run_with_residual(const qkiln_convolution* convolution,
                                                 const qkiln_convolution_buffers* buffers,
                                                 const qkiln_residual* residual, const qkiln_quantization* quantization,
                                                 const qkiln_executor* executor) {
  return status_of([&] {
    unwrap(convolution)
        .run_with_residual(to_buffers(buffers), to_residual(residual), quantization_of(quantization),
                           CallbackExecutor(executor).get());
  });
}

qkiln_status qkiln_convolution_run_part_with_residual(const qkiln_convolution* convolution,
                                                      const qkiln_convolution_buffers* buffers,
                                                      const qkiln_residual* residual,
                                                      const qkiln_quantization* quantization, qkiln_part part) {
  return status_of([&] {
    unwrap(convolution)
        .run_part_with_residual(to_buffers(buffers), to_residual(residual), quantization_of(quantization),
                                to_part(part));
  });
}
