#include "kernels/cropped/driver.h"

#include <algorithm>

#include "kernels/product/passes.h"

namespace qkiln::kernels::cropped {
namespace {

class Driver final : public ConvolutionKernel {
 public:
  Driver(Plan plan, const PackedView& weights, const isa::Target& target, isa::SharedCode code)
      : ConvolutionKernel(target.name, kind_of(plan.spec), plan.work),
        plan_(std::move(plan)),
        filter_(plan_.problem.filter),
        format_(plan_.spec.panels.format),
        weights_(weights),
        target_(target),
        code_(std::move(code)),
        passes_(filter_, format_, target, weights, plan_.panels_per_pass) {}

  Index scratch_bytes() const override { return plan_.scratch_bytes; }

  std::unique_ptr<Prepared<QuantizationValues>> make_values() const override {
    return std::make_unique<OutputValues>(plan_.problem, target_, weights_.sums, filter_.group_outputs);
  }

  void run(const ConvolutionCall& call, const Share& share) const override {
    const auto is_before = [&](const Region& region) { return region.work_rows.end <= share.rows.begin; };
    for (auto region = std::ranges::partition_point(plan_.regions, is_before);
         region != plan_.regions.end() && region->work_rows.begin < share.rows.end; ++region) {
      const auto pixel_at = [&](Index row) {
        const Index within = std::clamp(row, region->work_rows.begin, region->work_rows.end) - region->work_rows.begin;
        return std::min(within * region->row_pixels, region->pixels());
      };
      const Index end = pixel_at(share.rows.end);
      for (Index next = pixel_at(share.rows.begin); next < end; next += plan_.box_pixels) {
        run_box(call, *region, {next, std::min(next + plan_.box_pixels, end)}, share.panels);
      }
    }
  }

 private:
  void run_box(const ConvolutionCall& call, const Region& region, Range pixels, Range all_panels) const {
    product::MultiplyArguments arguments{.src = call.scratch,
                                         .pixels = pixels.size(),
                                         .chosen_runs = array_at<product::ChosenRun>(call.scratch, plan_.runs_offset),
                                         .outputs = list_pixels(call, region, pixels),
                                         .src_zero_point = OutputValues::src_zero_point(call)};
    for_each_stretch(all_panels, plan_.group_panels, [&](Index group, Range panels) {
      arguments.run_count = stage(call, region, {.pixels = arguments.outputs, .count = pixels.size()}, group);
      passes_.for_each(call, group, panels, arguments, [&](Index channel, bool is_tail) {
        arguments.channel_offset = channel * size_of(plan_.problem.output.type);
        code_->call(is_tail ? Spec::multiply_tail : Spec::multiply_panels, arguments);
      });
    });
  }

  /// Each `src` is that of the first tap inside the image, if there is one.
  const product::ListedPixel* list_pixels(const ConvolutionCall& call, const Region& region, Range pixels) const {
    const ConvolutionProblem& problem = plan_.problem;
    auto* const list = array_at<product::ListedPixel>(call.scratch, plan_.pixels_offset);
    auto* next = list;
    while (pixels.size() > 0) {
      const Streak streak = region.streak_at(problem, pixels);
      for (Index step = 0; step < streak.count; ++step) {
        const Index output = streak.dst + step * streak.dst_step;
        *next++ = {.src = call.src + (streak.src + step * streak.src_step) * problem.src_pitch,
                   .dst = call.dst + output * problem.dst_pitch,
                   .residual = call.residual + output * problem.residual_pitch};
      }
      pixels.begin += streak.count;
    }
    return list;
  }

  /// Fills a sheet and lists a run for each of the region's taps, and returns their number.
  Index stage(const ConvolutionCall& call, const Region& region, product::GatherArguments gather, Index group) const {
    auto* const runs = array_at<product::ChosenRun>(call.scratch, plan_.runs_offset);
    gather.dst_pitch = plan_.spec.panels.pixel_pitch;
    Index count = 0;
    region.for_each_tap(filter_.window, [&](Index tap, Index pixel) {
      runs[count] = {.src_offset = count * gather.count * gather.dst_pitch,
                     .panel_offset = (1 + tap) * Index{sizeof(Index)}};
      gather.offset = pixel * plan_.problem.src_pitch + group * filter_.group_inputs;
      gather.dst = call.scratch + runs[count++].src_offset;
      code_->call(Spec::gather, gather);
    });
    if (count > 0 && format_.arithmetic == product::Arithmetic::mirrored) {
      code_->call(Spec::mirror, {.staged = call.scratch, .pixels = count * gather.count, .pitch = gather.dst_pitch});
    }
    return count;
  }

  Plan plan_;
  const Filter& filter_;
  const product::Format& format_;
  PackedView weights_;
  const isa::Target& target_;
  isa::SharedCode code_;
  product::Passes passes_;
};

}  // namespace

std::unique_ptr<ConvolutionKernel> make_kernel(Plan plan, const PackedView& weights, const isa::Target& target,
                                               isa::SharedCode code) {
  return std::make_unique<Driver>(std::move(plan), weights, target, std::move(code));
}

}  // namespace qkiln::kernels::cropped
