#include "kernels/pooling/driver.h"

#include <algorithm>
#include <utility>

#include "base/pages.h"
#include "kernels/combination.h"

namespace qkiln::kernels::pooling {
namespace {

/// The same outputs in longer rows. The taps keep their order.
PoolingProblem in_long_rows(PoolingProblem problem) {
  const auto is_point = [](const WindowAxis& axis) { return axis.input == 1 && axis.output == 1 && axis.kernel == 1; };
  move_trailing_points_first(problem.window, is_point);

  // Images that are one small window take less time than a call, so they become the windows of one row.
  constexpr Index most_image_bytes = 1024;
  WindowAxis& axis = problem.window[2];
  const bool is_one_window = is_point(problem.window[0]) && is_point(problem.window[1]) && axis.output == 1 &&
                             axis.taps_inside(0).size() == axis.kernel && axis.kernel == axis.input;
  if (is_one_window && axis.input * problem.channels <= most_image_bytes) {
    axis.stride = axis.kernel;
    axis.output = std::exchange(problem.batch, 1);
    axis.input *= axis.output;
  }
  return problem;
}

/// The work's rows are rows of outputs, or stretches of long ones.
TileGrid<4> rows_of(const PoolingProblem& problem) {
  constexpr Index most_pixels = 256;
  const Index width = problem.window[2].output;
  return {{problem.batch, problem.window[0].output, problem.window[1].output, width},
          {1, 1, 1, even_block(width, most_pixels)}};
}

TileShape tile_for(const PoolingProblem& problem, const isa::Target& target) {
  const isa::PoolingTuning& tuning = target.tuning.pooling;
  const WindowAxis& axis = problem.window[2];
  const Index outputs = axis.whole_windows().size();
  if (outputs < 2) return {};
  const int per_vector = channels_per_vector(problem.kind, target);
  const bool has_no_gaps = problem.src_pitch == problem.channels && problem.dst_pitch == problem.channels;
  if (axis.stride == 1 && has_no_gaps && problem.channels < std::min(per_vector / 2, isa::segment_bytes)) {
    const Index filling = block_vectors * per_vector / problem.channels;
    return {.pixels = static_cast<int>(std::min({outputs, filling, tuning.most_folded_pixels})), .is_folded = true};
  }
  const Index most = std::min(tuning.most_tile_pixels, (tuning.most_tile_columns - axis.kernel) / axis.stride + 1);
  if (most < 2 || axis.kernel == 1 || axis.dilation > 1) return {};
  // Windows that share no pixel gain only fewer loops, which a pixel of several vectors hardly notices.
  const bool gains = axis.stride < axis.kernel || problem.channels <= tuning.few_vectors * per_vector;
  const Index pixels = even_block(outputs, most);
  // A tile comes back to its pixels for each vector, so they must stay in L1.
  const Index room = target.tuning.l1_ways * Index{page_bytes} / crowding_of(problem.src_pitch);
  const bool fits = problem.window.taps() / axis.kernel <= room / axis.span_of(pixels);
  if (!gains || !fits) return {};
  return {.pixels = static_cast<int>(pixels),
          .taps = static_cast<int>(axis.kernel),
          .stride = static_cast<int>(axis.stride)};
}

/// The taps jump between rows and pixels, which the hardware does not follow in time if they come from memory. So they
/// fetch those of a later row of outputs, or of later pixels if that row is too far off.
Index bytes_ahead(const PoolingProblem& problem, const isa::Target& target) {
  const isa::PoolingTuning& tuning = target.tuning.pooling;
  if (problem.batch * problem.window.input_pixels() * problem.src_pitch <= target.tuning.near_bytes) return 0;
  const WindowAxis& height = problem.window[1];
  const Index rows = height.output > 1 ? std::min(height.stride, height.input) : height.input;
  const Index step = rows * problem.window[2].input * problem.src_pitch;
  return step <= tuning.most_ahead_bytes ? round_up(tuning.least_ahead_bytes, step) : tuning.least_ahead_bytes;
}

Work work_of(const PoolingProblem& problem, const isa::Target& target) {
  const double loads =
      real(problem.window.taps()) * real(ceil_div(problem.channels, channels_per_vector(problem.kind, target)));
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
        whole_windows_(problem.window[2].whole_windows()),
        tile_(tile_for(problem, target)) {}

  void run(const PoolingCall& call, const Share& share) const override {
    const auto& [src, dst] = call.values;
    Arguments arguments{.multiplier = call.multiplier,
                        .dst_zero_point = in_both_words(dst.zero_point),
                        .src_zero_point = src.zero_point,
                        .src_scale = src.scale,
                        .dst_scale = dst.scale,
                        .dst_offset = static_cast<float>(dst.zero_point)};
    rows_.for_each(share.rows, [&](const TileGrid<4>::Tile& row) {
      Pixels start{row[0].begin, row[0].begin};
      for (const int axis : {0, 1}) start = enter(start, axis, row[axis + 1].begin, arguments);
      for (Index column = row[3].begin; column < row[3].end;) {
        const bool is_whole = contains(whole_windows_, column);
        const Index count = is_whole ? std::min(whole_windows_.end, row[3].end) - column : 1;
        pool(call, enter(start, 2, column, arguments), count, arguments);
        column += count;
      }
    });
  }

 private:
  /// The first tap inside the image, and the output, counted along the axes so far.
  struct Pixels {
    Index src = 0;
    Index dst = 0;
  };

  /// Goes on to an output along the next axis, and sets the loop over its taps.
  [[nodiscard]] Pixels enter(const Pixels& outer, int number, Index output, Arguments& arguments) const {
    const WindowAxis& axis = problem_.window[number];
    const Range inside = axis.taps_inside(output);
    const Index pitch = adjacent_inputs_[number + 1] * problem_.src_pitch;
    arguments.taps[number] = {inside.size(), inside.size() > 1 ? axis.dilation * pitch : 0};
    return {outer.src * axis.input + axis.position(output, inside.begin), outer.dst * axis.output + output};
  }

  void set_divisor(Arguments& arguments) const {
    const Index taps = arguments.taps[0].count * arguments.taps[1].count * arguments.taps[2].count;
    if (problem_.kind == PoolingKind::average) {
      arguments.tap_count = static_cast<std::int32_t>(taps);
      arguments.multiplier = 1 / static_cast<float>(taps);
    } else if (problem_.kind == PoolingKind::global_average) {
      arguments.initial_sum = static_cast<std::int32_t>(-taps * arguments.src_zero_point);
    } else {
      const bool counts_padding = problem_.kind == PoolingKind::rescaled_average_with_padding;
      arguments.divisor = static_cast<float>(counts_padding ? problem_.window.taps() : taps);
    }
  }

  void pool(const PoolingCall& call, const Pixels& first, Index count, Arguments& arguments) const {
    set_divisor(arguments);
    const Index step = count > 1 ? problem_.window[2].stride * problem_.src_pitch : 0;
    const auto run = [&](isa::Entry<Arguments> entry, Index skipped, Index times, Index pixels) {
      arguments.src = call.src + first.src * problem_.src_pitch + skipped * step;
      arguments.dst = call.dst + (first.dst + skipped) * problem_.dst_pitch;
      arguments.pixels = {times, pixels * step};
      arguments.dst_pitch = (tile_.is_folded ? pixels : 1) * problem_.dst_pitch;
      code_->call(entry, arguments);
    };
    if (tile_.pixels == 1 || count < tile_.pixels) {
      run(Spec::pixels, 0, count, 1);
      return;
    }
    run(Spec::tiles, 0, count / tile_.pixels, tile_.pixels);
    // The last tile takes some outputs again.
    if (count % tile_.pixels != 0) run(Spec::tiles, count - tile_.pixels, 1, tile_.pixels);
  }

  PoolingProblem problem_;
  isa::SharedCode code_;
  TileGrid<4> rows_;
  Range whole_windows_;
  TileShape tile_;
  std::array<Index, 4> adjacent_inputs_ = problem_.window.adjacent_inputs();
};

}  // namespace

Spec spec_for(const PoolingProblem& problem, const isa::Target& target) {
  const PoolingProblem by_rows = in_long_rows(problem);
  return {problem.kind, problem.type, problem.channels, tile_for(by_rows, target), bytes_ahead(by_rows, target)};
}

std::unique_ptr<PoolingKernel> make_kernel(const PoolingProblem& problem, const isa::Target& target,
                                           isa::SharedCode code) {
  return std::make_unique<Driver>(in_long_rows(problem), target, std::move(code));
}

}  // namespace qkiln::kernels::pooling
