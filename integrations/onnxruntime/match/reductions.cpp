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
    emit_average(pattern, op::Reduce{}, src, ending, pattern.type_8_bit(src.data));
    return;
  }
  const op::Average average{.window = read_pool_window(node),
                            .counts_padding = integer(node, "count_include_pad", 0) != 0};
  emit_average(pattern, average, src, ending, windowed_type);
}

op::Reduce::Stage read_stage(const Pattern& pattern, const Node& node) {
  using enum op::Reduce::Rule;
  op::Reduce::Stage stage{.axes = pattern.indices(node, 1, "axes"), .keeps_axes = integer(node, "keepdims", 1) != 0};
  require(!stage.axes->empty(), "it names no axes");
  if (node.op != "ReduceMean") stage.rule = node.op == "ReduceSum" ? sum : max;
  return stage;
}

/// Whether the conversions around the node take its source's lowest value to its result's.
bool keeps_lowest_value(Pattern& pattern) {
  const Quantized src = pattern.take_dequantize(pattern.node().input(0));
  const Quantized dst = pattern.take_ending(pattern.node().outputs.at(0)).dst;
  const DataType type = pattern.type_8_bit(dst.data);
  const float least = dequantize(lowest_of(pattern.type_8_bit(src.data)), pattern.affine(src));
  return quantize(least, pattern.affine(dst), type) == lowest_of(type);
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

/// ONNX Runtime's quantizer leaves a sum in f32 if a mean of it follows, as in split attention.
void match_mean_or_sum(Pattern& pattern) {
  const Quantized src = pattern.take_dequantize(pattern.node().input(0));
  op::Reduce reduce{.stages = {read_stage(pattern, pattern.node())}};
  TensorId real = pattern.node().outputs.at(0);
  while (true) {
    const NodeId reader = pattern.only_reader_of(real);
    const Node& next = pattern.graph().nodes[reader];
    if (next.op != "ReduceMean" && next.op != "ReduceSum") break;
    pattern.take(reader);
    reduce.stages.push_back(read_stage(pattern, next));
    real = next.outputs.at(0);
  }
  emit_average(pattern, reduce, src, pattern.take_ending(real), pattern.type_8_bit(src.data));
}

void match_maximum(Pattern& pattern) {
  const Node& node = pattern.node();
  const op::Reduce::Stage spatial{.rule = op::Reduce::Rule::max};
  const op::Reduce reduce{.stages = {node.op == "ReduceMax" ? read_stage(pattern, node) : spatial}};
  // The maximum of nothing must end as the lowest value.
  if (pattern.in_floats() && !keeps_lowest_value(pattern)) {
    match_late_selection(pattern, reduce);
  } else {
    match_selection(pattern, reduce, node.outputs);
  }
}

}  // namespace qkiln::ort
