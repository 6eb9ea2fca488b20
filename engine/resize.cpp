#include "qkiln/resize.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/names.h"
#include "engine/operation.h"
#include "engine/validation/common.h"

namespace qkiln {
namespace {

constexpr const char* resize_subject = "resize: ";
constexpr auto mode_names =
    std::to_array<std::string_view>({"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "linear"});
constexpr auto coordinates_names =
    std::to_array<std::string_view>({"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                     "asymmetric", "tf_half_pixel_for_nn"});

/// With ONNX Runtime's types and order of operations, since the last bit can decide which pixel is nearest.
float position_of(float output, Coordinates coordinates, float inputs, float outputs, float scale) {
  constexpr float half = 0.5F;
  switch (coordinates) {
    case Coordinates::half_pixel_symmetric:
      return static_cast<float>(inputs / 2 * (1 - outputs / (scale * inputs)) + (double{output} + half) / scale - half);
    case Coordinates::pytorch_half_pixel:
      return outputs > 1 ? (output + half) / scale - half : 0;
    case Coordinates::align_corners:
      return outputs > 1 ? output * (inputs - 1) / (outputs - 1) : 0;
    case Coordinates::asymmetric:
      return output / scale;
    case Coordinates::tf_half_pixel_for_nn:
      return (output + half) / scale;
    default:
      return (output + half) / scale - half;
  }
}

kernels::Sample sample_at(double position, ResizeMode mode) {
  const auto below = static_cast<std::int32_t>(position);
  const double fraction = position - below;
  if (mode == ResizeMode::linear) return {below, fraction > 0 ? below + 1 : below, static_cast<float>(fraction)};
  const bool goes_up = (mode == ResizeMode::round_prefer_floor && fraction > 0.5) ||
                       (mode == ResizeMode::round_prefer_ceil && fraction >= 0.5) ||
                       (mode == ResizeMode::ceil && fraction > 0);
  const std::int32_t nearest = goes_up ? below + 1 : below;
  return {nearest, nearest};
}

kernels::ResizeAxis make_axis(const ResizeDesc& desc, std::size_t axis) {
  constexpr Index most_size = Index{1} << 30;
  for (const auto& [name, size] : {std::pair("input", desc.input[axis]), std::pair("output", desc.output[axis])}) {
    engine::require_at_least(resize_subject, name, size, 1);
    if (size > most_size)
      fail(Status::unsupported, {resize_subject, name, " is ", size, " pixels long; the limit is 2^30"});
  }
  const auto inputs = static_cast<float>(desc.input[axis]);
  const auto outputs = static_cast<float>(desc.output[axis]);
  const float scale = desc.scales.empty() ? outputs / inputs : desc.scales[axis];
  require(scale >= 0x1p-30F && scale <= 0x1p30F,
          {resize_subject, "one of scales is ", scale, ", but must lie in 2^-30 to 2^30"});

  kernels::ResizeAxis result{.input = desc.input[axis], .samples = std::vector<kernels::Sample>(desc.output[axis])};
  for (Index output = 0; output < result.output(); ++output) {
    const double position =
        scale == 1 ? real(output) : position_of(static_cast<float>(output), desc.coordinates, inputs, outputs, scale);
    result.samples[output] = sample_at(std::clamp(position, 0.0, real(result.input - 1)), desc.mode);
  }
  return result;
}

struct ValidResize {
  explicit ValidResize(const ResizeDesc& desc)
      : mode(name_in(mode_names, desc.mode, "resize: mode")),
        coordinates(name_in(coordinates_names, desc.coordinates, "resize: coordinates")),
        problem{.is_linear = desc.mode == ResizeMode::linear,
                .type = desc.type,
                .batch = std::max<Index>(desc.batch, 1),
                .channels = desc.channels} {
    engine::require_byte_type(resize_subject, "type", desc.type);
    engine::require_at_least(resize_subject, "batch", desc.batch, 0);
    engine::require_at_least(resize_subject, "channels", desc.channels, 1);
    const std::size_t rank = desc.input.size();
    auto& axes = problem.axes;
    require(rank >= 1 && rank <= axes.size(), {resize_subject, "input has ", rank, " spatial axes, not 1 to 3"});
    require(desc.output.size() == rank,
            {resize_subject, "output has ", desc.output.size(), " values for ", rank, " spatial axes"});
    require(desc.scales.empty() || desc.scales.size() == rank,
            {resize_subject, "scales has ", desc.scales.size(), " values for ", rank, " spatial axes"});
    for (std::size_t axis = 0; axis < rank; ++axis) axes[axes.size() - rank + axis] = make_axis(desc, axis);

    const Checked checked(resize_subject, "the size of an image");
    src = engine::pixel_rows(resize_subject, "src_pixel_stride", desc.batch,
                             checked.size({axes[0].input, axes[1].input, axes[2].input}), desc.channels,
                             desc.src_pixel_stride, desc.type);
    dst = engine::pixel_rows(resize_subject, "dst_pixel_stride", desc.batch,
                             checked.size({axes[0].output(), axes[1].output(), axes[2].output()}), desc.channels,
                             desc.dst_pixel_stride, desc.type);
    problem.src_pitch = src.pitch;
    problem.dst_pitch = dst.pitch;
  }

  std::string_view mode;
  std::string_view coordinates;
  kernels::ResizeProblem problem;
  engine::Rows src;
  engine::Rows dst;
};

}  // namespace

using detail::Access;

struct Resize::State : ValidResize {
  State(const ResizeDesc& desc, const Engine& engine)
      : ValidResize(desc), operation(engine, [&] { return describe(desc); }, problem) {}

  [[nodiscard]] std::string describe(const ResizeDesc& desc) const {
    return join({"resize ", mode, " ", coordinates, " ", desc.type, " ", desc.batch, "x", desc.input, "x",
                 desc.channels, " to ", desc.output});
  }

  [[nodiscard]] float ratio(const ResizeValues& values) const {
    engine::require_rescale(resize_subject, values.src, problem.type, values.dst, problem.type);
    require(
        problem.is_linear || (values.src.scale == values.dst.scale && values.src.zero_point == values.dst.zero_point),
        {resize_subject, "src and dst differ in scale or zero point, but only linear rescales"});
    const float result = values.src.scale / values.dst.scale;
    require(std::abs(result) <= engine::most_factor, {resize_subject, "src.scale is more than 2^100 times dst.scale"});
    return result;
  }

  void run(const ResizeBuffers& buffers, const ResizeValues& values, const engine::Workers& workers) const {
    engine::require_tensors(resize_subject, {{"src", buffers.src, src}}, {"dst", buffers.dst, dst});
    operation.run(kernels::ResizeCall{.src = static_cast<const std::byte*>(buffers.src.data),
                                      .dst = static_cast<std::byte*>(buffers.dst.data),
                                      .src_zero_point = values.src.zero_point,
                                      .ratio = at_boundary([&] { return ratio(values); }),
                                      .dst_zero_point = values.dst.zero_point},
                  workers, dst.count == 0);
  }

  engine::Operation<kernels::ResizeKernel> operation;
};

Resize::Resize(const ResizeDesc& desc, const Engine& engine) : state_(engine::make_state<State>(desc, engine)) {}

std::size_t Resize::src_bytes() const { return Access::state(*this).src.bytes(); }
std::size_t Resize::dst_bytes() const { return Access::state(*this).dst.bytes(); }
const std::string& Resize::kernel_name() const { return Access::state(*this).operation.kernel().name(); }

void Resize::run(const ResizeBuffers& buffers, const ResizeValues& values, Executor* executor) const {
  Access::state(*this).run(buffers, values, {.executor = executor});
}

void Resize::run_part(const ResizeBuffers& buffers, const ResizeValues& values, Part part) const {
  Access::state(*this).run(buffers, values, {.part = part});
}

}  // namespace qkiln
