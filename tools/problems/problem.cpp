#include "problems/problem.h"

#include <functional>
#include <numeric>

namespace qkiln::tools {

void MatMulProblem::describe_operands() {
  weights_desc.type = weights.type;
  weights_desc.depth = src.shape.back();
  weights_desc.columns = weights.shape.end()[weights_desc.order == MatrixOrder::kn ? -1 : -2];
  desc.src_type = src.type;
  desc.batch = src.shape.size() > 2 ? src.shape.front() : 1;
  desc.rows = weights_desc.expected_rows = src.shape.end()[-2];
}

void ElementwiseProblem::describe_a() {
  desc.src_type = a.type;
  desc.channels = a.shape.empty() ? 1 : a.shape.back();
  if (a.shape.size() < 2) return;
  desc.batch = a.shape.front();
  desc.pixels = std::accumulate(a.shape.begin() + 1, a.shape.end() - 1, std::int64_t{1}, std::multiplies{});
}

ElementwiseValues ElementwiseProblem::view() const {
  ElementwiseValues values = scalars;
  values.table = table;
  values.multipliers = multipliers;
  values.addends = addends;
  values.slopes = slopes;
  values.clip_min = clip_min;
  values.clip_max = clip_max;
  return values;
}

void NormalizationProblem::describe_src() {
  desc.src_type = src.type;
  desc.channels = src.shape.empty() ? 1 : src.shape.back();
  desc.pixels = desc.channels > 0 ? src.count() / desc.channels : 0;
}

NormalizationValues NormalizationProblem::view() const {
  NormalizationValues values = scalars;
  values.gains = gains;
  values.biases = biases;
  return values;
}

QuantizationValues OutputValues::view() const {
  QuantizationValues values = scalars;
  values.bias = bias;
  values.multipliers = multipliers;
  values.float_bias = float_bias;
  values.double_rounding = double_rounding;
  values.shift_multiply_shift = shift_multiply_shift;
  values.clip_min = clip_min;
  values.clip_max = clip_max;
  values.table = table;
  return values;
}

MemoryDesc Layout::describe(const Dims& dims) const {
  return name ? MemoryDesc(dims, type, *name) : MemoryDesc::strided(dims, type, strides, offset);
}

std::int64_t operand_count(const ElementwiseDesc& desc) {
  switch (desc.b_shape) {
    case OperandShape::scalar:
      return 1;
    case OperandShape::per_channel:
      return desc.channels;
    case OperandShape::per_image_and_channel:
      return desc.batch * desc.channels;
    default:
      return desc.batch * desc.pixels * desc.channels;
  }
}

Dims enclose(std::int64_t outer, const Dims& spatial, std::int64_t inner) {
  Dims shape{outer};
  for (const std::int64_t size : spatial) shape.push_back(size);
  shape.push_back(inner);
  return shape;
}

}  // namespace qkiln::tools
