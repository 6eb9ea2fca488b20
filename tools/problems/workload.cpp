#include "problems/workload.h"

#include <algorithm>
#include <cmath>

#include "problems/compare.h"

namespace qkiln::tools {
namespace {

constexpr float reorder_scale = 0.37F;

/// The values of a floating-point source that reach the whole range of the destination.
Bounds source_range(const ReorderShape& shape) {
  if (!is_integer(shape.dst_type)) return {.lowest = -1000, .highest = 1000};
  const Bounds dst = bounds_of(shape.dst_type);
  const double factor = shape.rounding ? reorder_scale : 1 / reorder_scale;
  return {.lowest = dst.lowest * factor, .highest = dst.highest * factor};
}

ReorderProblem make_reorder(const ReorderShape& shape, Random& random) {
  checked_count(shape.src_type, shape.dims);
  checked_count(shape.dst_type, shape.dims);
  ReorderProblem problem{.dims = shape.dims,
                         .src_layout = {.type = shape.src_type, .name = shape.src_layout},
                         .dst_layout = {.type = shape.dst_type, .name = shape.dst_layout}};
  const auto src_bytes = static_cast<std::int64_t>(problem.src_layout.describe(shape.dims).size_bytes());
  const Dims buffer{src_bytes / size_of(shape.src_type)};
  problem.src = is_integer(shape.src_type) ? random.bits(shape.src_type, buffer)
                                           : random.reals(shape.src_type, buffer, source_range(shape));
  if (shape.src_type == shape.dst_type) return problem;

  Dims scale_shape;
  for (const int axis : shape.scale_axes) scale_shape.push_back(shape.dims[axis]);
  AxisValues<float>& scales = shape.rounding ? problem.dst_scales.emplace() : problem.src_scales.emplace();
  scales.axes = shape.scale_axes;
  scales.values.assign(checked_count(DataType::f32, scale_shape), reorder_scale);
  if (shape.rounding) {
    problem.rounding = *shape.rounding;
    if (is_integer(shape.dst_type)) problem.dst_zero_points.emplace().values = {3};
  }
  return problem;
}

Tensor trained_weights(const Dims& shape, Random& random) {
  Tensor weights = Tensor::filled(DataType::s8, shape);
  for (std::uint8_t& weight : weights.bytes) {
    weight = static_cast<std::uint8_t>(std::clamp(std::lround(random.normal(40)), -127L, 127L));
  }
  return weights;
}

OutputValues layer_values(std::int64_t channels, std::int64_t products, Random& random) {
  checked_count(DataType::s32, {channels});
  OutputValues values{.scalars = {.dst_zero_point = 120}};
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    const double spread = 1 + static_cast<double>(channel % 7) / 7;
    values.bias.push_back(random.between32(-1000, 1000));
    values.multipliers.push_back(static_cast<float>(spread / (200 * std::sqrt(products))));
  }
  return values;
}

MatMulProblem make_product(const ProductShape& shape, Random& random) {
  constexpr Affine source{.scale = 0.02F, .zero_point = 128};
  checked_count(shape.dst_type, {shape.rows, shape.columns});
  MatMulProblem problem{.desc = {.dst_type = shape.dst_type},
                        .src = random.bits(DataType::u8, {shape.rows, shape.depth}),
                        .weights = trained_weights({shape.depth, shape.columns}, random),
                        .values = layer_values(shape.columns, shape.depth, random)};
  problem.describe_operands();
  if (shape.dst_type == DataType::u8) {
    problem.values.scalars.src_zero_point = source.zero_point;
    return problem;
  }
  problem.desc.rescale = Rescale::dynamic;
  problem.src_affines = {source};
  problem.values = {.multipliers = problem.values.multipliers,
                    .float_bias = random.reals(DataType::f32, {shape.columns}, {-1, 1}).to_vector<float>()};
  return problem;
}

}  // namespace

ConvolutionProblem make_layer(const LayerShape& layer, Random& random) {
  ConvolutionProblem problem;
  problem.weights_desc = {.out_channels = layer.out_channels,
                          .in_channels = layer.in_channels,
                          .groups = layer.groups,
                          .kernel = layer.kernel,
                          .stride = layer.stride,
                          .dilation = layer.dilation,
                          .order = WeightsOrder::ohwi};
  problem.desc = {.batch = layer.batch, .input = layer.input, .padding = layer.padding, .src_type = layer.src_type};

  const Dims weights_shape = enclose(layer.out_channels, layer.kernel, layer.in_channels / layer.groups);
  const std::int64_t products = checked_count(DataType::s8, weights_shape) / layer.out_channels;
  problem.src = random.bits(layer.src_type, enclose(layer.batch, layer.input, layer.in_channels));
  problem.weights = trained_weights(weights_shape, random);
  problem.values = layer_values(layer.out_channels, products, random);
  problem.values.scalars.src_zero_point = layer.src_zero_point;
  if (layer.form == LayerForm::transposed) problem.output_padding = layer.output_padding;
  if (layer.form == LayerForm::residual) {
    const Problem plain = problem;
    const Dims shape = prepare(plain, Engine({.max_isa = Isa::portable}))->output_shape();
    problem.residual = {.tensor = random.bits(DataType::u8, shape),
                        .values = {.values = {{0.05F, 120}, {0.04F, 128}, {0.07F, 125}}}};
  }
  return problem;
}

Problem make_workload(const ListRow& row) {
  Random random(1);
  if (const auto* layer = std::get_if<LayerShape>(&row.shape)) return make_layer(*layer, random);
  if (const auto* operation = std::get_if<OperationShape>(&row.shape)) return make_operation(*operation, random);
  if (const auto* product = std::get_if<ProductShape>(&row.shape)) return make_product(*product, random);
  return make_reorder(std::get<ReorderShape>(row.shape), random);
}

Cost cost_of(const Problem& workload, const Job& job) {
  const auto source_bytes = [](const auto& problem) {
    if constexpr (requires { problem.src; }) {
      return problem.src.bytes.size();
    } else {
      return problem.a.bytes.size() + problem.b.bytes.size();
    }
  };
  const Tensor dst = job.make_output().dst;
  Cost cost{.bytes = static_cast<double>(std::visit(source_bytes, workload) + dst.bytes.size())};
  if (const auto* layer = std::get_if<ConvolutionProblem>(&workload)) {
    const WeightsDesc& weights = layer->weights_desc;
    const std::int64_t pixels =
        layer->output_padding ? layer->src.count() / weights.in_channels : dst.count() / weights.out_channels;
    cost.multiply_adds = static_cast<double>(pixels * layer->weights.count());
    cost.bytes += static_cast<double>(layer->weights.count() + (layer->residual ? dst.count() : 0));
  }
  if (const auto* product = std::get_if<MatMulProblem>(&workload)) {
    cost.multiply_adds = static_cast<double>(dst.count() * product->weights_desc.depth);
    cost.bytes += static_cast<double>(product->weights.count());
  }
  return cost;
}

std::optional<std::string> find_mismatch(const Problem& workload, const Cost& cost, const Output& actual) {
  constexpr double checked_multiply_adds = 2.5e8;
  constexpr int shares = 16;
  const auto reference = prepare(workload, Engine({.max_isa = Isa::portable}));
  if (cost.multiply_adds <= checked_multiply_adds) {
    Output expected = reference->make_output();
    reference->run(expected, nullptr);
    return first_difference(actual.dst, expected.dst);
  }
  Output expected = actual;
  const auto count = static_cast<int>(std::ceil(shares * cost.multiply_adds / checked_multiply_adds));
  for (int share = 0; share < shares; ++share) {
    reference->run_part(expected, {.index = share * (count - 1) / (shares - 1), .count = count});
  }
  return first_difference(actual.dst, expected.dst);
}

}  // namespace qkiln::tools
