#include "qkiln/convolution.h"

#include <array>

#include "engine/engine_state.h"
#include "engine/spread.h"
#include "engine/validation/convolution.h"
#include "isa/base/aligned.h"
#include "isa/base/boundary.h"

namespace qkiln {
namespace {

constexpr const char* subject = "convolution: ";

}  // namespace

using detail::Access;

struct PackedWeights::State {
  Engine engine;
  WeightsDesc desc;
  kernels::Filter filter;
  std::unique_ptr<const engine::Weights> weights;
};

PackedWeights::PackedWeights(const WeightsDesc& desc, ConstBuffer weights, const Engine& engine)
    : state_(at_boundary([&] {
        const kernels::WeightsView view = engine::validate(desc, weights);
        return std::make_shared<const State>(
            State{engine, desc, view.filter, Access::state(engine).factory->pack(view)});
      })) {}

const WeightsDesc& PackedWeights::desc() const { return Access::state(*this).desc; }
std::size_t PackedWeights::size_bytes() const { return Access::state(*this).weights->size_bytes(); }

struct Quantization::State {
  PackedWeights weights;
  kernels::ConvolutionProblem problem;
  std::unique_ptr<Prepared<QuantizationValues>> values;
};

struct Convolution::State {
  State(const PackedWeights& packed_weights, const ConvolutionDesc& desc) : weights(packed_weights) {
    const auto& packed = Access::state(packed_weights);
    const std::size_t rank = packed.desc.kernel.size();
    valid = engine::validate(desc, packed.filter, rank);
    const kernels::Filter& filter = valid.problem.filter;
    output_shape = engine::output_shape(desc.batch, filter.window, rank, filter.outputs());
    plan = Access::state(packed.engine)
               .plan([&] { return engine::describe(packed.desc, desc); }, valid.problem, *packed.weights);
    scratch_per_task = round_up(plan.kernel->scratch_bytes(), cache_line);
    const double outputs = static_cast<double>(valid.dst.count) * static_cast<double>(filter.outputs());
    most_tasks = std::min(engine::useful_threads(outputs * (8 + static_cast<double>(filter.depth()) / 8)),
                          plan.kernel->tile_count());
  }

  /// With room to find the start of a cache line.
  [[nodiscard]] Index scratch_bytes(int concurrency) const {
    if (scratch_per_task == 0 || valid.dst.count == 0) return 0;
    return std::min<Index>(concurrency, most_tasks) * scratch_per_task + cache_line - 1;
  }

  void run(const ConvolutionBuffers& buffers, const Quantization& quantization, const engine::Workers& workers) const {
    const auto& given = Access::state(quantization);
    require(Access::pointer(given.weights) == Access::pointer(weights) &&
                given.problem.src_type == valid.problem.src_type && given.problem.output == valid.problem.output,
            {subject, "the quantization was made for other weights, other types or another output stage"});
    const Index scratch_needed = scratch_bytes(workers.concurrency);
    engine::require_buffer(subject, "src", buffers.src, valid.src.bytes());
    engine::require_buffer(subject, "dst", buffers.dst, valid.dst.bytes());
    engine::require_buffer(subject, "scratch", buffers.scratch, scratch_needed);
    const engine::NamedRows src{"src", buffers.src.data, valid.src};
    const engine::NamedRows dst{"dst", buffers.dst.data, valid.dst};
    const engine::NamedRows scratch{"scratch", buffers.scratch.data, engine::Rows::single(scratch_needed)};
    engine::require_apart(subject, src, dst);
    engine::require_apart(subject, src, scratch);
    engine::require_apart(subject, dst, scratch);

    std::byte* const first_scratch = next_line(static_cast<std::byte*>(buffers.scratch.data));
    std::array<Index, engine::Leftovers::most_owners> staged{};
    engine::spread(*plan.kernel, workers, most_tasks, [&](int task, Range tiles) {
      if (valid.dst.count == 0) return;
      Index own = task < std::ssize(staged) ? staged[task] : 0;
      plan.kernel->run({.src = static_cast<const std::byte*>(buffers.src.data),
                        .dst = static_cast<std::byte*>(buffers.dst.data),
                        .scratch = first_scratch + task * scratch_per_task,
                        .values = given.values.get(),
                        .staged = &own},
                       tiles);
      if (task < std::ssize(staged)) staged[task] = own;
    });
  }

  PackedWeights weights;
  engine::ValidConvolution valid;
  Dims output_shape;
  engine::Plan<kernels::ConvolutionKernel> plan;
  Index scratch_per_task = 0;
  Index most_tasks = 1;
};

Convolution::Convolution(const PackedWeights& weights, const ConvolutionDesc& desc)
    : state_(at_boundary([&] { return std::make_shared<const State>(weights, desc); })) {}

const Dims& Convolution::output_shape() const { return Access::state(*this).output_shape; }
std::size_t Convolution::src_bytes() const { return Access::state(*this).valid.src.bytes(); }
std::size_t Convolution::dst_bytes() const { return Access::state(*this).valid.dst.bytes(); }
const std::string& Convolution::kernel_name() const { return Access::state(*this).plan.name; }

std::size_t Convolution::scratch_bytes(int concurrency) const {
  engine::require_at_least(subject, "concurrency", concurrency, 1);
  return Access::state(*this).scratch_bytes(concurrency);
}

void Convolution::run(const ConvolutionBuffers& buffers, const Quantization& quantization, Executor* executor) const {
  Access::state(*this).run(buffers, quantization, {.executor = executor});
}

void Convolution::run_part(const ConvolutionBuffers& buffers, const Quantization& quantization, Part part) const {
  Access::state(*this).run(buffers, quantization, {.part = part});
}

Quantization::Quantization(const Convolution& convolution, const QuantizationValues& values)
    : state_(at_boundary([&] {
        const auto& planned = Access::state(convolution);
        return std::make_unique<State>(
            State{planned.weights, planned.valid.problem, planned.plan.kernel->make_values()});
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
