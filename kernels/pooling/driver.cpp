#include "kernels/pooling/driver.h"

#include <algorithm>
#include <ranges>

#include "kernels/combination.h"

namespace qkiln::kernels::pooling {
namespace {

/// The code runs along the last axis. If that has one pixel and one tap, as when a signal is stored as a column, the
/// others move up. Their taps keep their order.
PoolingProblem without_trailing_points(PoolingProblem problem) {
  const auto is_point = [](const WindowAxis& axis) { return axis.input == 1 && axis.output == 1 && axis.kernel == 1; };
  auto axes = std::views::reverse(problem.window);
  std::ranges::rotate(axes, std::ranges::find_if_not(axes, is_point));
  return problem;
}

/// The work's rows are rows of outputs, or stretches of long ones.
TileGrid<4> rows_of(const PoolingProblem& problem) {
  constexpr Index most_pixels = 256;
  return {{problem.batch, problem.window[0].output, problem.window[1].output, problem.window[2].output},
          {1, 1, 1, most_pixels}};
}

Work work_of(const PoolingProblem& problem, const isa::Target& target) {
  const Index per_vector = problem.kind == PoolingKind::max ? target.vector_bytes : target.lanes();
  const double loads = real(problem.window.taps()) * real(ceil_div(problem.channels, per_vector));
  const Work by_pixel{.rows = problem.batch * problem.window.output_pixels(),
                      .cycles_each = loads * target.tuning.cycles.move};
  return by_pixel.in_rows(rows_of(problem).count());
}

class Driver final : public PoolingKernel {
 public:
  Driver(const PoolingProblem& problem, const isa::Target& target, isa::SharedCode code)
      : Kernel(target.name, "pooling", work_of(problem, target)),
        problem_(problem),
        code_(std::move(code)),
        rows_(rows_of(problem)),
        whole_windows_(problem.window[2].whole_windows()) {}

  void run(const PoolingCall& call, const Share& share) const override {
    rows_.for_each(share.rows, [&](const TileGrid<4>::Tile& row) {
      for (Index column = row[3].begin; column < row[3].end;) {
        const bool is_whole = contains(whole_windows_, column);
        const Index count = is_whole ? std::min(whole_windows_.end, row[3].end) - column : 1;
        pool(call, row[0].begin, {row[1].begin, row[2].begin, column}, count);
        column += count;
      }
    });
  }

 private:
  void pool(const PoolingCall& call, Index image, const std::array<Index, 3>& first, Index count) const {
    const auto& [src, dst] = call.values;
    Arguments arguments{.dst_pitch = problem_.dst_pitch,
                        .dst_zero_point = in_both_words(dst.zero_point),
                        .src_zero_point = src.zero_point,
                        .src_scale = src.scale,
                        .dst_scale = dst.scale,
                        .dst_offset = static_cast<float>(dst.zero_point)};
    Index src_pixel = image;
    Index dst_pixel = image;
    Index src_pitch = problem_.window.input_pixels() * problem_.src_pitch;
    Index taps = 1;
    for (std::size_t number = 0; number < first.size(); ++number) {
      const WindowAxis& axis = problem_.window[number];
      const Range inside = axis.taps_inside(first[number]);
      src_pixel = src_pixel * axis.input + axis.position(first[number], inside.begin);
      dst_pixel = dst_pixel * axis.output + first[number];
      src_pitch /= axis.input;
      arguments.taps[number] = {inside.size(), inside.size() > 1 ? axis.dilation * src_pitch : 0};
      taps *= inside.size();
    }
    arguments.src = call.src + src_pixel * problem_.src_pitch;
    arguments.dst = call.dst + dst_pixel * problem_.dst_pitch;
    arguments.pixels = {count, count > 1 ? problem_.window[2].stride * problem_.src_pitch : 0};
    if (problem_.kind == PoolingKind::average) {
      arguments.tap_count = static_cast<std::int32_t>(taps);
      arguments.multiplier = 1 / static_cast<float>(taps);
    } else if (problem_.kind == PoolingKind::global_average) {
      arguments.initial_sum = static_cast<std::int32_t>(-taps * src.zero_point);
      arguments.multiplier = call.multiplier;
    } else {
      const bool counts_padding = problem_.kind == PoolingKind::rescaled_average_with_padding;
      arguments.divisor = static_cast<float>(counts_padding ? problem_.window.taps() : taps);
    }
    code_->call(Spec::pixels, arguments);
  }

  PoolingProblem problem_;
  isa::SharedCode code_;
  TileGrid<4> rows_;
  Range whole_windows_;
};

}  // namespace

std::unique_ptr<PoolingKernel> make_kernel(const PoolingProblem& problem, const isa::Target& target,
                                           isa::SharedCode code) {
  return std::make_unique<Driver>(without_trailing_points(problem), target, std::move(code));
}

}  // namespace qkiln::kernels::pooling
