#include "qkiln/normalization.h"

#include <algorithm>
#include <numbers>
#include <utility>

#include "base/data_type.h"
#include "engine/operation.h"
#include "engine/validation/common.h"
#include "kernels/normalization/generator.h"

namespace qkiln {
namespace {

constexpr const char* normalization_subject = "normalization: ";

struct ValidNormalization {
  explicit ValidNormalization(const NormalizationDesc& desc)
      : kind(kernels::normalization::to_string(desc.kind)), problem(desc) {
    engine::require_byte_type(normalization_subject, "src_type", desc.src_type);
    require(is_byte(desc.dst_type) || desc.dst_type == DataType::f32,
            {normalization_subject, "dst_type is ", desc.dst_type, ", but must be u8, s8 or f32"});
    engine::require_at_least(normalization_subject, "pixels", desc.pixels, 0);
    engine::require_at_least(normalization_subject, "channels", desc.channels, 1);
    // It keeps a softmax's sum in 64 bits.
    constexpr Index most_channels = Index{1} << 32;
    if (desc.channels > most_channels)
      fail(Status::unsupported, {normalization_subject, "channels is ", desc.channels, "; the limit is 2^32"});
    src = engine::pixel_rows(normalization_subject, "src_pixel_stride", 1, desc.pixels, desc.channels,
                             desc.src_pixel_stride, desc.src_type);
    dst = engine::pixel_rows(normalization_subject, "dst_pixel_stride", 1, desc.pixels, desc.channels,
                             desc.dst_pixel_stride, desc.dst_type);
    problem.pixels = std::max<Index>(desc.pixels, 1);
    problem.src_pixel_stride = src.pitch;
    problem.dst_pixel_stride = dst.pitch / size_of(desc.dst_type);
  }

  [[nodiscard]] kernels::NormalizationCall call_for(const NormalizationBuffers& buffers,
                                                    const NormalizationValues& values) const {
    const engine::Tensor output{"dst", buffers.dst, dst};
    engine::require_tensors(normalization_subject, {{"src", buffers.src, src, engine::InPlace::allowed}}, output);
    engine::require_rescale(normalization_subject, values.src, problem.src_type, values.dst, problem.dst_type);
    require(values.src.scale > 0 && values.src.scale <= engine::most_factor,
            {normalization_subject, "src.scale is ", values.src.scale, ", but must be positive and at most 2^100"});
    require(is_byte(problem.dst_type) || values.dst.scale == 1,
            {normalization_subject, "dst.scale is ", values.dst.scale, ", but f32 takes none"});
    engine::require_finite(normalization_subject, "1 / dst.scale", 1 / values.dst.scale);
    require(std::isfinite(values.epsilon) && values.epsilon >= 0,
            {normalization_subject, "epsilon is ", values.epsilon, ", but must be finite and not negative"});
    for (const auto& [name, list] : {std::pair("gains", values.gains), std::pair("biases", values.biases)}) {
      if (list.empty()) continue;
      require(problem.kind == NormalizationKind::layer_norm,
              {normalization_subject, name, " is given, but ", kind, " does not use it"});
      require(std::cmp_equal(list.size(), problem.channels),
              {normalization_subject, name, " has ", list.size(), " values, but needs ", problem.channels});
      engine::require_all_within(normalization_subject, name, list, engine::most_factor);
      engine::require_apart(normalization_subject, {name, list, engine::Rows::single(std::ssize(std::as_bytes(list)))},
                            output);
    }
    return {.src = static_cast<const std::byte*>(buffers.src.data),
            .dst = static_cast<std::byte*>(buffers.dst.data),
            .values = values,
            .rate = values.src.scale * std::numbers::log2e_v<float>,
            .dst_reciprocal = 1 / values.dst.scale};
  }

  std::string_view kind;
  kernels::NormalizationProblem problem;
  engine::Rows src;
  engine::Rows dst;
};

}  // namespace

using detail::Access;

struct Normalization::State : ValidNormalization {
  State(const NormalizationDesc& desc, const Engine& engine)
      : ValidNormalization(desc), operation(engine, [&] { return describe(desc); }, problem) {}

  [[nodiscard]] std::string describe(const NormalizationDesc& desc) const {
    return join({kind, " ", desc.src_type, " ", desc.pixels, "x", desc.channels, " to ", desc.dst_type});
  }

  void run(const NormalizationBuffers& buffers, const NormalizationValues& values,
           const engine::Workers& workers) const {
    operation.run(at_boundary([&] { return call_for(buffers, values); }), workers, dst.count == 0);
  }

  engine::Operation<kernels::NormalizationKernel> operation;
};

Normalization::Normalization(const NormalizationDesc& desc, const Engine& engine)
    : state_(engine::make_state<State>(desc, engine)) {}

const std::string& Normalization::kernel_name() const { return Access::state(*this).operation.kernel().name(); }

void Normalization::run(const NormalizationBuffers& buffers, const NormalizationValues& values,
                        Executor* executor) const {
  Access::state(*this).run(buffers, values, {.executor = executor});
}

void Normalization::run_part(const NormalizationBuffers& buffers, const NormalizationValues& values, Part part) const {
  Access::state(*this).run(buffers, values, {.part = part});
}

}  // namespace qkiln
