#include "problems/problem.h"

namespace qkiln::tools {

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

Dims enclose(std::int64_t outer, const Dims& spatial, std::int64_t inner) {
  Dims shape{outer};
  for (const std::int64_t size : spatial) shape.push_back(size);
  shape.push_back(inner);
  return shape;
}

}  // namespace qkiln::tools
