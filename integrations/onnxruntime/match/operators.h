#pragma once

#include "match/pattern.h"

/// A function per ONNX operator, or per family, that fills in a pattern anchored at such a node.
namespace qkiln::ort {

// windows.cpp: the attributes that convolution and pooling have in common.
[[nodiscard]] op::Window read_window(const Node& node, const Dims& kernel);
[[nodiscard]] op::Window read_pool_window(const Node& node);

// convolutions.cpp: those with fixed scales.
void match_conv(Pattern& pattern);
void match_conv_transpose(Pattern& pattern);
void match_qlinear_conv(Pattern& pattern);
void match_gemm_or_matmul(Pattern& pattern);
void match_qlinear_matmul(Pattern& pattern);
void match_qgemm(Pattern& pattern);

// dynamic.cpp: those whose source gets its scale as the model runs.
void match_dynamic_quantize(Pattern& pattern);
void match_dynamic_quantize_matmul(Pattern& pattern);
void match_matmul_integer_to_float(Pattern& pattern);
void match_conv_integer(Pattern& pattern);
void match_matmul_integer(Pattern& pattern);

// conversions.cpp
void match_quantize(Pattern& pattern);
void match_dequantize(Pattern& pattern);
void match_clamp(Pattern& pattern);

// elementwise.cpp
void match_combine(Pattern& pattern);
void match_qlinear_combine(Pattern& pattern);
void match_scale_shift(Pattern& pattern);
void match_prelu(Pattern& pattern);
void match_add_reals(Pattern& pattern);

/// `x * gain + offset`. Each list has one number, or one for each index along the axis.
struct ChannelMap {
  std::int64_t axis = 1;
  std::vector<double> gains{1};
  std::vector<double> offsets{0};
};
/// What a node does to `data` with constants for each channel. Takes in those, but not the node.
[[nodiscard]] ChannelMap take_channel_map(Pattern& pattern, const Node& node, TensorId data);

// chains.cpp
void match_chain(Pattern& pattern);
void match_qlinear_function(Pattern& pattern);

// reductions.cpp
void match_average_pool(Pattern& pattern);
void match_qlinear_average_pool(Pattern& pattern);
void match_mean_or_sum(Pattern& pattern);
void match_maximum(Pattern& pattern);

// normalizations.cpp
void match_softmax(Pattern& pattern);
void match_qlinear_softmax(Pattern& pattern);
void match_layer_normalization(Pattern& pattern);
void match_instance_normalization(Pattern& pattern);

// pad.cpp
void match_pad(Pattern& pattern);

// resize.cpp
void match_resize(Pattern& pattern);

// selections.cpp: operators whose results are elements of their inputs. Selecting commutes with requantizing, so such a
// node in f32 can work on the stored values.
void match_selection(Pattern& pattern, Operation::Kind kind, const std::vector<TensorId>& outputs,
                     const std::vector<TensorId>& sizes = {});
/// Likewise, but a node in f32 is requantized before it selects.
void match_late_selection(Pattern& pattern, Operation::Kind kind, const std::vector<TensorId>& sizes = {});
/// A Slice's operands after the first.
[[nodiscard]] std::vector<TensorId> slice_sizes(Pattern& pattern);
void match_slice(Pattern& pattern);
void match_gather(Pattern& pattern);
void match_expand(Pattern& pattern);
void match_move_blocks(Pattern& pattern);
void match_max_pool(Pattern& pattern);
void match_concat(Pattern& pattern);
void match_qlinear_concat(Pattern& pattern);
void match_split(Pattern& pattern);
void match_transpose(Pattern& pattern);
void match_reshape(Pattern& pattern);

// sizes.cpp
void mark_what_follows_shapes(Graph& graph);
void match_shape(Pattern& pattern);
/// For any other operator whose result is of 64-bit integers.
void match_sizes(Pattern& pattern);

}  // namespace qkiln::ort
