#include "problems/job.h"

#include <functional>
#include <numeric>
#include <span>

#include "qkiln/error.h"

namespace qkiln::tools {
namespace {

constexpr std::uint8_t junk = 0xA5;

/// The part of a job that is the same for every operation. `make_plan` calls the plan's constructor and no more.
template <class Plan>
class PlannedJob : public Job {
 public:
  explicit PlannedJob(std::function<Plan()> make_plan) : make_plan_(std::move(make_plan)), plan_(make_plan_()) {}

  [[nodiscard]] const std::string& kernel_name() const final { return plan_.kernel_name(); }

  [[nodiscard]] Microseconds time_planning() const final {
    const auto start = std::chrono::steady_clock::now();
    const Plan again = make_plan_();
    return std::chrono::steady_clock::now() - start;
  }

 protected:
  [[nodiscard]] const Plan& plan() const { return plan_; }

 private:
  std::function<Plan()> make_plan_;
  Plan plan_;
};

PackedWeights pack(const ConvolutionProblem& problem, const Engine& engine) {
  const WeightsDesc& desc = problem.weights_desc;
  PackedWeights packed(desc, problem.weights.bytes, problem.hint(), engine);
  // The library sees only a buffer, and would take one that is too large.
  if (const std::int64_t depth = problem.weights.shape.back(); depth != desc.in_channels / desc.groups) {
    throw Error(Status::invalid_argument, "the weights have " + std::to_string(depth) +
                                              " input channels, but each group of the source has " +
                                              std::to_string(desc.in_channels / desc.groups));
  }
  return packed;
}

class ConvolutionJob final : public PlannedJob<Convolution> {
 public:
  ConvolutionJob(const ConvolutionProblem& problem, const Engine& engine, int concurrency)
      : PlannedJob([&problem, weights = pack(problem, engine)] { return Convolution(weights, problem.desc); }),
        problem_(problem),
        quantization_(plan(), problem.values.view()),
        scratch_(Tensor::filled(DataType::u8, {static_cast<std::int64_t>(plan().scratch_bytes(concurrency))}, junk)) {}

  [[nodiscard]] Dims output_shape() const override { return plan().output_shape(); }
  [[nodiscard]] Output make_output() const override {
    return {.dst = Tensor::filled(problem_.desc.dst_type, output_shape(), junk)};
  }
  void run(Output& output, Executor* executor) override { plan().run(buffers(output), quantization_, executor); }
  void run_part(Output& output, Part part) override { plan().run_part(buffers(output), quantization_, part); }

 private:
  ConvolutionBuffers buffers(Output& output) {
    return {.src = problem_.src.bytes, .dst = output.dst.bytes, .scratch = scratch_.bytes};
  }

  const ConvolutionProblem& problem_;
  Quantization quantization_;
  Tensor scratch_;
};

template <class T>
std::optional<Axes> axes_of(const std::optional<AxisValues<T>>& list) {
  return list ? std::optional(Axes::of(list->axes)) : std::nullopt;
}

template <class T>
std::span<const T> values_of(const std::optional<AxisValues<T>>& list) {
  return list ? std::span<const T>(list->values) : std::span<const T>();
}

std::function<Reorder()> reorder_planner(const ReorderProblem& problem, const Engine& engine) {
  ReorderOptions options{.src_scales = axes_of(problem.src_scales),
                         .src_zero_points = axes_of(problem.src_zero_points),
                         .dst_scales = axes_of(problem.dst_scales),
                         .dst_zero_points = axes_of(problem.dst_zero_points),
                         .rounding = problem.rounding,
                         .sum = problem.sum.has_value()};
  if (problem.compensation_axes) {
    options.compensation = {.axes = Axes::of(*problem.compensation_axes), .factor = problem.compensation_factor};
  }
  const MemoryDesc src = problem.src_layout.describe(problem.dims);
  const MemoryDesc dst = problem.dst_layout.describe(problem.dims);
  return [=] { return Reorder(src, dst, options, engine); };
}

class ReorderJob final : public PlannedJob<Reorder> {
 public:
  ReorderJob(const ReorderProblem& problem, const Engine& engine)
      : PlannedJob(reorder_planner(problem, engine)),
        problem_(problem),
        scales_(plan(), {.src_scales = values_of(problem.src_scales),
                         .src_zero_points = values_of(problem.src_zero_points),
                         .dst_scales = values_of(problem.dst_scales),
                         .dst_zero_points = values_of(problem.dst_zero_points),
                         .sum = problem.sum.value_or(Affine{})}) {}

  [[nodiscard]] Dims output_shape() const override {
    if (problem_.dst_before) return {problem_.dst_before->count()};
    const MemoryDesc dst = problem_.dst_layout.describe(problem_.dims);
    return {static_cast<std::int64_t>(dst.size_bytes()) / size_of(dst.type())};
  }
  [[nodiscard]] Output make_output() const override {
    const auto sums = static_cast<std::int64_t>(plan().compensation_bytes() / sizeof(std::int32_t));
    Output output{.compensation = Tensor::filled(DataType::s32, {sums}, junk)};
    output.dst = Tensor::filled(problem_.dst_layout.type, output_shape(), junk);
    if (problem_.dst_before) output.dst.bytes = problem_.dst_before->bytes;
    return output;
  }
  void run(Output& output, Executor* executor) override { plan().run(buffers(output), scales_, executor); }
  void run_part(Output& output, Part part) override { plan().run_part(buffers(output), scales_, part); }

 private:
  ReorderBuffers buffers(Output& output) const {
    return {.src = problem_.src.bytes, .dst = output.dst.bytes, .compensation = output.compensation.bytes};
  }

  const ReorderProblem& problem_;
  ReorderScales scales_;
};

class PoolingJob final : public PlannedJob<Pooling> {
 public:
  PoolingJob(const PoolingProblem& problem, const Engine& engine)
      : PlannedJob([&problem, engine] { return Pooling(problem.desc, engine); }), problem_(problem) {}

  [[nodiscard]] Dims output_shape() const override { return plan().output_shape(); }
  [[nodiscard]] Output make_output() const override {
    return {.dst = Tensor::filled(problem_.desc.type, output_shape(), junk)};
  }
  void run(Output& output, Executor* executor) override { plan().run(buffers(output), problem_.values, executor); }
  void run_part(Output& output, Part part) override { plan().run_part(buffers(output), problem_.values, part); }

 private:
  PoolingBuffers buffers(Output& output) const { return {.src = problem_.src.bytes, .dst = output.dst.bytes}; }

  const PoolingProblem& problem_;
};

AddDesc describe(const AddProblem& problem) {
  const Dims& shape = problem.a.shape;
  if (shape.empty() || problem.b.shape != shape || problem.b.type != problem.a.type) {
    throw Error(Status::invalid_argument, "a and b must have the same type and shape, with at least one axis");
  }
  return {.type = problem.a.type,
          .pixels = std::accumulate(shape.begin(), shape.end() - 1, std::int64_t{1}, std::multiplies{}),
          .channels = shape.back()};
}

class AddJob final : public PlannedJob<Add> {
 public:
  AddJob(const AddProblem& problem, const Engine& engine)
      : PlannedJob([desc = describe(problem), engine] { return Add(desc, engine); }), problem_(problem) {}

  [[nodiscard]] Dims output_shape() const override { return problem_.a.shape; }
  [[nodiscard]] Output make_output() const override {
    return {.dst = Tensor::filled(problem_.a.type, output_shape(), junk)};
  }
  void run(Output& output, Executor* executor) override { plan().run(buffers(output), problem_.values, executor); }
  void run_part(Output& output, Part part) override { plan().run_part(buffers(output), problem_.values, part); }

 private:
  AddBuffers buffers(Output& output) const {
    return {.a = problem_.a.bytes, .b = problem_.b.bytes, .dst = output.dst.bytes};
  }

  const AddProblem& problem_;
};

}  // namespace

std::unique_ptr<Job> prepare(const Problem& problem, const Engine& engine, int concurrency) {
  if (const auto* convolution = std::get_if<ConvolutionProblem>(&problem)) {
    return std::make_unique<ConvolutionJob>(*convolution, engine, concurrency);
  }
  if (const auto* reorder = std::get_if<ReorderProblem>(&problem))
    return std::make_unique<ReorderJob>(*reorder, engine);
  if (const auto* pooling = std::get_if<PoolingProblem>(&problem))
    return std::make_unique<PoolingJob>(*pooling, engine);
  return std::make_unique<AddJob>(std::get<AddProblem>(problem), engine);
}

}  // namespace qkiln::tools
