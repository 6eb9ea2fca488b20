#include "kernels/resize/driver.h"

#include <algorithm>

#include "base/aligned.h"
#include "kernels/combination.h"
#include "kernels/window.h"

namespace qkiln::kernels::resize {
namespace {

/// The work's rows are rows of outputs, or stretches of long ones.
constexpr Index stretch_pixels = 1024;

TileGrid<4> rows_of(const ResizeProblem& problem) {
  const auto& [depth, height, width] = problem.axes;
  return {{problem.batch, depth.output(), height.output(), width.output()}, {1, 1, 1, stretch_pixels}};
}

/// Blends stay as they are, since they round in another order along the last axis.
ResizeProblem without_trailing_points(ResizeProblem problem) {
  const auto is_point = [](const ResizeAxis& axis) { return axis.input == 1 && axis.output() == 1; };
  if (!problem.is_linear) move_trailing_points_first(problem.axes, is_point);
  return problem;
}

Work work_of(const ResizeProblem& problem, const isa::Target& target) {
  const isa::Cycles& cycles = target.tuning.cycles;
  const double each = problem.is_linear ? real(ceil_div(problem.channels, target.lanes())) * cycles.output
                                        : real(ceil_div(problem.channels, target.vector_bytes)) * cycles.move;
  const Work by_pixel{.rows = problem.output_pixels(), .cycles_each = each + real(problem.channels) * cycles.cold_byte};
  return by_pixel.in_rows(rows_of(problem).count());
}

class Driver final : public ResizeKernel {
 public:
  Driver(const ResizeProblem& problem, const isa::Target& target, isa::SharedCode code)
      : Kernel(target.name, problem.is_linear ? "resize_linear" : "resize_nearest", work_of(problem, target)),
        problem_(problem),
        code_(std::move(code)),
        rows_(rows_of(problem)) {
    const std::vector<Sample>& samples = problem.axes[2].samples;
    weights_.resize(samples.size());
    std::ranges::transform(samples, weights_.begin(), &Sample::weight);
    for (Index column = 0; column < std::ssize(samples); ++column) {
      const Span span{samples[column].first * problem.src_pitch, samples[column].second * problem.src_pitch};
      const bool starts_stretch = column % stretch_pixels == 0;
      if (starts_stretch) first_spans_.push_back(std::ssize(spans_));
      if (starts_stretch || span.first != spans_.back().first || span.second != spans_.back().second)
        spans_.push_back(span);
      ++spans_.back().outputs;
    }
    first_spans_.push_back(std::ssize(spans_));
    spans_.shrink_to_fit();
  }

  void run(const ResizeCall& call, const Share& share) const override {
    const auto& [depth, height, width] = problem_.axes;
    Arguments arguments{.dst_pitch = problem_.dst_pitch,
                        .src_zero_point = static_cast<float>(call.src_zero_point),
                        .ratio = call.ratio,
                        .dst_zero_point = in_both_words(call.dst_zero_point)};
    rows_.for_each(share.rows, [&](const TileGrid<4>::Tile& place) {
      const auto& [images, planes, rows, columns] = place;
      const Index stretch = columns.begin / stretch_pixels;
      const Index output_row = (images.begin * depth.output() + planes.begin) * height.output() + rows.begin;
      const Sample& row = height.samples[rows.begin];
      const Sample& plane = depth.samples[planes.begin];
      for (std::size_t corner = 0; corner < arguments.rows.size(); ++corner) {
        const Index z = images.begin * depth.input + (corner < 2 ? plane.first : plane.second);
        const Index y = corner % 2 == 0 ? row.first : row.second;
        arguments.rows[corner] = call.src + (z * height.input + y) * width.input * problem_.src_pitch;
      }
      arguments.dst = call.dst + (output_row * width.output() + columns.begin) * problem_.dst_pitch;
      arguments.spans = &spans_[first_spans_[stretch]];
      arguments.span_count = first_spans_[stretch + 1] - first_spans_[stretch];
      arguments.weights = &weights_[columns.begin];
      arguments.row_weight = row.weight;
      arguments.plane_weight = plane.weight;
      code_->call(Spec::row, arguments);
    });
  }

 private:
  ResizeProblem problem_;
  isa::SharedCode code_;
  TileGrid<4> rows_;
  Aligned<float> weights_;
  Aligned<Span> spans_;
  std::vector<Index> first_spans_;  ///< Of each stretch, and then the end.
};

}  // namespace

Spec spec_for(const ResizeProblem& problem) {
  Spec spec{.is_linear = problem.is_linear, .type = problem.type, .channels = problem.channels};
  // Blending a row with itself changes no bit, so an axis of one input is skipped.
  if (problem.is_linear && problem.axes[1].input > 1) spec.rows = 2;
  if (problem.is_linear && problem.axes[0].input > 1) spec.rows = 4;
  return spec;
}

std::unique_ptr<ResizeKernel> make_kernel(const ResizeProblem& problem, const isa::Target& target,
                                          isa::SharedCode code) {
  return std::make_unique<Driver>(without_trailing_points(problem), target, std::move(code));
}

}  // namespace qkiln::kernels::resize
