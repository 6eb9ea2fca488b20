#pragma once

#include "match/pattern.h"

/// A function per ONNX operator, or per family, that fills in a pattern anchored at such a node.
namespace qkiln::ort {

// convolutions.cpp
void match_conv(Pattern& pattern);
void match_qlinear_conv(Pattern& pattern);
void match_conv_integer(Pattern& pattern);
void match_gemm_or_matmul(Pattern& pattern);
void match_qlinear_matmul(Pattern& pattern);
void match_matmul_integer(Pattern& pattern);
void match_qgemm(Pattern& pattern);
/// The attributes that convolution and pooling have in common.
[[nodiscard]] op::Window read_window(const Node& node, const Dims& kernel);

// arithmetic.cpp
void match_quantize(Pattern& pattern);
void match_dequantize(Pattern& pattern);
void match_clamp(Pattern& pattern);
void match_add(Pattern& pattern);
void match_qlinear_add(Pattern& pattern);
void match_average_pool(Pattern& pattern);
void match_qlinear_average_pool(Pattern& pattern);

// selections.cpp: operators whose results are elements of their inputs.
void match_max_pool(Pattern& pattern);
void match_pad(Pattern& pattern);
void match_concat(Pattern& pattern);
void match_qlinear_concat(Pattern& pattern);
void match_split(Pattern& pattern);
void match_transpose(Pattern& pattern);
void match_reshape(Pattern& pattern);

}  // namespace qkiln::ort
