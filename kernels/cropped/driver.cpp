#include "kernels/cropped/driver.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/cropped/box.h"
#include "kernels/output/values.h"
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
    const Index step = even_block(share.panels.size(), plan_.block_panels);
    plan_.boxes.for_each(share.rows, [&](const Box& box) {
      for (Index first = share.panels.begin; first < share.panels.end; first += step) {
        run_block(call, box, {first, std::min(first + step, share.panels.end)});
      }
    });
  }

 private:
  void run_block(const ConvolutionCall& call, const Box& box, Range block) const {
    std::memset(sums_of(call), 0, count_pixels(box) * plan_.spec.sums_pitch);
    for (std::optional<Tap> tap = first_tap(plan_, box); tap;) {
      const std::optional<Tap> next = next_tap(plan_, box, *tap);
      if (tap->new_pixels > 0) list_sheet(plan_, box, *tap, call.src, sums_of(call), list_of(call));
      accumulate(call, *tap, next, block);
      tap = next;
    }
    list_outputs(plan_, box, call, list_of(call));
    finish(call, count_pixels(box), block);
  }

  void accumulate(const ConvolutionCall& call, const Tap& tap, const std::optional<Tap>& next, Range block) const {
    const Index pixels = count_pixels(tap.outputs);
    const Index cut = pixels - last_tile(pixels);
    const bool fetches_ahead = plan_.spec.panels.fetches_ahead;
    product::MultiplyArguments arguments{.src_zero_point = OutputValues::src_zero_point(call)};
    const auto panel_after = [&](const product::Pass& pass) -> std::optional<Index> {
      if (pass.panels.end < block.end) return panel_of(tap, pass.panels.end);
      return next ? std::optional(panel_of(*next, block.begin)) : std::nullopt;
    };
    for_each_stretch(block, plan_.group_panels, [&](Index group, Range panels) {
      if (tap.new_pixels > 0) stage(call, tap.new_pixels, group);
      passes_.for_each(group, panels, [&](const product::Pass& pass) {
        arguments.panels = pass.panels.size();
        arguments.weights = product::panel_in(weights_, panel_of(tap, pass.panels.begin));
        arguments.channel_offset = sums_offset(pass, block);
        if (fetches_ahead) arguments.ahead = passes_.aim(pass, panel_after(pass), plan_.panel_bytes, steps_for(pixels));
        for (const Range some : {Range{0, cut}, Range{cut, pixels}}) {
          if (some.size() == 0) continue;
          arguments.src = call.scratch + (tap.first_staged + some.begin) * pitch();
          arguments.outputs = list_of(call) + tap.first_listed + some.begin;
          arguments.pixels = some.size();
          code_->call(pass.is_tail ? Spec::accumulate_tail : Spec::accumulate_panels, arguments);
          if (fetches_ahead) passes_.move_aim(arguments.ahead, pass, steps_for(some.size()));
        }
      });
    });
  }

  void stage(const ConvolutionCall& call, Index pixels, Index group) const {
    code_->call(Spec::gather, {.pixels = list_of(call),
                               .count = pixels,
                               .offset = group * filter_.group_inputs,
                               .dst = call.scratch,
                               .dst_pitch = pitch()});
  }

  void finish(const ConvolutionCall& call, Index pixels, Range block) const {
    product::MultiplyArguments arguments{.pixels = pixels, .outputs = list_of(call)};
    for_each_stretch(block, plan_.group_panels, [&](Index group, Range panels) {
      passes_.for_each(group, panels, [&](const product::Pass& pass) {
        arguments.panels = pass.panels.size();
        arguments.stage = OutputValues::of(call).arguments(call, pass.vector);
        arguments.src = sums_of(call) + sums_offset(pass, block);
        arguments.channel_offset = pass.channel * size_of(plan_.problem.output.type);
        code_->call(pass.is_tail ? Spec::finish_tail : Spec::finish_panels, arguments);
      });
    });
  }

  /// A low tile waits for its own sums. If one would be left over, it takes some pixels from the tile before it, and
  /// this is how many it then has.
  [[nodiscard]] Index last_tile(Index pixels) const {
    const Index tile = plan_.tile_pixels;
    const Index over = pixels > tile ? pixels % tile : 0;
    return over > 0 && 2 * over < tile ? (tile + over) / 2 : 0;
  }
  /// For each panel.
  [[nodiscard]] Index steps_for(Index pixels) const {
    return ceil_div(pixels, plan_.tile_pixels) * format_.steps_per_run();
  }
  [[nodiscard]] Index panel_of(const Tap& tap, Index panel) const { return tap.number * plan_.work.panels + panel; }
  [[nodiscard]] Index pitch() const { return plan_.spec.panels.pixel_pitch; }
  [[nodiscard]] std::byte* sums_of(const ConvolutionCall& call) const { return call.scratch + plan_.sums_offset; }
  /// Within a pixel's sums.
  [[nodiscard]] Index sums_offset(const product::Pass& pass, Range block) const {
    return (pass.panels.begin - block.begin) * format_.panel_vectors * target_.vector_bytes;
  }
  [[nodiscard]] product::ListedPixel* list_of(const ConvolutionCall& call) const {
    return array_at<product::ListedPixel>(call.scratch, plan_.list_offset);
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
