#include "qkiln/matmul.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <optional>
#include <sstream>

#include "support/backends.h"
#include "support/checks.h"
#include "support/convolution_case.h"
#include "support/elements.h"
#include "support/executors.h"

namespace qkiln::testing {
namespace {

using enum DataType;

int value_of(std::uint8_t byte, DataType type) { return type == u8 ? byte : static_cast<std::int8_t>(byte); }

/// A product with seeded operands and gaps between its rows.
class Product {
 public:
  Product(std::int64_t rows, std::int64_t depth, std::int64_t columns, const Stage& stage, std::uint64_t seed)
      : random_(seed),
        is_packed_(random_.one_in(2)),
        matrix_{.type = random_.one_of({u8, s8}),
                .depth = depth,
                .columns = columns,
                .order = random_.one_of({MatrixOrder::kn, MatrixOrder::nk}),
                .expected_rows = random_.one_of({std::int64_t{0}, rows})},
        desc_{.batch = random_.one_of({1, 1, 3}),
              .rows = rows,
              .src_type = random_.one_of({u8, s8}),
              .dst_type = stage.dst_type,
              .rescale = stage.rescale,
              .activation = stage.activation,
              .src_row_stride = depth + random_.one_of({0, 5}),
              .dst_row_stride = columns + random_.one_of({0, 3})},
        values_(stage, is_dynamic() ? 0 : random_zero_point(desc_.src_type, random_),
                std::vector(columns, 5000 * std::sqrt(static_cast<double>(depth))), random_) {
    const bool is_kn = matrix_.order == MatrixOrder::kn;
    matrix_.stride = (is_kn ? columns : depth) + random_.one_of({0, 7});
    matrix_.zero_points.resize(random_.one_of({std::int64_t{0}, std::int64_t{1}, columns}));
    for (std::int32_t& zero_point : matrix_.zero_points) zero_point = random_zero_point(matrix_.type, random_);
    matrix_elements_ = is_packed_ ? 0 : (is_kn ? depth : columns) * matrix_.stride;
    src_.resize(extent(desc_.batch * rows, depth, desc_.src_row_stride));
    weights_.resize((desc_.batch - 1) * matrix_elements_ +
                    (is_kn ? extent(depth, columns, matrix_.stride) : extent(columns, depth, matrix_.stride)));
    random_.fill(src_);
    random_.fill(weights_);
    if (!is_dynamic()) return;
    desc_.granularity = random_.one_of({Granularity::per_tensor, Granularity::per_row});
    affines_.resize(desc_.granularity == Granularity::per_row ? desc_.batch * rows : 1);
    for (Affine& affine : affines_) affine = {random_.real(0.1, 2), random_zero_point(desc_.src_type, random_)};
  }

  /// With `parts`, in so many calls of `run_part`.
  [[nodiscard]] Bytes run(const Engine& engine, Placement placement = Placement::at_end, Executor* executor = nullptr,
                          int parts = 0) const {
    const GuardedBuffer weights(weights_, placement);
    const MatMul product =
        is_packed_ ? MatMul(PackedMatrix(matrix_, weights, engine, executor), desc_) : MatMul(matrix_, desc_, engine);
    const Quantization quantization(product, values_.view());
    const GuardedBuffer src(src_, placement);
    const GuardedBuffer dst(dst_bytes(), placement);
    const GuardedBuffer scratch(product.scratch_bytes(executor != nullptr ? executor->concurrency() : 1), placement);
    const MatMulBuffers buffers{src, is_packed_ ? ConstBuffer() : ConstBuffer(weights), dst, scratch, affines_};
    if (parts == 0) product.run(buffers, quantization, executor);
    for (int part = 0; part < parts; ++part) product.run_part(buffers, quantization, {part, parts});
    EXPECT_TRUE(scratch.slack_is_intact());
    Bytes result = dst.contents();
    unify_nans(result, desc_.dst_type);
    return result;
  }

  /// For s32 sums, and for `Rescale::dynamic` without an activation.
  [[nodiscard]] Bytes by_definition() const {
    Bytes dst(dst_bytes(), GuardedBuffer::junk);
    const QuantizationValues values = values_.view();
    const auto at = [](const auto& list, std::int64_t index) { return list.empty() ? 0 : list[index % list.size()]; };
    for (std::int64_t row = 0; row < desc_.batch * desc_.rows; ++row) {
      const Affine src = is_dynamic() ? affines_[row % affines_.size()] : Affine{1, values.src_zero_point};
      const std::uint8_t* const matrix = weights_.data() + row / desc_.rows * matrix_elements_;
      for (std::int64_t n = 0; n < matrix_.columns; ++n) {
        std::int64_t sum = at(values.bias, n);
        for (std::int64_t k = 0; k < matrix_.depth; ++k) {
          const std::int64_t index = matrix_.order == MatrixOrder::kn ? k * matrix_.stride + n : n * matrix_.stride + k;
          sum += std::int64_t{value_of(src_[row * desc_.src_row_stride + k], desc_.src_type) - src.zero_point} *
                 (value_of(matrix[index], matrix_.type) - at(matrix_.zero_points, n));
        }
        const auto wrapped = static_cast<std::int32_t>(sum);
        float real = static_cast<float>(wrapped) * (src.scale * at(values.multipliers, n));
        if (!values.float_bias.empty()) real += at(values.float_bias, n);
        std::memcpy(&dst[(row * desc_.dst_row_stride + n) * 4],
                    is_dynamic() ? static_cast<const void*>(&real) : &wrapped, 4);
      }
    }
    return dst;
  }

  [[nodiscard]] ::testing::AssertionResult writes(const Bytes& wanted, std::span<const Isa> isas,
                                                  Executor* executor = nullptr, int parts = 0) const {
    std::ostringstream text;
    text << desc_.batch << 'x' << desc_.rows << 'x' << matrix_.depth << 'x' << matrix_.columns
         << " packed=" << is_packed_;
    return check_each_isa(isas, text.str(), [&](const Engine& engine) {
      const auto at_start = same_elements(run(engine, Placement::at_start, executor, parts), wanted, desc_.dst_type);
      return at_start ? same_elements(run(engine, Placement::at_end, executor, parts), wanted, desc_.dst_type)
                      : at_start;
    });
  }

 private:
  static std::int64_t extent(std::int64_t rows, std::int64_t length, std::int64_t stride) {
    return rows == 0 ? 0 : (rows - 1) * stride + length;
  }
  [[nodiscard]] bool is_dynamic() const { return desc_.rescale == Rescale::dynamic; }
  [[nodiscard]] std::size_t dst_bytes() const {
    return extent(desc_.batch * desc_.rows, matrix_.columns, desc_.dst_row_stride) * size_of(desc_.dst_type);
  }

  Random random_;
  bool is_packed_;
  MatrixDesc matrix_;
  MatMulDesc desc_;
  StageValues values_;
  std::int64_t matrix_elements_ = 0;  ///< From one of the batch to the next.
  Bytes src_;
  Bytes weights_;
  std::vector<Affine> affines_;
};

constexpr Stage dynamic{.dst_type = f32, .rescale = Rescale::dynamic};

TEST(MatMul, EqualsItsDefinitionInEveryForm) {
  Random random(1);
  for (int seed = 0; seed < 240; ++seed) {
    const Product product(random.one_of({1, 2, 5, 7, 16, 29}), random.one_of({1, 3, 4, 17, 64, 131}),
                          random.one_of({1, 3, 8, 16, 33, 70}), seed % 2 == 0 ? raw_sums : dynamic, seed);
    ASSERT_TRUE(product.writes(product.by_definition(), portable_and_tested_isas())) << "seed " << seed;
  }
}

TEST(MatMul, TakesAnyRemainderOfRows) {
  for (int rows = 1; rows <= 33; ++rows) {
    for (const int columns : {16, 32, 70}) {
      const Product product(rows, 12, columns, dynamic, rows * columns);
      ASSERT_TRUE(product.writes(product.by_definition(), tested_isas()));
    }
  }
}

TEST(MatMul, TakesAnyRemainderOfColumnsAndDepth) {
  for (int columns = 1; columns <= 36; ++columns) {
    for (int depth = 16; depth <= 23; ++depth) {
      const Product product(3, depth, columns, dynamic, columns * 100 + depth);
      ASSERT_TRUE(product.writes(product.by_definition(), tested_isas()));
    }
  }
}

TEST(MatMul, TakesFewRowsOverWeightsBeyondL1) {
  for (int seed = 0; seed < 16; ++seed) {
    const Product product(1 + seed % 8, 200, 530, dynamic, seed);
    const Bytes wanted = product.by_definition();
    ASSERT_TRUE(product.writes(wanted, tested_isas()));
    ASSERT_TRUE(product.writes(wanted, tested_isas(), nullptr, 3));
  }
}

TEST(MatMul, HasEveryOutputStage) {
  std::vector<Stage> stages = all_stages();
  for (const Activation activation :
       {Activation::relu, Activation::clip, Activation::leaky_relu, Activation::tanh, Activation::sigmoid}) {
    stages.insert(stages.end(), 4, {f32, Rescale::dynamic, activation});
  }
  std::uint64_t seed = 0;
  for (const Stage& stage : stages) {
    const Product product(7, 21, 19, stage, ++seed);
    ASSERT_TRUE(product.writes(product.run(engine_for(Isa::portable)), tested_isas())) << to_string(stage);
  }
}

TEST(MatMul, IsSharedAmongThreadsAndParts) {
  for (int seed = 0; seed < 8; ++seed) {
    const Product product(seed % 4 == 0 ? 2 : 90, 700, 210, dynamic, seed);
    const Bytes wanted = product.by_definition();
    BackwardExecutor executor(5);
    ASSERT_TRUE(product.writes(wanted, tested_isas(), &executor));
    ASSERT_TRUE(product.writes(wanted, tested_isas(), nullptr, 3));
  }
}

TEST(MatMul, TakesNoRowsAndAnyDepth) {
  for (int seed = 0; seed < 6; ++seed) {
    for (const Product& product : {Product(0, 5, 3, raw_sums, seed), Product(2, 0, 3, raw_sums, seed)})
      EXPECT_TRUE(product.writes(product.by_definition(), portable_and_tested_isas()));
  }
  const Product deep(1, (1 << 22) + 1, 1, raw_sums, 1);
  EXPECT_TRUE(same_elements(deep.run(Engine::default_engine()), deep.by_definition(), s32));
}

TEST(MatMul, ReadsAndWritesHeadsThatLieSideBySide) {
  const Bytes src{1, 2, 3, 4, 5, 6, 7, 8};
  const std::vector<std::int8_t> weights{1, -1, 2, 0};
  for (const Isa isa : portable_and_tested_isas()) {
    const MatMul product({.depth = 2, .columns = 1},
                         {.batch = 2,
                          .rows = 2,
                          .dst_type = s32,
                          .rescale = Rescale::none,
                          .src_row_stride = 4,
                          .dst_row_stride = 2,
                          .src_batch_stride = 2,
                          .dst_batch_stride = 1},
                         engine_for(isa));
    std::vector<std::int32_t> dst(4);
    Bytes scratch(product.scratch_bytes());
    product.run({src, weights, dst, scratch}, Quantization(product, {}));
    EXPECT_EQ(dst, (std::vector{-1, 6, -1, 14})) << product.kernel_name();
  }
}

/// The same layer with a fixed zero point gives the sums, and the rest is one formula.
TEST(DynamicConvolution, ScalesTheSumsOfEveryFamily) {
  std::uint64_t seed = 0;
  for (const ConvolutionShape& shape : shape_of_each_family()) {
    for (ConvolutionData data : usual_data()) {
      data.stage = raw_sums;
      data.dst_gap = 0;
      data.seed = ++seed;
      ConvolutionCase problem(shape, data);
      const Bytes sums = problem.expected();
      QuantizationValues values = problem.values.view();
      const Affine source{0.37F, std::exchange(values.src_zero_point, 0)};
      const float multiplier = 0.011F;
      const float bias = -3.3F;
      values.multipliers = {&multiplier, 1};
      values.float_bias = {&bias, 1};
      std::vector<float> wanted(sums.size() / 4);
      for (std::size_t i = 0; i < wanted.size(); ++i) {
        std::int32_t sum = 0;
        std::memcpy(&sum, &sums[4 * i], 4);
        wanted[i] = static_cast<float>(sum) * (source.scale * multiplier) + bias;
      }
      problem.desc.dst_type = f32;
      problem.desc.rescale = Rescale::dynamic;
      ASSERT_TRUE(check_each_isa(portable_and_tested_isas(), problem.description, [&](const Engine& engine) {
        const Convolution convolution(PackedWeights(problem.weights_desc, problem.weights, engine), problem.desc);
        const GuardedBuffer dst(convolution.dst_bytes());
        const GuardedBuffer scratch(convolution.scratch_bytes());
        convolution.run_dynamic({problem.source, dst, scratch}, source, Quantization(convolution, values));
        return same_elements(dst, wanted, f32);
      }));
    }
  }
}

TEST(Packing, OnThreadsGivesTheSameResults) {
  for (const ConvolutionShape& shape : {dense(700, 300, {2, 2}, {1, 1}), dense(160, 150, {9, 9}, {3, 3})}) {
    const ConvolutionCase problem(shape, {.weights = Fill::wide_bell});
    const Bytes wanted = problem.expected();
    for (const Isa isa : tested_isas()) {
      BackwardExecutor executor(3);
      const Convolution convolution(
          PackedWeights(problem.weights_desc, problem.weights, {}, engine_for(isa), &executor), problem.desc);
      const PlannedConvolution planned{convolution, Quantization(convolution, problem.values.view())};
      EXPECT_TRUE(same_elements(planned.run(problem.source), wanted, u8)) << convolution.kernel_name();
      EXPECT_GT(executor.tasks_run(), 1) << convolution.kernel_name();
    }
  }
}

}  // namespace
}  // namespace qkiln::testing
