#include "qkiln/convolution.h"

#include <optional>

#include "engine/layer.h"
#include "engine/validation/convolution.h"

namespace qkiln {

using detail::Access;

struct PackedWeights::State : engine::OwnedWeights {
  [[gnu::cold]] State(WeightsDesc weights_desc, ConstBuffer data, const InputHint& hint, kernels::Direction direction,
                      Engine owner, Executor* executor)
      : OwnedWeights{std::move(owner)}, desc(std::move(weights_desc)) {
    kernels::WeightsView view = engine::validate(desc, data, hint, direction);
    view.executor = executor;
    filter = view.filter;
    weights = Access::state(engine).factory->pack(view);
  }

  WeightsDesc desc;
  kernels::Filter filter;
};

PackedWeights::PackedWeights(const WeightsDesc& desc, ConstBuffer weights, const Engine& engine)
    : PackedWeights(desc, weights, InputHint{}, engine) {}

PackedWeights::PackedWeights(const WeightsDesc& desc, ConstBuffer weights, const InputHint& hint, const Engine& engine)
    : PackedWeights(desc, weights, hint, engine, nullptr) {}

PackedWeights::PackedWeights(const WeightsDesc& desc, ConstBuffer weights, const InputHint& hint, const Engine& engine,
                             Executor* executor)
    : state_(engine::make_state<State>(desc, weights, hint, kernels::Direction::forward, engine, executor)) {}

PackedWeights PackedWeights::transposed(const WeightsDesc& desc, ConstBuffer weights, const InputHint& hint,
                                        const Engine& engine) {
  return transposed(desc, weights, hint, engine, nullptr);
}

PackedWeights PackedWeights::transposed(const WeightsDesc& desc, ConstBuffer weights, const InputHint& hint,
                                        const Engine& engine, Executor* executor) {
  return PackedWeights(
      engine::make_state<State>(desc, weights, hint, kernels::Direction::transposed, engine, executor));
}

const WeightsDesc& PackedWeights::desc() const { return Access::state(*this).desc; }
std::size_t PackedWeights::size_bytes() const { return Access::state(*this).weights->size_bytes(); }

struct Convolution::State {
  /// What a run may have beside its buffers.
  struct Extras {
    const Residual* residual = nullptr;
    std::optional<Affine> src{};
  };

  [[gnu::cold]] State(const PackedWeights& weights, const ConvolutionDesc& desc, const engine::ConvolutionForm& form)
      : valid(engine::validate(desc, form, Access::state(weights).filter, weights.desc().kernel.size())),
        output_shape(engine::output_shape(desc.batch, valid.problem.filter.window, weights.desc().kernel.size(),
                                          valid.problem.filter.outputs())),
        layer(engine::convolution_subject, Access::pointer(weights), valid.problem,
              [&] { return engine::describe(weights.desc(), desc, form); }),
        work(valid.dst.count == 0 ? Work{} : layer.kernel().work()) {}

  void check(const Extras& extras) const {
    const kernels::OutputSpec& output = valid.problem.output;
    require((extras.residual != nullptr) == output.has_residual(),
            {engine::convolution_subject, extras.residual == nullptr
                                              ? "it was planned with a residual, but none is given"
                                              : "a residual is given, but it was planned without one"});
    require(extras.src.has_value() == (output.rescale == Rescale::dynamic),
            {engine::convolution_subject, extras.src ? "run_dynamic needs a plan with rescale dynamic"
                                                     : "it was planned with rescale dynamic, which needs run_dynamic"});
    if (extras.src)
      engine::require_zero_point(engine::convolution_subject, "src.zero_point", extras.src->zero_point,
                                 valid.problem.src_type);
  }

  void run(const ConvolutionBuffers& buffers, const Extras& extras, const Quantization& quantization,
           const engine::Workers& workers) const {
    kernels::ConvolutionCall call{.src = static_cast<const std::byte*>(buffers.src.data),
                                  .dst = static_cast<std::byte*>(buffers.dst.data),
                                  .scratch = static_cast<std::byte*>(buffers.scratch.data),
                                  .values = layer.values_of(quantization),
                                  .source = extras.src.value_or(Affine{})};
    check(extras);
    const Residual* const residual = extras.residual;
    const engine::Tensor src{"src", buffers.src, valid.src};
    const engine::Tensor dst{"dst", buffers.dst, valid.dst};
    const engine::Tensor addend{"residual", residual != nullptr ? residual->buffer : ConstBuffer(), valid.residual,
                                engine::InPlace::allowed};
    engine::require_tensors(engine::convolution_subject, {src, addend}, dst,
                            layer.scratch(buffers.scratch, work, workers));
    if (residual != nullptr) at_boundary([&] { engine::validate(*residual, valid.problem.output.type, call); });
    layer.share_out(work, workers, call,
                    [&](const kernels::ConvolutionCall& own, const Share& share) { layer.kernel().run(own, share); });
  }

  engine::ValidConvolution valid;
  Dims output_shape;
  engine::Layer layer;
  Work work;
};

Convolution::Convolution(const PackedWeights& weights, const ConvolutionDesc& desc)
    : state_(engine::make_state<State>(weights, desc, engine::ConvolutionForm{})) {}

Convolution Convolution::with_residual(const PackedWeights& weights, const ConvolutionDesc& desc,
                                       const ResidualDesc& residual) {
  return Convolution(engine::make_state<State>(weights, desc, engine::ConvolutionForm{.residual = &residual}));
}

Convolution Convolution::transposed(const PackedWeights& weights, const ConvolutionDesc& desc,
                                    const Dims& output_padding) {
  return Convolution(
      engine::make_state<State>(weights, desc, engine::ConvolutionForm{.output_padding = &output_padding}));
}

const Dims& Convolution::output_shape() const { return Access::state(*this).output_shape; }
std::size_t Convolution::src_bytes() const { return Access::state(*this).valid.src.bytes(); }
std::size_t Convolution::dst_bytes() const { return Access::state(*this).valid.dst.bytes(); }
const std::string& Convolution::kernel_name() const { return Access::state(*this).layer.kernel().name(); }

std::size_t Convolution::scratch_bytes(int concurrency) const {
  return Access::state(*this).layer.scratch_bytes(concurrency);
}

void Convolution::run(const ConvolutionBuffers& buffers, const Quantization& quantization, Executor* executor) const {
  Access::state(*this).run(buffers, {}, quantization, {.executor = executor});
}

void Convolution::run_part(const ConvolutionBuffers& buffers, const Quantization& quantization, Part part) const {
  Access::state(*this).run(buffers, {}, quantization, {.part = part});
}

void Convolution::run_with_residual(const ConvolutionBuffers& buffers, const Residual& residual,
                                    const Quantization& quantization, Executor* executor) const {
  Access::state(*this).run(buffers, {.residual = &residual}, quantization, {.executor = executor});
}

void Convolution::run_part_with_residual(const ConvolutionBuffers& buffers, const Residual& residual,
                                         const Quantization& quantization, Part part) const {
  Access::state(*this).run(buffers, {.residual = &residual}, quantization, {.part = part});
}

void Convolution::run_dynamic(const ConvolutionBuffers& buffers, Affine src, const Quantization& quantization,
                              Executor* executor) const {
  Access::state(*this).run(buffers, {.src = src}, quantization, {.executor = executor});
}

void Convolution::run_part_dynamic(const ConvolutionBuffers& buffers, Affine src, const Quantization& quantization,
                                   Part part) const {
  Access::state(*this).run(buffers, {.src = src}, quantization, {.part = part});
}

Quantization::Quantization(const Convolution& convolution)
    : state_(at_boundary([&] { return std::make_unique<State>(Access::state(convolution).layer); })) {}

}  // namespace qkiln
