#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "files/tensor.h"
#include "qkiln/add.h"
#include "qkiln/convolution.h"
#include "qkiln/elementwise.h"
#include "qkiln/matmul.h"
#include "qkiln/normalization.h"
#include "qkiln/pooling.h"
#include "qkiln/reorder.h"
#include "qkiln/resize.h"

// A problem is an operation with all its inputs, as plain data. It may be illegal: judging that is the library's job.

namespace qkiln::tools {

/// `QuantizationValues` that owns its lists.
struct OutputValues {
  QuantizationValues scalars{};  ///< Its spans are not read.
  std::vector<std::int32_t> bias{};
  std::vector<float> multipliers{};
  std::vector<float> float_bias{};
  std::vector<DoubleRounding> double_rounding{};
  std::vector<ShiftMultiplyShift> shift_multiply_shift{};
  std::vector<float> clip_min{};
  std::vector<float> clip_max{};
  Bytes table{};

  [[nodiscard]] QuantizationValues view() const;
};

struct ResidualProblem {
  Tensor tensor{};
  ResidualDesc desc{};
  Residual values{};  ///< Its buffer is not read.
};

struct ConvolutionProblem {
  WeightsDesc weights_desc{.order = WeightsOrder::ohwi};
  ConvolutionDesc desc{};
  Tensor src{};      ///< [batch, spatial..., channels].
  Tensor weights{};  ///< [out_channels, kernel..., channels / groups].
  OutputValues values{};
  std::optional<Dims> output_padding{};  ///< Makes it a transposed convolution, even if it is empty.
  std::optional<ResidualProblem> residual{};

  [[nodiscard]] InputHint hint() const { return {.batch = desc.batch, .input = desc.input, .padding = desc.padding}; }
};

struct MatMulProblem {
  MatrixDesc weights_desc{};
  MatMulDesc desc{};
  Tensor src{};      ///< [rows, depth], or [batch, rows, depth].
  Tensor weights{};  ///< One matrix, which is packed, or one for each of the batch, which come with the call.
  OutputValues values{};
  std::vector<Affine> src_affines{};

  /// Sets what the descriptors say of the operands. The weights' order must be set.
  void describe_operands();
};

struct QuantizerProblem {
  Tensor src{};  ///< The last axis is the columns.
  Granularity granularity = Granularity::per_tensor;
};

/// One side of a reorder. Without a layout name, the strides and the offset count.
struct Layout {
  DataType type = DataType::f32;
  std::optional<std::string> name{};
  Dims strides{};
  std::int64_t offset = 0;

  [[nodiscard]] MemoryDesc describe(const Dims& dims) const;
};

template <class T>
struct AxisValues {
  std::vector<int> axes{};
  std::vector<T> values{};
};

struct ReorderProblem {
  Dims dims{};
  Layout src_layout{};
  Layout dst_layout{};
  Tensor src{};  ///< The whole buffer.
  std::optional<Tensor> dst_before{};
  std::optional<AxisValues<float>> src_scales{};
  std::optional<AxisValues<float>> dst_scales{};
  std::optional<AxisValues<std::int32_t>> src_zero_points{};
  std::optional<AxisValues<std::int32_t>> dst_zero_points{};
  Rounding rounding = Rounding::divide_even;
  std::optional<Affine> sum{};
  std::optional<std::vector<int>> compensation_axes{};
  std::int32_t compensation_factor = -1;
};

struct PoolingProblem {
  PoolingDesc desc{};
  Tensor src{};
  PoolingValues values{};
};

struct AddProblem {
  Tensor a{};  ///< The last axis is the channels.
  Tensor b{};
  AddValues values{};
};

struct ElementwiseProblem {
  ElementwiseDesc desc{};
  Tensor a{};  ///< [batch, spatial..., channels], or [channels].
  Tensor b{};
  ElementwiseValues scalars{};  ///< Its spans are not read.
  Bytes table{};
  std::vector<float> multipliers{};
  std::vector<float> addends{};
  std::vector<float> slopes{};
  std::vector<float> clip_min{};
  std::vector<float> clip_max{};

  /// Sets what the descriptor says of `a`.
  void describe_a();
  [[nodiscard]] ElementwiseValues view() const;
};

struct ResizeProblem {
  ResizeDesc desc{};
  Tensor src{};
  ResizeValues values{};
};

struct NormalizationProblem {
  NormalizationDesc desc{};
  Tensor src{};                   ///< The last axis is the channels.
  NormalizationValues scalars{};  ///< Its spans are not read.
  std::vector<float> gains{};
  std::vector<float> biases{};

  /// Sets what the descriptor says of the source.
  void describe_src();
  [[nodiscard]] NormalizationValues view() const;
};

using Problem = std::variant<ConvolutionProblem, ReorderProblem, PoolingProblem, AddProblem, ElementwiseProblem,
                             ResizeProblem, NormalizationProblem, MatMulProblem, QuantizerProblem>;

/// The elements of `b`.
std::int64_t operand_count(const ElementwiseDesc& desc);

/// [outer, spatial..., inner].
Dims enclose(std::int64_t outer, const Dims& spatial, std::int64_t inner);

}  // namespace qkiln::tools
