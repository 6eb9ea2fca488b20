#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graph/graph.h"
#include "graph/numbers.h"
#include "qkiln/convolution.h"
#include "qkiln/elementwise.h"
#include "qkiln/normalization.h"
#include "qkiln/padding.h"
#include "qkiln/reorder.h"
#include "qkiln/resize.h"

/// What a partition is made of. Operations work on stored integers and in ONNX's order of axes, for any input size.
/// *Sizes* are scalars and lists of 64-bit integers, which each plan works out.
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

/// Any function from 8 bits to 8 bits.
struct Table {
  static constexpr int size = 256;

  DataType dst_type = DataType::u8;
  std::vector<std::uint8_t> entries{};  ///< The first is for the source's lowest value.

  /// `function` takes and gives stored values.
  [[nodiscard]] static Table of(DataType src_type, DataType dst_type, const auto& function) {
    Table table{.dst_type = dst_type, .entries = std::vector<std::uint8_t>(size)};
    for (int i = 0; i < size; ++i) table.entries[i] = byte_of(function(lowest_of(src_type) + static_cast<float>(i)));
    return table;
  }
  [[nodiscard]] static Table identity(DataType type) { return of(type, type, std::identity()); }
  /// This table, and then `function` on its results.
  [[nodiscard]] Table then(DataType result_type, const auto& function) const {
    Table table{.dst_type = result_type, .entries = entries};
    for (std::uint8_t& entry : table.entries) entry = byte_of(function(stored_in(entry, dst_type)));
    return table;
  }
  [[nodiscard]] Table then(const Table& next) const {
    return then(next.dst_type,
                [&](float stored) { return next.entries[static_cast<int>(stored - lowest_of(dst_type))]; });
  }
  bool operator==(const Table&) const = default;
};

/// A multiplier, an addend and a slope for each index along one axis, as `ElementwiseKind::scale_shift` takes them.
struct ScaleShift {
  DataType dst_type = DataType::u8;
  std::int64_t axis = 1;
  std::int32_t src_zero_point = 0;
  std::int32_t dst_zero_point = 0;
  std::vector<float> multipliers{};
  std::vector<float> addends{};
  std::vector<float> slopes{};
  std::optional<Clamp> clamp{};  ///< One pair of bounds.
};

/// The sum or the product of two tensors of one type, with NumPy's broadcasting.
struct Combine {
  ElementwiseKind kind = ElementwiseKind::add;  ///< A difference is a sum in which `b` has a negative scale.
  DataType dst_type = DataType::u8;
  Affine a{};
  Affine b{};
  Affine dst{};
  /// Whether s8 must round as u8 does, to which ONNX Runtime converts such models. With some scales it shows.
  bool as_unsigned = false;
  std::optional<std::uint8_t> scalar{};  ///< The byte of a constant `b`, which is then no input.
  std::optional<Clamp> clamp{};          ///< One pair of bounds.
};

/// Quantizes the sum of an f32 tensor and another, which is 8 bits if `b` says what they mean.
struct AddReals {
  DataType dst_type = DataType::u8;
  std::optional<Affine> b{};
  Affine dst{};
};

/// What a transposed convolution has beside its window.
struct Spread {
  Dims output_padding{};
  Dims output{};  ///< If given, the padding is what gives this size.
};

/// A sum that follows a convolution, and runs inside it if their shapes turn out to be equal.
struct Residual {
  Combine sum{};
  bool comes_first = false;
  TensorId partial = no_tensor;  ///< The convolution's own result.
};

/// A convolution, or a product with a matrix. A scale that is left out is 1, and an s32 destination takes none.
struct Convolve {
  /// The inputs, first in QLinearConv's order. Any of them may change from run to run.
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
    float_bias,
    addend,
    input_count
  };

  WeightsDesc weights_desc{};      ///< Without the zero points.
  Dims weights_shape{};            ///< As the model declares it.
  std::optional<Window> window{};  ///< A matrix product has none, and has its channels on the last axis.
  std::optional<Spread> spread{};  ///< Only a transposed convolution has one.
  InputHint hint{};
  DataType dst_type = DataType::u8;
  Rescale rescale = Rescale::floating;
  /// Whether the weights are any number of matrices, which each run reads as they are. `weights_desc` then has only
  /// their type and order.
  bool is_batched = false;
  bool bias_may_wrap = true;  ///< As in ONNX's integer operators. A model in f32 has no such wrap.
  std::optional<Clamp> clamp{};
  std::optional<Table> table{};  ///< In place of `clamp`.
  std::optional<Residual> residual{};
  std::optional<PackedWeights> packed{};  ///< In place of the weights and their zero points, if those are constant.

  [[nodiscard]] PackedWeights pack(ConstBuffer data, std::vector<std::int32_t> zero_points, const InputHint& input,
                                   const Engine& engine, Executor* executor) const {
    WeightsDesc desc = weights_desc;
    desc.zero_points = std::move(zero_points);
    return spread ? PackedWeights::transposed(desc, data, input, engine, executor)
                  : PackedWeights(desc, data, input, engine, executor);
  }
};

/// A larger bias could make a sum wrap. Nearly dead channels have such.
inline constexpr std::int32_t most_integer_bias = 1 << 30;

/// ONNX's DynamicQuantizeLinear, with its three outputs.
struct QuantizeDynamically {};

/// `floor(bias / (src_scale * weight_scale))` in s32, from those three inputs. It is the lowest s32 if it does not fit,
/// as x86 casts it.
struct FloorBias {};

/// Quantizes, dequantizes, or does one after the other.
struct Convert {
  /// Any of the inputs may change from run to run.
  enum Input : std::uint8_t { src, src_scale, src_zero_point, dst_scale, dst_zero_point };

  DataType dst_type = DataType::u8;
  std::int64_t axis = 1;  ///< Of scales that have more than one element.
  Rounding rounding = Rounding::divide_even;
};

struct MaxPool {
  Window window{};
};

struct Average {
  Window window{};
  bool counts_padding = false;
  Affine src{};
  Affine dst{};
};

/// A maximum, or means and sums with no rounding between them.
struct Reduce {
  enum class Rule : std::uint8_t { mean, sum, max };
  struct Stage {
    Rule rule = Rule::mean;
    std::optional<Dims> axes{};  ///< None for all the spatial ones.
    bool keeps_axes = true;
  };

  std::vector<Stage> stages{Stage{}};
  Affine src{};  ///< A maximum keeps the scale, and has neither.
  Affine dst{};
};

struct Normalize {
  NormalizationKind kind = NormalizationKind::softmax;
  DataType dst_type = DataType::u8;
  std::int64_t axis = -1;
  bool takes_later_axes = false;  ///< Whether those after `axis` are normalized together with it.
  Affine src{};
  Affine dst{};
  float epsilon = 0;
  /// None, one, or one for each element that is normalized together.
  std::vector<float> gains{};
  std::vector<float> biases{};
};

/// Its second input holds sizes. They, or else the scales, have an entry for each axis. A size of -1 keeps the axis.
struct Resize {
  ResizeMode mode = ResizeMode::linear;
  Coordinates coordinates = Coordinates::half_pixel;
  std::vector<float> scales{};
  Affine src{};
  Affine dst{};
};

/// Its second input holds the pads before every axis, and then those after. A negative one cuts.
struct Pad {
  enum class Mode : std::uint8_t { constant, reflect, edge, wrap };

  Mode mode = Mode::constant;
  std::int32_t value = 0;
};

struct Slice {
  /// All but the first are sizes, with an entry for each axis that is cut. Empty axes and steps are ONNX's defaults.
  enum Input : std::uint8_t { src, starts, ends, axes, steps };
};

/// One index of an axis, without that axis. Either may count from the end.
struct Pick {
  std::int64_t axis = 0;
  std::int64_t index = 0;
};

/// Repeats elements, as if the tensor met one of the shape that its second input holds.
struct Expand {};

/// Moves square blocks of pixels to or from the channels.
struct MoveBlocks {
  enum class Rule : std::uint8_t { to_depth, to_space_depth_first, to_space_channels_first };

  Rule rule = Rule::to_depth;
  std::int64_t size = 1;
};

struct Concat {
  std::int64_t axis = 0;
  Dims channels{};  ///< Of each input, if images are joined by channel and those counts are fixed.
};

/// Its second input holds the sizes of the parts, or none for equal parts, of which the last may be smaller.
struct Split {
  std::int64_t axis = 0;
};

struct Transpose {
  enum class Rule : std::uint8_t { given, reverse, channels_to_front, channels_to_back };

  Rule rule = Rule::given;
  Dims order{};
};

/// Its second input holds the shape, the axis or the axes that ONNX's operator of that name takes.
struct Reshape {
  enum class Rule : std::uint8_t { reshape, reshape_allowing_zero, flatten, squeeze, unsqueeze };

  Rule rule = Rule::reshape;
};

/// The sizes of a tensor's axes from `start` to before `end`. Either may count from the end.
struct Shape {
  std::int64_t start = 0;
  std::int64_t end = 0;
};

/// A `slice` has the inputs of a `Slice`.
enum class SizeRule : std::uint8_t { join, gather, slice, add, subtract, multiply, divide };

/// Makes sizes of sizes.
struct Sizes {
  SizeRule rule = SizeRule::join;
  bool gives_scalar = false;
};

}  // namespace qkiln::ort::op

namespace qkiln::ort {

/// The node of the model that an operation is named after.
struct Origin {
  std::string name{};
  std::string op{};

  auto operator<=>(const Origin&) const = default;
};

struct Operation {
  using Kind = std::variant<op::Convolve, op::Table, op::ScaleShift, op::Combine, op::AddReals, op::MaxPool,
                            op::Average, op::Reduce, op::Normalize, op::Resize, op::Convert, op::Clamp, op::Pad,
                            op::Slice, op::Pick, op::Expand, op::MoveBlocks, op::Concat, op::Split, op::Transpose,
                            op::Reshape, op::Shape, op::Sizes, op::QuantizeDynamically, op::FloorBias>;

  Kind kind{};
  std::vector<TensorId> inputs{};
  std::vector<TensorId> outputs{};
  Origin origin{};

  template <class... Kinds>
  [[nodiscard]] bool is_one_of() const {
    return (std::holds_alternative<Kinds>(kind) || ...);
  }
  /// Whether each element of its results is an element of an input, or a constant.
  [[nodiscard]] bool only_copies() const {
    return is_one_of<op::Clamp, op::Pad, op::Slice, op::Pick, op::Expand, op::MoveBlocks, op::Concat, op::Split,
                     op::Transpose, op::Reshape>();
  }
};

}  // namespace qkiln::ort
