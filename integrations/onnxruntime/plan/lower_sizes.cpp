// Arithmetic on shapes. It adds no steps, since a plan is for one set of shapes.

#include <algorithm>

#include "plan/lower.h"
#include "plan/shapes.h"
#include "qkiln/error.h"

namespace qkiln::ort {
namespace {

using op::SizeRule;

Dims elements_of(const Dims& list, const Cut& cut) {
  Dims result;
  for (std::int64_t i = 0; i < cut.count; ++i) result.push_back(list[cut.first + i * cut.step]);
  return result;
}

Dims join(const Planner& planner, const Operation& operation) {
  Dims result;
  for (const TensorId id : operation.inputs) std::ranges::copy(planner.sizes(id), std::back_inserter(result));
  return result;
}

Dims gather(const Dims& list, Dims indices) {
  for (std::int64_t& index : indices) index = list[resolve_index(index, {std::ssize(list)}, 0)];
  return indices;
}

Dims slice(const Planner& planner, const Operation& operation) {
  Dims list = planner.sizes(operation.inputs[0]);
  for (const Cut& cut : cuts_of(planner, operation, {std::ssize(list)})) list = elements_of(list, cut);
  return list;
}

/// Returns whether there is no such 64-bit integer.
bool overflows(SizeRule rule, std::int64_t a, std::int64_t b, std::int64_t& result) {
  if (rule == SizeRule::add) return __builtin_add_overflow(a, b, &result);
  if (rule == SizeRule::subtract) return __builtin_sub_overflow(a, b, &result);
  if (rule == SizeRule::multiply) return __builtin_mul_overflow(a, b, &result);
  if (b == 0 || (a == INT64_MIN && b == -1)) return true;
  result = a / b;
  return false;
}

Dims combine(SizeRule rule, const Dims& a, const Dims& b) {
  Dims result(broadcast_dims({std::ssize(a)}, {std::ssize(b)})[0]);
  for (std::size_t i = 0; i < result.size(); ++i) {
    if (overflows(rule, for_channel(a, i), for_channel(b, i), result[i]))
      throw Error(Status::invalid_argument, "the model's arithmetic on a shape overflows, or divides by 0");
  }
  return result;
}

Dims compute(const Planner& planner, SizeRule rule, const Operation& operation) {
  if (rule == SizeRule::join) return join(planner, operation);
  if (rule == SizeRule::slice) return slice(planner, operation);
  const Dims& a = planner.sizes(operation.inputs.at(0));
  const Dims& b = planner.sizes(operation.inputs.at(1));
  return rule == SizeRule::gather ? gather(a, b) : combine(rule, a, b);
}

}  // namespace

void lower(Planner& planner, const op::Shape& shape, const Operation& operation) {
  const Dims& dims = planner.tensor(operation.inputs[0]).view.dims;
  planner.define_sizes(operation.outputs[0], {elements_of(dims, cut(std::ssize(dims), shape.start, shape.end, 1))});
}

void lower(Planner& planner, const op::Sizes& sizes, const Operation& operation) {
  const Dims list = compute(planner, sizes.rule, operation);
  expect_shape(!sizes.gives_scalar || list.size() == 1, {std::ssize(list)}, "the model declares a scalar for it");
  planner.define_sizes(operation.outputs[0], {.list = list, .is_scalar = sizes.gives_scalar});
}

}  // namespace qkiln::ort
