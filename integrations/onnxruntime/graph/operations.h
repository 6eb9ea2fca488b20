#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "graph/graph.h"
#include "graph/numbers.h"
#include "qkiln/convolution.h"
#include "qkiln/padding.h"
#include "qkiln/reorder.h"

/// What a partition is made of. Operations work on stored integers and in ONNX's order of axes, for any input size.
namespace qkiln::ort::op {

/// How a kernel slides over the spatial axes. Every list has an entry per axis.
struct Window {
  Dims kernel{};
  Dims stride{};
  Dims dilation{};
  Padding padding{};
  std::optional<OddPixel> same{};  ///< Replaces `padding` with what the input's size calls for.
  bool round_up = false;           ///< Whether a last window may hang over the end.
};

/// Bounds on an 8-bit tensor: one pair for all channels, or one for each. `low` never exceeds `high`.
struct Clamp {
  std::vector<float> low;
  std::vector<float> high;

  [[nodiscard]] static Clamp none(DataType type) { return {.low = {lowest_of(type)}, .high = {highest_of(type)}}; }
  [[nodiscard]] bool is_per_channel() const { return low.size() > 1; }
  bool operator==(const Clamp&) const = default;

  /// These make it the clamp that is followed by a maximum or a minimum with `bounds`.
  void then_at_least(const std::vector<float>& bounds) { then(bounds, std::ranges::max); }
  void then_at_most(const std::vector<float>& bounds) { then(bounds, std::ranges::min); }

 private:
  void then(const std::vector<float>& bounds, const auto& choose) {
    for (std::vector<float>* side : {&low, &high}) {
      side->resize(std::max(side->size(), bounds.size()), float{side->front()});
      for (std::size_t c = 0; c < side->size(); ++c) (*side)[c] = choose((*side)[c], for_channel(bounds, c));
    }
  }
};

/// A convolution, or a product with a matrix. An s32 destination takes no scales.
struct Convolve {
  /// The inputs, in QLinearConv's order. Any of them may change from run to run.
  enum Input : std::uint8_t {
    src,
    src_scale,
    src_zero_point,
    weights,
    weight_scales,
    weight_zero_points,
    dst_scale,
    dst_zero_point,
    bias,
    input_count
  };

  WeightsDesc weights_desc{};      ///< Without the zero points.
  std::optional<Window> window{};  ///< A matrix product has none, and has its channels on the last axis.
  DataType dst_type = DataType::u8;
  std::optional<Clamp> clamp{};
  std::vector<std::uint8_t> table{};      ///< In place of `clamp`.
  std::optional<PackedWeights> packed{};  ///< In place of the weights and their zero points, if those are constant.
};

/// Quantizes, dequantizes, or does one after the other.
struct Convert {
  /// Any of the inputs may change from run to run.
  enum Input : std::uint8_t { src, src_scale, src_zero_point, dst_scale, dst_zero_point };

  DataType dst_type = DataType::u8;
  std::int64_t axis = 1;  ///< Of scales that have more than one element.
  Rounding rounding = Rounding::divide_even;
};

struct Sum {
  Affine a{};
  Affine b{};
  Affine dst{};
};

struct MaxPool {
  Window window{};
};

struct GlobalAverage {
  Affine src{};
  Affine dst{};
};

struct Pad {
  Padding padding{};  ///< On every axis.
  std::int32_t value = 0;
};

struct Concat {
  std::int64_t axis = 0;
  Dims channels{};  ///< Of each input, if images are joined by channel and those counts are fixed.
};

struct Split {
  std::int64_t axis = 0;
  Dims sizes{};  ///< Empty for equal parts, of which the last may be smaller.
};

struct Transpose {
  Dims order{};  ///< Empty reverses the axes.
};

struct Reshape {
  enum class Rule : std::uint8_t { reshape, reshape_allowing_zero, flatten, squeeze, unsqueeze };

  Rule rule = Rule::reshape;
  Dims argument{};  ///< The shape, the axis or the axes that ONNX's operator of that name takes.
};

}  // namespace qkiln::ort::op

namespace qkiln::ort {

struct Operation {
  using Kind = std::variant<op::Convolve, op::Convert, op::Clamp, op::Sum, op::MaxPool, op::GlobalAverage, op::Pad,
                            op::Concat, op::Split, op::Transpose, op::Reshape>;

  Kind kind;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
};

}  // namespace qkiln::ort
