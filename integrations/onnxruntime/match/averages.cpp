#include "match/operators.h"

namespace qkiln::ort {
namespace {

/// Emits `average`, which keeps its input's type, with the type that it is to compute in.
template <class Average>
void emit_average(Pattern& pattern, Average average, const Quantized& src, const Ending& ending, DataType type) {
  const DataType dst_type = pattern.type_8_bit(ending.dst.data);
  average.src = pattern.affine(src);
  Affine dst = average.dst =
      shifted(pattern.affine(ending.dst), static_cast<std::int32_t>(lowest_of(type) - lowest_of(dst_type)));
  check_ratio(average.src.scale / dst.scale);
  require(average.src.scale <= 0x1p64F, "its scale is huge");
  const TensorId data = pattern.stored_as(type, src.data, average.src);
  pattern.finish(pattern.stored_as(dst_type, pattern.compute(average, {data}, type), dst), ending);
}

void emit_pool(Pattern& pattern, const Quantized& src, const Ending& ending, DataType windowed_type) {
  const Node& node = pattern.node();
  if (!node.attributes.contains("kernel_shape")) {
    emit_average(pattern, op::Mean{}, src, ending, pattern.type_8_bit(src.data));
    return;
  }
  const op::Average average{.window = read_pool_window(node),
                            .counts_padding = integer(node, "count_include_pad", 0) != 0};
  emit_average(pattern, average, src, ending, windowed_type);
}

}  // namespace

void match_average_pool(Pattern& pattern) {
  const Quantized src = pattern.take_dequantize(pattern.node().input(0));
  // ONNX Runtime converts s8 models to u8, and the zero point takes part in the rounding.
  emit_pool(pattern, src, pattern.take_ending(pattern.node().outputs.at(0)), DataType::u8);
}

void match_qlinear_average_pool(Pattern& pattern) {
  const Quantized src = with_inputs(pattern.node(), pattern.node().input(0), 1);
  emit_pool(pattern, src, pattern.own_ending(3), pattern.type_8_bit(src.data));
}

void match_reduce_mean(Pattern& pattern) {
  const Node& node = pattern.node();
  const Quantized src = pattern.take_dequantize(node.input(0));
  const op::Mean mean{.axes = pattern.indices(1, "axes"), .keeps_axes = integer(node, "keepdims", 1) != 0};
  require(!mean.axes->empty(), "it names no axes");
  emit_average(pattern, mean, src, pattern.take_ending(node.outputs.at(0)), pattern.type_8_bit(src.data));
}

}  // namespace qkiln::ort
