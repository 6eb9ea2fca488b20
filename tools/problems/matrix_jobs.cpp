// The jobs of matrix products and of dynamic quantization.

#include <numeric>
#include <utility>

#include "problems/planned_job.h"
#include "qkiln/error.h"

namespace qkiln::tools {
namespace {

bool has_weights_per_call(const MatMulProblem& problem) { return problem.weights.shape.size() > 2; }

std::function<MatMul()> matmul_planner(const MatMulProblem& problem, const Engine& engine) {
  const MatrixDesc& desc = problem.weights_desc;
  Dims shape = desc.order == MatrixOrder::kn ? Dims{desc.depth, desc.columns} : Dims{desc.columns, desc.depth};
  if (has_weights_per_call(problem)) shape.insert(shape.begin(), problem.desc.batch);
  // The library sees only a buffer, and would take one that is too large.
  if (problem.weights.shape != shape) {
    throw Error(Status::invalid_argument,
                "the weights are " + join_dims(problem.weights.shape) + ", but the source needs " + join_dims(shape));
  }
  if (has_weights_per_call(problem))
    return [&problem, engine] { return MatMul(problem.weights_desc, problem.desc, engine); };
  return
      [&problem, packed = PackedMatrix(desc, problem.weights.bytes, engine)] { return MatMul(packed, problem.desc); };
}

class MatMulJob final : public PlannedJob<MatMul> {
 public:
  MatMulJob(const MatMulProblem& problem, const Engine& engine, int concurrency)
      : PlannedJob(matmul_planner(problem, engine)),
        problem_(problem),
        quantization_(plan(), problem.values.view()),
        scratch_(make_scratch(plan(), concurrency)) {}

  [[nodiscard]] Dims output_shape() const override {
    Dims shape = problem_.src.shape;
    shape.back() = problem_.weights_desc.columns;
    return shape;
  }
  [[nodiscard]] Output make_output() const override {
    return {.dst = Tensor::filled(problem_.desc.dst_type, output_shape(), junk)};
  }
  void run(Output& output, Executor* executor) override { plan().run(buffers(output), quantization_, executor); }
  void run_part(Output& output, Part part) override { plan().run_part(buffers(output), quantization_, part); }

 private:
  MatMulBuffers buffers(Output& output) {
    return {.src = problem_.src.bytes,
            .weights = has_weights_per_call(problem_) ? ConstBuffer(problem_.weights.bytes) : ConstBuffer(),
            .dst = output.dst.bytes,
            .scratch = scratch_.bytes,
            .src_affines = problem_.src_affines};
  }

  const MatMulProblem& problem_;
  Quantization quantization_;
  Tensor scratch_;
};

DynamicQuantizerDesc describe(const QuantizerProblem& problem) {
  const Dims& shape = problem.src.shape;
  if (shape.empty()) return {.columns = 1};
  return {.rows = std::accumulate(shape.begin(), shape.end() - 1, std::int64_t{1}, std::multiplies{}),
          .columns = shape.back(),
          .granularity = problem.granularity};
}

class QuantizerJob final : public PlannedJob<DynamicQuantizer> {
 public:
  QuantizerJob(const QuantizerProblem& problem, const Engine& engine)
      : PlannedJob([desc = describe(problem), engine] { return DynamicQuantizer(desc, engine); }),
        src_(problem.src),
        affines_(
            checked_count(DataType::f32, {problem.granularity == Granularity::per_row ? describe(problem).rows : 1})) {}

  [[nodiscard]] Dims output_shape() const override { return src_.shape; }
  [[nodiscard]] Output make_output() const override {
    return {.dst = Tensor::filled(DataType::u8, src_.shape, junk),
            .scales = Tensor::filled(DataType::f32, {std::ssize(affines_)}, junk),
            .zero_points = Tensor::filled(DataType::s32, {std::ssize(affines_)}, junk)};
  }
  void run(Output& output, Executor* executor) override {
    plan().run(buffers(output), executor);
    copy_affines(output);
  }
  void run_part(Output& output, Part part) override {
    plan().run_part(buffers(output), part);
    copy_affines(output);
  }

 private:
  DynamicQuantizerBuffers buffers(Output& output) {
    return {.src = src_.bytes, .dst = output.dst.bytes, .affines = affines_};
  }

  void copy_affines(Output& output) const {
    for (std::int64_t row = 0; row < std::ssize(affines_); ++row) {
      output.scales.set(row, affines_[row].scale);
      output.zero_points.set(row, affines_[row].zero_point);
    }
  }

  const Tensor& src_;
  std::vector<Affine> affines_;
};

}  // namespace

std::unique_ptr<Job> prepare_matmul(const MatMulProblem& problem, const Engine& engine, int concurrency) {
  return std::make_unique<MatMulJob>(problem, engine, concurrency);
}

std::unique_ptr<Job> prepare_quantizer(const QuantizerProblem& problem, const Engine& engine) {
  return std::make_unique<QuantizerJob>(problem, engine);
}

}  // namespace qkiln::tools
