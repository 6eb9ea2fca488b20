#include "qkiln/convolution.h"

#include "base/aligned.h"
#include "engine/operation.h"
#include "engine/validation/convolution.h"

namespace qkiln {
namespace {

constexpr const char* subject = "convolution: ";

}  // namespace

using detail::Access;

struct PackedWeights::State {
  State(WeightsDesc weights_desc, ConstBuffer data, const InputHint& hint, kernels::Direction direction, Engine owner)
      : engine(std::move(owner)), desc(std::move(weights_desc)) {
    const kernels::WeightsView view = engine::validate(desc, data, hint, direction);
    filter = view.filter;
    weights = Access::state(engine).factory->pack(view);
  }

  Engine engine;
  WeightsDesc desc;
  kernels::Filter filter;
  std::unique_ptr<const engine::Weights> weights;
};

PackedWeights::PackedWeights(const WeightsDesc& desc, ConstBuffer weights, const Engine& engine)
    : PackedWeights(desc, weights, InputHint{}, engine) {}

PackedWeights::PackedWeights(const WeightsDesc& desc, ConstBuffer weights, const InputHint& hint, const Engine& engine)
    : state_(engine::make_state<State>(desc, weights, hint, kernels::Direction::forward, engine)) {}

PackedWeights PackedWeights::transposed(const WeightsDesc& desc, ConstBuffer weights, const InputHint& hint,
                                        const Engine& engine) {
  return PackedWeights(engine::make_state<State>(desc, weights, hint, kernels::Direction::transposed, engine));
}

const WeightsDesc& PackedWeights::desc() const { return Access::state(*this).desc; }
std::size_t PackedWeights::size_bytes() const { return Access::state(*this).weights->size_bytes(); }

struct Quantization::State {
  PackedWeights weights;
  kernels::ConvolutionProblem problem;
  std::unique_ptr<Prepared<QuantizationValues>> values;
};

struct Convolution::State {
  State(PackedWeights packed_weights, const ConvolutionDesc& desc, const engine::ConvolutionForm& form)
      : weights(std::move(packed_weights)),
        valid(engine::validate(desc, form, Access::state(weights).filter, weights.desc().kernel.size())),
        output_shape(engine::output_shape(desc.batch, valid.problem.filter.window, weights.desc().kernel.size(),
                                          valid.problem.filter.outputs())),
        operation(
            Access::state(weights).engine, [&] { return engine::describe(weights.desc(), desc, form); }, valid.problem,
            *Access::state(weights).weights),
        work(valid.dst.count == 0 ? Work{} : operation.kernel().work()),
        scratch_per_task(round_up(operation.kernel().scratch_bytes(), cache_line)) {}

  /// With room to find the start of a cache line.
  [[nodiscard]] Index scratch_bytes(int concurrency) const {
    if (scratch_per_task == 0 || valid.dst.count == 0) return 0;
    return std::min(concurrency, engine::useful_tasks(work)) * scratch_per_task + cache_line - 1;
  }

  void run(const ConvolutionBuffers& buffers, const Residual* residual, const Quantization& quantization,
           const engine::Workers& workers) const {
    const auto& given = Access::state(quantization);
    kernels::OutputSpec output = given.problem.output;
    output.residual = valid.problem.output.residual;  // Its values come with each call.
    require(Access::pointer(given.weights) == Access::pointer(weights) &&
                given.problem.src_type == valid.problem.src_type && output == valid.problem.output,
            {subject, "the quantization was made for other weights, other types or another output stage"});
    require((residual == nullptr) == (output.residual == kernels::ResidualRole::none),
            {subject, residual == nullptr ? "it was planned with a residual, but none is given"
                                          : "a residual is given, but it was planned without one"});
    const engine::Tensor src{"src", buffers.src, valid.src};
    const engine::Tensor dst{"dst", buffers.dst, valid.dst};
    const engine::Tensor addend{"residual", residual != nullptr ? residual->buffer : ConstBuffer(), valid.residual,
                                engine::InPlace::allowed};
    engine::require_tensors(subject, {src, addend}, dst);
    engine::require_tensors(subject, {src, dst, addend},
                            {"scratch", buffers.scratch, engine::Rows::single(scratch_bytes(workers.concurrency))});

    kernels::ConvolutionCall call{.src = static_cast<const std::byte*>(buffers.src.data),
                                  .dst = static_cast<std::byte*>(buffers.dst.data),
                                  .scratch = next_line(static_cast<std::byte*>(buffers.scratch.data)),
                                  .values = given.values.get()};
    if (residual != nullptr) at_boundary([&] { engine::validate(*residual, output.type, call); });
    engine::share_out(work, workers, [&](int task, const Share& share) {
      kernels::ConvolutionCall own = call;
      own.scratch += task * scratch_per_task;
      operation.kernel().run(own, share);
    });
  }

  PackedWeights weights;
  engine::ValidConvolution valid;
  Dims output_shape;
  engine::Operation<kernels::ConvolutionKernel> operation;
  Work work;
  Index scratch_per_task;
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
const std::string& Convolution::kernel_name() const { return Access::state(*this).operation.kernel().name(); }

std::size_t Convolution::scratch_bytes(int concurrency) const {
  engine::require_at_least(subject, "concurrency", concurrency, 1);
  return Access::state(*this).scratch_bytes(concurrency);
}

void Convolution::run(const ConvolutionBuffers& buffers, const Quantization& quantization, Executor* executor) const {
  Access::state(*this).run(buffers, nullptr, quantization, {.executor = executor});
}

void Convolution::run_part(const ConvolutionBuffers& buffers, const Quantization& quantization, Part part) const {
  Access::state(*this).run(buffers, nullptr, quantization, {.part = part});
}

void Convolution::run_with_residual(const ConvolutionBuffers& buffers, const Residual& residual,
                                    const Quantization& quantization, Executor* executor) const {
  Access::state(*this).run(buffers, &residual, quantization, {.executor = executor});
}

void Convolution::run_part_with_residual(const ConvolutionBuffers& buffers, const Residual& residual,
                                         const Quantization& quantization, Part part) const {
  Access::state(*this).run(buffers, &residual, quantization, {.part = part});
}

Quantization::Quantization(const Convolution& convolution, const QuantizationValues& values)
    : state_(at_boundary([&] {
        const auto& planned = Access::state(convolution);
        return std::make_unique<State>(
            State{planned.weights, planned.valid.problem, planned.operation.kernel().make_values()});
      })) {
  update(values);
}

Quantization::Quantization(Quantization&& other) noexcept = default;
Quantization& Quantization::operator=(Quantization&& other) noexcept = default;
Quantization::~Quantization() = default;

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the values behind the pointer.
void Quantization::update(const QuantizationValues& values) {
  at_boundary([&] {
    const State& state = Access::state(*this);
    engine::validate(values, state.problem);
    state.values->fill(values);
  });
}

}  // namespace qkiln
