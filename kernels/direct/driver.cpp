#include "kernels/direct/driver.h"

#include <algorithm>

#include "kernels/output/values.h"
#include "kernels/product/passes.h"
#include "kernels/product/regular_steps.h"

namespace qkiln::kernels::direct {
namespace {

using product::ListedPixel;

class Driver final : public ConvolutionKernel {
 public:
  Driver(Plan plan, const PackedView& weights, const isa::Target& target, isa::SharedCode code)
      : ConvolutionKernel(target.name, kind_of(plan.spec), plan.work),
        plan_(std::move(plan)),
        problem_(plan_.problem),
        format_(plan_.spec.format),
        weights_(weights),
        target_(target),
        code_(std::move(code)),
        passes_(problem_.filter, format_, target, weights, 1),
        group_panels_(plan_.work.panels / problem_.filter.groups),
        whole_(panel_of(Spec::multiply_panel, plan_.spec.channels)),
        tail_(panel_of(Spec::multiply_tail, plan_.spec.tail_channels)) {}

  Index scratch_bytes() const override { return plan_.box_pixels * Index{sizeof(ListedPixel)}; }
  Index lead_rows() const override { return plan_.lead_rows; }

  std::unique_ptr<Prepared<QuantizationValues>> make_values() const override {
    return std::make_unique<OutputValues>(problem_, target_, weights_.sums, problem_.filter.group_outputs);
  }

  void run(const ConvolutionCall& call, const Share& share) const override {
    plan_.bunches.for_each(share.rows, [&](const Portion& portion) {
      const Index step = even_block(portion.pixels.size(), plan_.box_pixels);
      for (Index first = portion.pixels.begin; first < portion.pixels.end; first += step) {
        run_box(call, {portion.images, {first, std::min(first + step, portion.pixels.end)}}, share.panels);
      }
    });
  }

 private:
  /// What differs between a whole panel and a group's last.
  struct Panel {
    isa::Entry<Arguments> entry;
    Index tile_pixels = 1;
    product::PanelBytes bytes;
  };

  [[nodiscard]] Panel panel_of(isa::Entry<Arguments> entry, int channels) const {
    return {entry,
            channels > 0 ? tile_pixels(format_, target_, channels, problem_.output) : 1,
            {format_, target_, channels}};
  }

  void run_box(const ConvolutionCall& call, const Portion& box, Range all_panels) const {
    list(call, box);
    const Index steps = plan_.spec.fetches_ahead ? steps_of(box) : 0;
    for_each_stretch(all_panels, group_panels_, [&](Index group, Range panels) {
      passes_.for_each(group, panels, [&](const product::Pass& pass) { multiply(call, box, group, pass, steps); });
    });
  }

  void list(const ConvolutionCall& call, const Portion& box) const {
    auto* next = array_at<ListedPixel>(call.scratch);
    const Index src_pitch = problem_.src_pitch;
    const Index dst_pitch = problem_.dst_pitch;
    const Index residual_pitch = problem_.residual_pitch;
    for_each_region_in(plan_.regions, box, [&](const Region& region, Range pixels) {
      while (pixels.size() > 0) {
        const Streak streak = region.streak_at(problem_, box.images, pixels);
        for (Index pixel = 0; pixel < streak.count; ++pixel) {
          const Index output = streak.dst + pixel * streak.dst_step;
          *next++ = {call.src + (streak.src + pixel * streak.src_step) * src_pitch, call.dst + output * dst_pitch,
                     call.residual + output * residual_pitch};
        }
        pixels.begin += streak.count;
      }
    });
  }

  /// That a panel takes, and at least 1.
  [[nodiscard]] Index steps_of(const Portion& box) const {
    Index taps = 0;
    for_each_region_in(plan_.regions, box, [&](const Region& region, Range pixels) {
      taps += ceil_div(pixels.size(), std::max(whole_.tile_pixels, tail_.tile_pixels)) * region.taps();
    });
    return std::max<Index>(taps * format_.steps_per_run(), 1);
  }

  void multiply(const ConvolutionCall& call, const Portion& box, Index group, const product::Pass& pass,
                Index steps) const {
    const Panel& panel = pass.is_tail ? tail_ : whole_;
    Arguments arguments{.pixels = array_at<ListedPixel>(call.scratch),
                        .src_offset = group * problem_.filter.group_inputs,
                        .dst_offset = pass.channel * size_of(problem_.output.type),
                        .panel = product::panel_in(weights_, pass.panels.begin),
                        .src_zero_point = OutputValues::src_zero_point(call),
                        .stage = OutputValues::of(call).arguments(call, pass.vector),
                        .lookahead = call.lookahead};
    const bool fetches_ahead = plan_.spec.fetches_ahead;
    if (fetches_ahead) arguments.ahead = passes_.aim(pass, plan_.panel_bytes, steps);
    for_each_region_in(plan_.regions, box, [&](const WalkedRegion& region, Range pixels) {
      arguments.weights = arguments.panel + panel.bytes.shifts + region.first_tap * panel.bytes.run;
      arguments.loops = region.loops;
      for (TapLoop& loop : arguments.loops) loop.weights_jump *= panel.bytes.run;
      arguments.loops.back().weights_jump += panel.bytes.run_sums;
      for (const Tiles& tiles : cut_into_tiles(pixels.size(), panel.tile_pixels)) {
        if (tiles.count == 0) continue;
        arguments.tiles = tiles;
        code_->call(panel.entry, arguments);
        arguments.pixels += tiles.count * tiles.height;
        if (fetches_ahead)
          passes_.move_aim(arguments.ahead, pass, tiles.count * region.taps() * format_.steps_per_run());
      }
    });
  }

  Plan plan_;
  const ConvolutionProblem& problem_;
  const Format& format_;
  PackedView weights_;
  const isa::Target& target_;
  isa::SharedCode code_;
  product::Passes passes_;
  Index group_panels_;
  Panel whole_;
  Panel tail_;
};

}  // namespace

std::unique_ptr<ConvolutionKernel> make_kernel(Plan plan, const PackedView& weights, const isa::Target& target,
                                               isa::SharedCode code) {
  return std::make_unique<Driver>(std::move(plan), weights, target, std::move(code));
}

}  // namespace qkiln::kernels::direct
