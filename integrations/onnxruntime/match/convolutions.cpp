#include "match/layers.h"
#include "match/operators.h"
#include "match/rescaling.h"

namespace qkiln::ort {
namespace {

void match_in_floats(Pattern& pattern, Describe describe) {
  const Quantized src = pattern.take_dequantize(pattern.node().input(0));
  const Quantized weights = pattern.take_dequantize(pattern.node().input(1));
  op::Convolve convolve = describe(pattern, weights);
  convolve.bias_may_wrap = false;
  const Rescaling rescaling = take_rescaling(pattern, convolve, src, weights);
  const std::optional<Ending>& ending = rescaling.ending;
  const TensorId result = ending ? pattern.temporary(pattern.type_8_bit(ending->dst.data)) : rescaling.real_result;
  emit_convolve(
      pattern, convolve,
      {.src = {.data = src.data, .zero_point = src.zero_point},
       .weights = {.data = weights.data, .scale = rescaling.multipliers, .zero_point = rescaling.weight_zero_points},
       .bias = rescaling.bias,
       .float_bias = rescaling.float_bias,
       .dst = {.zero_point = ending ? ending->dst.zero_point : no_tensor}},
      result);
  if (ending) pattern.finish(result, *ending);
}

/// The node's first six inputs are the two operands, each followed by its scale and zero point.
void match_qlinear(Pattern& pattern, Describe describe, std::size_t dst_scale_input, std::size_t bias_input) {
  const Node& node = pattern.node();
  const Operands operands{.src = {.data = node.input(0), .scale = node.input(1), .zero_point = node.input(2)},
                          .weights = {.data = node.input(3), .scale = node.input(4), .zero_point = node.input(5)},
                          .bias = node.input(bias_input),
                          .dst = {.scale = node.input(dst_scale_input), .zero_point = node.input(dst_scale_input + 1)}};
  op::Convolve convolve = describe(pattern, operands.weights);
  if (pattern.in_floats()) convolve.rescale = Rescale::dynamic;
  emit_convolve(pattern, convolve, operands, node.outputs.at(0));
}

}  // namespace

void match_conv(Pattern& pattern) { match_in_floats(pattern, describe_convolution); }
void match_conv_transpose(Pattern& pattern) { match_in_floats(pattern, describe_transposed); }
void match_qlinear_conv(Pattern& pattern) { match_qlinear(pattern, describe_convolution, 6, 8); }
void match_gemm_or_matmul(Pattern& pattern) { match_in_floats(pattern, describe_product); }
void match_qlinear_matmul(Pattern& pattern) { match_qlinear(pattern, describe_product, 6, 8); }
void match_qgemm(Pattern& pattern) { match_qlinear(pattern, describe_product, 7, 6); }

}  // namespace qkiln::ort
