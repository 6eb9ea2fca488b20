#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "files/tensor.h"
#include "qkiln/add.h"
#include "qkiln/convolution.h"
#include "qkiln/pooling.h"
#include "qkiln/reorder.h"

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

struct ConvolutionProblem {
  WeightsDesc weights_desc{.order = WeightsOrder::ohwi};
  ConvolutionDesc desc{};
  Tensor src{};      ///< [batch, spatial..., channels].
  Tensor weights{};  ///< [out_channels, kernel..., channels / groups].
  OutputValues values{};

  [[nodiscard]] InputHint hint() const { return {.batch = desc.batch, .input = desc.input}; }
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

using Problem = std::variant<ConvolutionProblem, ReorderProblem, PoolingProblem, AddProblem>;

/// [outer, spatial..., inner].
Dims enclose(std::int64_t outer, const Dims& spatial, std::int64_t inner);

}  // namespace qkiln::tools
