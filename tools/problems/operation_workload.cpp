#include <utility>

#include "problems/workload.h"

namespace qkiln::tools {
namespace {

using enum OperationKind;

/// With its zero point in the middle of the type.
Affine centred(float scale, DataType type) {
  return type == DataType::f32 ? Affine{} : Affine{.scale = scale, .zero_point = type == DataType::u8 ? 128 : 0};
}

std::vector<float> for_each_channel(const OperationShape& shape, Random& random, double lowest, double highest) {
  return random.reals(DataType::f32, {shape.channels}, {lowest, highest}).to_vector<float>();
}

ElementwiseProblem make_elementwise(const OperationShape& shape, Tensor src, Random& random) {
  ElementwiseProblem problem{.desc = {.dst_type = shape.dst_type}, .a = std::move(src)};
  problem.describe_a();
  if (shape.op == table) {
    problem.table = random.bits(DataType::u8, {256}).bytes;
    return problem;
  }
  problem.scalars = {.a = centred(0.05F, shape.src_type),
                     .b = centred(0.04F, shape.src_type),
                     .dst = centred(shape.op == multiply ? 0.25F : 0.07F, shape.dst_type)};
  if (shape.op == scale_shift || shape.op == prelu) {
    problem.desc.kind = ElementwiseKind::scale_shift;
    problem.multipliers = for_each_channel(shape, random, 0.5, 1);
    (shape.op == prelu ? problem.slopes : problem.addends) = for_each_channel(shape, random, -1, 1);
    return problem;
  }
  problem.desc.kind = shape.op == add ? ElementwiseKind::add : ElementwiseKind::subtract;
  if (shape.op == multiply) problem.desc.kind = ElementwiseKind::multiply;
  problem.desc.b_shape = shape.operand;
  problem.b = random.bits(shape.src_type, {operand_count(problem.desc)});
  return problem;
}

PoolingValues rescale_if(bool rescales, DataType type) {
  return rescales ? PoolingValues{.src = centred(0.05F, type), .dst = centred(0.03F, type)} : PoolingValues{};
}

PoolingProblem make_pooling(const OperationShape& shape, PoolingKind kind, Tensor src) {
  return {.desc = {.kind = kind,
                   .type = shape.src_type,
                   .batch = shape.batch,
                   .channels = shape.channels,
                   .input = shape.input,
                   .window = shape.window,
                   .stride = shape.stride,
                   .padding = shape.padding},
          .src = std::move(src),
          .values = rescale_if(kind != PoolingKind::max && kind != PoolingKind::average, shape.src_type)};
}

ResizeProblem make_resize(const OperationShape& shape, ResizeMode mode, Tensor src) {
  checked_count(shape.src_type, enclose(shape.batch, shape.output, shape.channels));
  return {.desc = {.mode = mode,
                   .type = shape.src_type,
                   .batch = shape.batch,
                   .channels = shape.channels,
                   .input = shape.input,
                   .output = shape.output},
          .src = std::move(src),
          .values = rescale_if(mode == ResizeMode::linear, shape.src_type)};
}

NormalizationProblem make_normalization(const OperationShape& shape, Tensor src, Random& random) {
  NormalizationProblem problem{.desc = {.dst_type = shape.dst_type}, .src = std::move(src)};
  problem.describe_src();
  problem.scalars = {.src = centred(0.05F, shape.src_type),
                     .dst = centred(shape.op == softmax ? 0x1p-8F : 0.02F, shape.dst_type)};
  if (shape.op == layer_norm) {
    problem.desc.kind = NormalizationKind::layer_norm;
    problem.gains = for_each_channel(shape, random, 0.5, 1);
    problem.biases = for_each_channel(shape, random, -1, 1);
  }
  return problem;
}

}  // namespace

Problem make_operation(const OperationShape& shape, Random& random) {
  Tensor src = random.bits(shape.src_type, enclose(shape.batch, shape.input, shape.channels));
  switch (shape.op) {
    case max_pool:
      return make_pooling(shape, PoolingKind::max, std::move(src));
    case average:
      return make_pooling(shape, PoolingKind::average, std::move(src));
    case rescaled_average:
      return make_pooling(shape, PoolingKind::rescaled_average, std::move(src));
    case global_average:
      return make_pooling(shape, PoolingKind::global_average, std::move(src));
    case resize_nearest:
      return make_resize(shape, ResizeMode::round_prefer_floor, std::move(src));
    case resize_linear:
      return make_resize(shape, ResizeMode::linear, std::move(src));
    case softmax:
    case layer_norm:
      return make_normalization(shape, std::move(src), random);
    default:
      return make_elementwise(shape, std::move(src), random);
  }
}

}  // namespace qkiln::tools
