#include "check/sweep.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "problems/workload.h"

namespace qkiln::tools {
namespace {

using enum DataType;

template <class Make>
auto generate(std::int64_t count, const Make& make) {
  std::vector<decltype(make())> values(count);
  std::ranges::generate(values, make);
  return values;
}

struct Window {
  Dims input{};
  Dims size{};
  Dims stride{};
  Dims dilation{};
  Padding padding{};
};

/// Padding is narrower than the dilated window and the input at least as wide, so every window sees the image.
Window random_window(Random& random) {
  const int rank = random.pick({1, 2, 2, 2, 2, 3});
  const bool pointwise = random.one_in(4);
  Window window;
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t size = pointwise ? 1 : std::min(random.pick({1, 2, 3, 3, 3, 5}), rank == 3 ? 3 : 5);
    const std::int64_t dilation = random.one_in(5) ? 2 : 1;
    const std::int64_t reach = (size - 1) * dilation;
    window.size.push_back(size);
    window.dilation.push_back(dilation);
    window.stride.push_back(random.pick({1, 1, 1, 2, 2, 3}));
    window.input.push_back(reach + random.between(1, axis == rank - 1 ? 18 : 4));
    window.padding.begin.push_back(random.between(0, reach));
    window.padding.end.push_back(random.between(0, reach));
  }
  return window;
}

float random_scale(Random& random) {
  // Powers of two make ties.
  return static_cast<float>(random.one_in(3) ? std::ldexp(1, random.between32(-3, 1)) : random.real(0.1, 2));
}

Affine random_affine(Random& random, DataType type) {
  return {.scale = random_scale(random), .zero_point = random.value_of(type)};
}

/// Picks ratios that spread the sums over the range of 8 bits, so that few outputs hide behind saturation.
template <class Layer>
void choose_rescale(Random& random, Layer& problem, std::int64_t channels, std::int64_t products) {
  const auto ratios = generate(random.one_in(3) ? 1 : channels,
                               [&] { return static_cast<float>(random_scale(random) / (200 * std::sqrt(products))); });
  OutputValues& values = problem.values;
  problem.desc.rescale =
      problem.desc.dst_type == f32
          ? Rescale::floating
          : random.pick({Rescale::floating, Rescale::double_rounding, Rescale::shift_multiply_shift});
  if (problem.desc.rescale == Rescale::floating) {
    values.multipliers = ratios;
    if (random.one_in(3)) {
      values.float_bias = generate(channels, [&] { return static_cast<float>(random.real(-1000, 1000)); });
    }
  } else if (problem.desc.rescale == Rescale::double_rounding) {
    for (const float ratio : ratios) values.double_rounding.push_back(tflite_rescale(ratio, 1, 1));
  } else {
    for (const float ratio : ratios) values.shift_multiply_shift.push_back(glow_rescale(ratio));
  }
}

template <class Layer>
void choose_activation(Random& random, Layer& problem, std::int64_t channels) {
  using enum Activation;
  const DataType type = problem.desc.dst_type;
  Activation kind = random.pick({none, none, relu, clip, leaky_relu, tanh, sigmoid, table});
  if ((type == s16 && kind >= tanh) || (type == f32 && kind == table)) kind = none;
  problem.desc.activation = kind;

  OutputValues& values = problem.values;
  if (kind == clip) {
    const std::int64_t count = random.one_in(2) ? 1 : channels;
    const int middle = type == u8 ? 128 : 0;
    values.clip_min = generate(count, [&] { return static_cast<float>(middle - random.between(0, 128)); });
    values.clip_max = generate(count, [&] { return static_cast<float>(middle + random.between(0, 127)); });
  } else if (kind == leaky_relu && type == f32) {
    values.scalars.leaky_slope = random_scale(random);
  } else if (kind == leaky_relu) {
    values.scalars.leaky_rescale = glow_rescale(random_scale(random) / 4);
  } else if ((kind == tanh || kind == sigmoid) && type != f32) {
    values.scalars.scale_before_activation = random_scale(random) / 32;
    values.scalars.after_activation = {.scale = 1.0F / 128, .zero_point = random.value_of(type)};
  } else if (kind == table) {
    values.table = random.bits(type, {256}).bytes;
  }
}

/// For a convolution or a matrix product that sums so many products for each of its channels.
template <class Layer>
void choose_output_stage(Random& random, Layer& problem, std::int64_t channels, std::int64_t products) {
  const auto& desc = problem.desc;
  OutputValues& values = problem.values;
  if (!random.one_in(3)) values.scalars.src_zero_point = random.value_of(desc.src_type);
  if (!random.one_in(4)) values.bias = generate(channels, [&] { return random.between32(-20000, 20000); });
  if (desc.dst_type != s32) {
    if (desc.dst_type != f32) values.scalars.dst_zero_point = random.value_of(desc.dst_type);
    choose_rescale(random, problem, channels, products);
    choose_activation(random, problem, channels);
  }
}

void choose_channels(Random& random, WeightsDesc& desc) {
  switch (random.between(0, 3)) {
    case 0:  // Depthwise.
      desc.in_channels = desc.groups = random.between(1, 100);
      desc.out_channels = desc.groups * random.pick({1, 1, 1, 2, 3});
      break;
    case 1:  // Grouped.
      desc.groups = random.between(2, 9);
      desc.in_channels = desc.groups * random.pick({2, 3, 4, 8});
      desc.out_channels = random.one_in(2) ? desc.in_channels : desc.groups * random.between(1, 9);
      break;
    default:
      desc.in_channels = random.one_in(5) ? 3 : random.between(1, 40);
      desc.out_channels = random.between(1, 70);
  }
}

void make_convolution(Random& random, Case& test) {
  auto& problem = test.problem.emplace<ConvolutionProblem>();
  auto& [weights_desc, desc, src, weights, values, output_padding, residual] = problem;
  const Window window = random_window(random);
  choose_channels(random, weights_desc);
  const std::int64_t channels = weights_desc.out_channels;
  const DataType weights_type = random.pick({s8, s8, u8});
  weights_desc.type = weights_type;
  weights_desc.kernel = window.size;
  weights_desc.stride = window.stride;
  weights_desc.dilation = window.dilation;
  weights_desc.zero_points =
      generate(random.pick<std::int64_t>({0, 0, 1, channels}), [&] { return random.value_of(weights_type); });
  desc = {.batch = random.pick({1, 1, 1, 2}),
          .input = window.input,
          .padding = window.padding,
          .src_type = random.pick({u8, s8}),
          .dst_type = random.pick({u8, u8, s8, s8, s16, s32, f32}),
          .rescale = Rescale::none};
  src = random.bits(desc.src_type, enclose(desc.batch, desc.input, weights_desc.in_channels));
  weights = random.bits(weights_type, enclose(channels, window.size, weights_desc.in_channels / weights_desc.groups));

  choose_output_stage(random, problem, channels, weights.count() / channels);
  test.name += "conv src " + join_dims(src.shape) + " weights " + join_dims(weights.shape) + " stride " +
               join_dims(window.stride) + " dilation " + join_dims(window.dilation) + " to " +
               std::string(to_string(desc.dst_type));
}

void make_matmul(Random& random, Case& test) {
  auto& problem = test.problem.emplace<MatMulProblem>();
  auto& [weights_desc, desc, src, weights, values, src_affines] = problem;
  const Dims shape{random.pick({1, 1, 3}), random.between(1, 20), random.between(1, 90)};
  const std::int64_t columns = random.between(1, 70);
  weights_desc.order = random.pick({MatrixOrder::kn, MatrixOrder::nk});
  Dims weights_shape = weights_desc.order == MatrixOrder::kn ? Dims{shape[2], columns} : Dims{columns, shape[2]};
  if (random.one_in(3)) weights_shape.insert(weights_shape.begin(), shape[0]);
  src = random.bits(random.pick({u8, s8}), shape);
  weights = random.bits(random.pick({s8, s8, u8}), weights_shape);
  problem.describe_operands();
  weights_desc.zero_points =
      generate(random.pick<std::int64_t>({0, 0, 1, columns}), [&] { return random.value_of(problem.weights.type); });
  desc.dst_type = random.pick({u8, s8, s32, f32, f32, f32});
  desc.rescale = Rescale::none;
  choose_output_stage(random, problem, columns, weights_desc.depth);
  if (desc.dst_type == f32 && !random.one_in(3)) {
    desc.rescale = Rescale::dynamic;
    desc.granularity = random.pick({Granularity::per_tensor, Granularity::per_row});
    values.scalars.src_zero_point = 0;
    src_affines = generate(desc.granularity == Granularity::per_row ? desc.batch * desc.rows : 1,
                           [&] { return random_affine(random, problem.src.type); });
  }
  test.name += "matmul src " + join_dims(src.shape) + " weights " + join_dims(weights.shape) + " to " +
               std::string(to_string(desc.dst_type));
}

void make_quantizer(Random& random, Case& test) {
  const Dims shape{random.between(1, 9), random.between(1, 100)};
  const double lowest = random.real(-8, 2);
  test.problem = QuantizerProblem{.src = random.reals(f32, shape, {lowest, lowest + random.real(0, 10)}),
                                  .granularity = random.pick({Granularity::per_tensor, Granularity::per_row})};
  test.name += "dynamic_quantize " + join_dims(shape);
}

/// Any order of the axes, and sometimes a block.
Layout random_layout(Random& random, int rank) {
  std::string name(rank, 'a');
  std::iota(name.begin(), name.end(), 'a');
  if (!random.one_in(3)) {
    for (int last = rank - 1; last > 0; --last) std::swap(name[last], name[random.between(0, last)]);
  }
  if (random.one_in(4)) {
    char& blocked = name[random.between(0, rank - 1)];
    const char axis = std::exchange(blocked, static_cast<char>(blocked - 'a' + 'A'));
    name += std::to_string(random.pick({3, 4, 8, 16})) + axis;
  }
  return {.type = random.pick({f32, f32, f32, u8, u8, s8, s8, f16, bf16, s32, s16}), .name = name};
}

Tensor random_buffer(Random& random, const MemoryDesc& desc) {
  const Dims shape{static_cast<std::int64_t>(desc.size_bytes()) / size_of(desc.type())};
  if (is_integer(desc.type()) || random.one_in(4)) return random.bits(desc.type(), shape);
  Tensor buffer = random.reals(desc.type(), shape, {.lowest = -300, .highest = 300});
  if (desc.type() != f32) return buffer;
  constexpr double infinity = std::numeric_limits<double>::infinity();
  for (std::int64_t left = buffer.count() / 8; left > 0; --left) {
    const double special = random.pick({0.5, -1.5, 2.5, -0.0, 1e-40, 0x1p31, infinity, -infinity, std::nan("")});
    buffer.set(random.between(0, buffer.count() - 1), special);
  }
  return buffer;
}

template <class Make>
auto random_axis_values(Random& random, const Dims& dims, const Make& make) {
  std::optional<AxisValues<decltype(make())>> list;
  if (random.one_in(2)) return list;
  list.emplace();
  std::int64_t count = 1;
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (!random.one_in(5)) continue;
    list->axes.push_back(axis);
    count *= dims[axis];
  }
  list->values = generate(count, make);
  return list;
}

void make_reorder(Random& random, Case& test) {
  auto& problem = test.problem.emplace<ReorderProblem>();
  const int rank = random.between32(1, 5);
  problem.dims = generate(rank, [&] { return random.between(1, 4); });
  for (int wide = 0; wide < 2; ++wide) {
    const std::int64_t size = random.between(1, 45);
    problem.dims[random.between(0, rank - 1)] = size;
  }
  problem.src_layout = random_layout(random, rank);
  problem.dst_layout = random_layout(random, rank);
  const MemoryDesc src = problem.src_layout.describe(problem.dims);
  const MemoryDesc dst = problem.dst_layout.describe(problem.dims);
  problem.src = random_buffer(random, src);

  const auto scale = [&] { return random_scale(random); };
  problem.src_scales = random_axis_values(random, problem.dims, scale);
  problem.dst_scales = random_axis_values(random, problem.dims, scale);
  if (is_integer(src.type())) {
    problem.src_zero_points = random_axis_values(random, problem.dims, [&] { return random.value_of(src.type()); });
  }
  if (is_integer(dst.type())) {
    problem.dst_zero_points = random_axis_values(random, problem.dims, [&] { return random.value_of(dst.type()); });
  }
  problem.rounding =
      random.pick({Rounding::divide_even, Rounding::reciprocal_even, Rounding::reciprocal_zero_point_first,
                   Rounding::divide_away, Rounding::reciprocal_fused});
  if (random.one_in(6)) {
    problem.sum = {.scale = scale(), .zero_point = is_integer(dst.type()) ? random.value_of(dst.type()) : 0};
    problem.dst_before = random_buffer(random, dst);
  }
  if (dst.type() == s8 && random.one_in(4)) problem.compensation_axes = std::vector{random.between32(0, rank - 1)};
  test.name += "reorder " + to_string(src) + " to " + to_string(dst);
}

void make_pooling(Random& random, Case& test) {
  auto& [desc, src, values] = test.problem.emplace<PoolingProblem>();
  const Window window = random_window(random);
  desc = {.kind = random.pick({PoolingKind::max, PoolingKind::average, PoolingKind::global_average}),
          .type = random.pick({u8, s8}),
          .batch = random.between(1, 2),
          .channels = random.between(1, 100),
          .input = window.input};
  if (desc.kind == PoolingKind::global_average) {
    values = {.src = random_affine(random, desc.type), .dst = random_affine(random, desc.type)};
  } else {
    desc.window = window.size;
    desc.stride = window.stride;
    desc.dilation = window.dilation;
    desc.padding = window.padding;
  }
  src = random.bits(desc.type, enclose(desc.batch, desc.input, desc.channels));
  test.name += "pool src " + join_dims(src.shape) + " window " + join_dims(desc.window);
}

void make_add(Random& random, Case& test) {
  auto& [a, b, values] = test.problem.emplace<AddProblem>();
  const DataType type = random.pick({u8, s8});
  const Dims shape{random.between(1, 20), random.between(1, 100)};
  a = random.bits(type, shape);
  b = random.bits(type, shape);
  values = {.a = random_affine(random, type), .b = random_affine(random, type), .dst = random_affine(random, type)};
  values.fused_constant = random.one_in(2);
  test.name += "add " + join_dims(shape);
}

void make_other_operation(Random& random, Case& test) {
  const Window window = random_window(random);
  OperationShape shape{
      .op =
          random.pick({OperationKind::table, OperationKind::scale_shift, OperationKind::prelu, OperationKind::subtract,
                       OperationKind::multiply, OperationKind::rescaled_average, OperationKind::resize_nearest,
                       OperationKind::resize_linear, OperationKind::softmax, OperationKind::layer_norm}),
      .batch = random.between(1, 2),
      .channels = random.between(1, 100),
      .input = window.input,
      .operand = static_cast<OperandShape>(random.between(0, 3)),
      .window = window.size,
      .stride = window.stride,
      .output = generate(std::ssize(window.input), [&] { return random.between(1, 12); }),
      .src_type = random.pick({u8, s8})};
  shape.dst_type = shape.src_type;
  test.problem = make_operation(shape, random);
  test.name += std::string(operation_names[static_cast<int>(shape.op)]) + " src " +
               join_dims(enclose(shape.batch, shape.input, shape.channels));
}

}  // namespace

Case sweep_case(std::uint64_t seed, const Engine& oracle) {
  Random random(seed);
  Case test{.name = "seed " + std::to_string(seed) + ", "};
  const auto make = random.pick({make_convolution, make_convolution, make_convolution, make_convolution, make_reorder,
                                 make_reorder, make_pooling, make_add, make_other_operation, make_other_operation,
                                 make_matmul, make_matmul, make_quantizer});
  make(random, test);
  at_place(test.name, [&] {
    const auto job = prepare(test.problem, oracle);
    test.expected = job->make_output();
    job->run(test.expected, nullptr);
  });
  return test;
}

}  // namespace qkiln::tools
