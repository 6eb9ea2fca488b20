#include "qkiln/pooling.h"

#include <array>
#include <cmath>
#include <variant>

#include "base/names.h"
#include "engine/large_average.h"
#include "engine/validation/common.h"

namespace qkiln {
namespace {

constexpr const char* pooling_subject = "pooling: ";
constexpr auto kind_names = std::to_array<std::string_view>(
    {"max", "average", "global_average", "rescaled_average", "rescaled_average_with_padding"});

/// The sum of `(step * i + start) / divisor` for `i` below `count`, modulo 2^64, in as many rounds as Euclid's
/// algorithm.
std::uint64_t sum_of_quotients(std::uint64_t count, std::uint64_t step, std::uint64_t start, std::uint64_t divisor) {
  if (count == 0) return 0;
  const std::uint64_t pairs = count % 2 == 0 ? count / 2 * (count - 1) : (count - 1) / 2 * count;
  const std::uint64_t whole = pairs * (step / divisor) + count * (start / divisor);
  // What is left counts the points under a line, which can as well be counted along the other axis.
  const std::uint64_t top = step % divisor * count + start % divisor;
  return whole + sum_of_quotients(top / divisor, divisor, top % divisor, step % divisor);
}

void require_tap_in_every_window(const kernels::WindowAxis& axis) {
  const auto check = [&](Index output) {
    require(axis.taps_inside(output).size() > 0,
            {pooling_subject, "padding leaves the window of output ", output, " with no tap inside the image"});
  };
  check(0);
  check(axis.output - 1);
  if (axis.dilation <= axis.input) return;
  // A window between those two steps over the image if its position, modulo the dilation, lies beyond the image.
  const Index start = axis.dilation - axis.pad % axis.dilation;
  const auto none_misses_below = [&](Index outputs) {
    return sum_of_quotients(outputs, axis.stride, start + axis.dilation - axis.input, axis.dilation) ==
           sum_of_quotients(outputs, axis.stride, start, axis.dilation);
  };
  Index first = 0;  // The first that misses, or else the last.
  for (Index step = Index{1} << 42; step > 0; step /= 2) {
    if (first + step < axis.output && none_misses_below(first + step)) first += step;
  }
  check(first);
}

kernels::Window validated_window(const PoolingDesc& desc) {
  const bool global = desc.kind == PoolingKind::global_average;
  require(!global || (desc.window.empty() && desc.stride.empty() && desc.dilation.empty() && desc.padding == Padding{}),
          {pooling_subject, "global_average takes no window, stride, dilation or padding"});
  const Dims& sizes = global ? desc.input : desc.window;
  kernels::Window window =
      engine::make_window(pooling_subject, global ? "input" : "window", sizes, desc.stride, desc.dilation);
  engine::place_window(pooling_subject, window, sizes.size(), desc.input, desc.padding);
  for (const kernels::WindowAxis& axis : window) require_tap_in_every_window(axis);
  // It keeps every sum in 32 bits.
  constexpr Index most_taps = Index{1} << 23;
  if (desc.kind != PoolingKind::max && !global && window.taps() > most_taps) {
    fail(Status::unsupported,
         {pooling_subject, "the window of an average has ", window.taps(), " taps; the limit is 2^23"});
  }
  return window;
}

struct ValidPooling {
  explicit ValidPooling(const PoolingDesc& desc) : kind(name_in(kind_names, desc.kind, "pooling: kind")) {
    engine::require_byte_type(pooling_subject, "type", desc.type);
    engine::require_at_least(pooling_subject, "batch", desc.batch, 0);
    engine::require_at_least(pooling_subject, "channels", desc.channels, 1);
    const kernels::Window window = validated_window(desc);
    src = engine::pixel_rows(pooling_subject, "src_pixel_stride", desc.batch, window.input_pixels(), desc.channels,
                             desc.src_pixel_stride, desc.type);
    dst = engine::pixel_rows(pooling_subject, "dst_pixel_stride", desc.batch, window.output_pixels(), desc.channels,
                             desc.dst_pixel_stride, desc.type);
    problem = {.kind = desc.kind,
               .type = desc.type,
               .batch = std::max<Index>(desc.batch, 1),
               .channels = desc.channels,
               .window = window,
               .src_pitch = src.pitch,
               .dst_pitch = dst.pitch};
    output_shape = engine::output_shape(desc.batch, window, desc.input.size(), desc.channels);
  }

  std::string_view kind;
  kernels::PoolingProblem problem;
  engine::Rows src;
  engine::Rows dst;
  Dims output_shape;
};

}  // namespace

using detail::Access;

struct Pooling::State : ValidPooling {
  using Plan = std::variant<engine::Operation<kernels::PoolingKernel>, engine::LargeAverage>;

  State(const PoolingDesc& desc, const Engine& engine) : ValidPooling(desc), plan(make_plan(desc, engine)) {}

  [[nodiscard]] Plan make_plan(const PoolingDesc& desc, const Engine& engine) const {
    const auto text = [&] { return describe(desc); };
    if (engine::LargeAverage::suits(problem)) return engine::LargeAverage(engine, text, problem);
    return engine::Operation<kernels::PoolingKernel>(engine, text, problem);
  }

  [[nodiscard]] std::string describe(const PoolingDesc& desc) const {
    return join(
        {"pooling ", kind, " ", desc.type, " ", desc.batch, "x", desc.input, "x", desc.channels, " to ", output_shape});
  }

  [[nodiscard]] float multiplier(const PoolingValues& values) const {
    engine::require_rescale(pooling_subject, values.src, problem.type, values.dst, problem.type);
    if (kernels::sums_reals(problem.kind)) {
      constexpr float most_scale = 0x1p90F;
      require(std::abs(values.src.scale) <= most_scale,
              {pooling_subject, "src.scale is beyond 2^90, so a sum could overflow"});
      return 1;
    }
    if (problem.kind != PoolingKind::global_average) {
      require(values.src.scale == values.dst.scale && values.src.zero_point == values.dst.zero_point,
              {pooling_subject, "src and dst differ in scale or zero point, but ", kind, " does not rescale"});
      return 1;
    }
    const float ratio = values.src.scale / (values.dst.scale * static_cast<float>(problem.window.taps()));
    engine::require_finite(pooling_subject, "src.scale / dst.scale", ratio);
    return ratio;
  }

  void run(const PoolingBuffers& buffers, const PoolingValues& values, const engine::Workers& workers) const {
    engine::require_tensors(pooling_subject, {{"src", buffers.src, src}}, {"dst", buffers.dst, dst});
    const kernels::PoolingCall call{.src = static_cast<const std::byte*>(buffers.src.data),
                                    .dst = static_cast<std::byte*>(buffers.dst.data),
                                    .values = values,
                                    .multiplier = at_boundary([&] { return multiplier(values); })};
    std::visit([&](const auto& operation) { operation.run(call, workers, dst.count == 0); }, plan);
  }

  Plan plan;
};

Pooling::Pooling(const PoolingDesc& desc, const Engine& engine) : state_(engine::make_state<State>(desc, engine)) {}

const Dims& Pooling::output_shape() const { return Access::state(*this).output_shape; }
std::size_t Pooling::src_bytes() const { return Access::state(*this).src.bytes(); }
std::size_t Pooling::dst_bytes() const { return Access::state(*this).dst.bytes(); }
const std::string& Pooling::kernel_name() const {
  return *std::visit([](const auto& operation) { return &operation.kernel().name(); }, Access::state(*this).plan);
}

void Pooling::run(const PoolingBuffers& buffers, const PoolingValues& values, Executor* executor) const {
  Access::state(*this).run(buffers, values, {.executor = executor});
}

void Pooling::run_part(const PoolingBuffers& buffers, const PoolingValues& values, Part part) const {
  Access::state(*this).run(buffers, values, {.part = part});
}

}  // namespace qkiln
