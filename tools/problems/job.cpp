#include "problems/job.h"

#include <functional>
#include <numeric>
#include <span>

#include "problems/planned_job.h"
#include "qkiln/error.h"

namespace qkiln::tools {
namespace {

PackedWeights pack(const ConvolutionProblem& problem, const Engine& engine) {
  const WeightsDesc& desc = problem.weights_desc;
  PackedWeights packed = problem.output_padding
                             ? PackedWeights::transposed(desc, problem.weights.bytes, problem.hint(), engine)
                             : PackedWeights(desc, problem.weights.bytes, problem.hint(), engine);
  // The library sees only a buffer, and would take one that is too large.
  if (const std::int64_t depth = problem.weights.shape.back(); depth != desc.in_channels / desc.groups) {
    throw Error(Status::invalid_argument, "the weights have " + std::to_string(depth) +
                                              " input channels, but each group of the source has " +
                                              std::to_string(desc.in_channels / desc.groups));
  }
  return packed;
}

Convolution plan_convolution(const ConvolutionProblem& problem, const PackedWeights& weights) {
  if (problem.output_padding) return Convolution::transposed(weights, problem.desc, *problem.output_padding);
  if (!problem.residual) return {weights, problem.desc};
  Convolution convolution = Convolution::with_residual(weights, problem.desc, problem.residual->desc);
  const Tensor& residual = problem.residual->tensor;
  if (residual.shape != convolution.output_shape() || residual.type != problem.desc.dst_type) {
    throw Error(Status::invalid_argument, "the residual must have the type and shape of the output");
  }
  return convolution;
}

class ConvolutionJob final : public PlannedJob<Convolution> {
 public:
  ConvolutionJob(const ConvolutionProblem& problem, const Engine& engine, int concurrency)
      : PlannedJob([&problem, weights = pack(problem, engine)] { return plan_convolution(problem, weights); }),
        problem_(problem),
        quantization_(plan(), problem.values.view()),
        scratch_(make_scratch(plan(), concurrency)) {}

  [[nodiscard]] Dims output_shape() const override { return plan().output_shape(); }
  [[nodiscard]] Output make_output() const override {
    return {.dst = Tensor::filled(problem_.desc.dst_type, output_shape(), junk)};
  }
  void run(Output& output, Executor* executor) override {
    problem_.residual ? plan().run_with_residual(buffers(output), residual(), quantization_, executor)
                      : plan().run(buffers(output), quantization_, executor);
  }
  void run_part(Output& output, Part part) override {
    problem_.residual ? plan().run_part_with_residual(buffers(output), residual(), quantization_, part)
                      : plan().run_part(buffers(output), quantization_, part);
  }

 private:
  [[nodiscard]] Residual residual() const {
    Residual values = problem_.residual->values;
    values.buffer = problem_.residual->tensor.bytes;
    return values;
  }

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

/// An operation that takes its values with each run, and needs no scratch.
template <class Plan, class Buffers, class Values>
class DirectJob final : public PlannedJob<Plan> {
 public:
  /// `inputs` lacks the destination. A plan that knows its output's shape needs no `shape`.
  template <class Desc>
  DirectJob(const Desc& desc, const Engine& engine, const Buffers& inputs, const Values& values, DataType dst_type,
            Dims shape)
      : PlannedJob<Plan>([desc, engine] { return Plan(desc, engine); }),
        inputs_(inputs),
        values_(values),
        dst_type_(dst_type),
        shape_(std::move(shape)) {
    if constexpr (requires { this->plan().output_shape(); }) shape_ = this->plan().output_shape();
  }

  [[nodiscard]] Dims output_shape() const override { return shape_; }
  [[nodiscard]] Output make_output() const override { return {.dst = Tensor::filled(dst_type_, shape_, junk)}; }
  void run(Output& output, Executor* executor) override { this->plan().run(buffers(output), values_, executor); }
  void run_part(Output& output, Part part) override { this->plan().run_part(buffers(output), values_, part); }

 private:
  Buffers buffers(Output& output) const {
    Buffers all = inputs_;
    all.dst = output.dst.bytes;
    return all;
  }

  Buffers inputs_;
  Values values_;
  DataType dst_type_;
  Dims shape_;
};

template <class Plan, class Desc, class Buffers, class Values>
std::unique_ptr<Job> direct_job(const Desc& desc, const Engine& engine, const Buffers& inputs, const Values& values,
                                DataType dst_type, const Dims& shape = {}) {
  return std::make_unique<DirectJob<Plan, Buffers, Values>>(desc, engine, inputs, values, dst_type, shape);
}

AddDesc describe(const AddProblem& problem) {
  const Dims& shape = problem.a.shape;
  if (shape.empty() || problem.b.shape != shape || problem.b.type != problem.a.type) {
    throw Error(Status::invalid_argument, "a and b must have the same type and shape, with at least one axis");
  }
  return {.type = problem.a.type,
          .pixels = std::accumulate(shape.begin(), shape.end() - 1, std::int64_t{1}, std::multiplies{}),
          .channels = shape.back()};
}

/// The library sees only a buffer, and would take one that is too large.
void check_operand(const ElementwiseProblem& problem) {
  const ElementwiseDesc& desc = problem.desc;
  if (desc.kind == ElementwiseKind::table || desc.kind == ElementwiseKind::scale_shift) return;
  if (problem.b.type != problem.a.type || problem.b.count() != operand_count(desc)) {
    throw Error(Status::invalid_argument,
                "b must have the type of a, and " + std::to_string(operand_count(desc)) + " values");
  }
}

struct JobMaker {
  using Made = std::unique_ptr<Job>;

  Made operator()(const ConvolutionProblem& problem) const {
    return std::make_unique<ConvolutionJob>(problem, engine, concurrency);
  }
  Made operator()(const ReorderProblem& problem) const { return std::make_unique<ReorderJob>(problem, engine); }
  Made operator()(const PoolingProblem& problem) const {
    return direct_job<Pooling>(problem.desc, engine, PoolingBuffers{.src = problem.src.bytes}, problem.values,
                               problem.desc.type);
  }
  Made operator()(const AddProblem& problem) const {
    return direct_job<Add>(describe(problem), engine, AddBuffers{.a = problem.a.bytes, .b = problem.b.bytes},
                           problem.values, problem.a.type, problem.a.shape);
  }
  Made operator()(const ElementwiseProblem& problem) const {
    check_operand(problem);
    return direct_job<Elementwise>(problem.desc, engine, ElementwiseBuffers{.a = problem.a.bytes, .b = problem.b.bytes},
                                   problem.view(), problem.desc.dst_type, problem.a.shape);
  }
  Made operator()(const ResizeProblem& problem) const {
    const ResizeDesc& desc = problem.desc;
    return direct_job<Resize>(desc, engine, ResizeBuffers{.src = problem.src.bytes}, problem.values, desc.type,
                              enclose(desc.batch, desc.output, desc.channels));
  }
  Made operator()(const NormalizationProblem& problem) const {
    return direct_job<Normalization>(problem.desc, engine, NormalizationBuffers{.src = problem.src.bytes},
                                     problem.view(), problem.desc.dst_type, problem.src.shape);
  }
  Made operator()(const MatMulProblem& problem) const { return prepare_matmul(problem, engine, concurrency); }
  Made operator()(const QuantizerProblem& problem) const { return prepare_quantizer(problem, engine); }

  const Engine& engine;
  int concurrency;
};

}  // namespace

std::unique_ptr<Job> prepare(const Problem& problem, const Engine& engine, int concurrency) {
  return std::visit(JobMaker{engine, concurrency}, problem);
}

}  // namespace qkiln::tools
