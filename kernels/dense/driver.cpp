#include "kernels/dense/driver.h"

#include <algorithm>

#include "kernels/dense/staging.h"
#include "kernels/output/values.h"
#include "kernels/product/passes.h"

namespace qkiln::kernels::dense {
namespace {

class Driver final : public ConvolutionKernel {
 public:
  Driver(Plan plan, const PackedView& weights, const isa::Target& target, isa::SharedCode code)
      : ConvolutionKernel(target.name, join({"dense_", to_string(plan.spec.panels.format.arithmetic)}), plan.work),
        plan_(std::move(plan)),
        weights_(weights),
        target_(target),
        code_(std::move(code)),
        filter_(plan_.problem.filter),
        format_(plan_.spec.panels.format),
        pitch_(plan_.spec.panels.pixel_pitch),
        work_per_row_(plan_.box.is_one_row() ? filter_.window[2].output : 1),
        is_one_call_(!plan_.calls_each_row()),
        passes_(filter_, format_, target, weights, plan_.panels_per_pass) {}

  Index scratch_bytes() const override { return plan_.scratch_bytes; }
  Index lead_rows() const override { return work_per_row_ > 1 ? plan_.box.columns : plan_.box.slices * plan_.box.rows; }

  std::unique_ptr<Prepared<QuantizationValues>> make_values() const override {
    return std::make_unique<OutputValues>(plan_.problem, target_, weights_.sums, filter_.group_outputs);
  }

  void run(const ConvolutionCall& call, const Share& share) const override {
    for_each_box(share.rows, [&](const Box& box) {
      plan_.staging == Staging::strip ? run_strands(call, box, share.panels) : run_box(call, box, share.panels);
    });
  }

 private:
  void run_strands(const ConvolutionCall& call, Box box, Range all_panels) const {
    box.row_step = filter_.window[1].dilation;
    for (Index left = std::min(box.row_step, box.rows.size()); left > 0; --left, ++box.rows.begin) {
      Strip strip({plan_, *code_, call, box});
      for_each_stretch(all_panels, plan_.group_panels, [&](Index group, Range panels) {
        multiply(call, box, group, panels, strip.stage(group), strip.row_pitch());
      });
    }
  }

  void run_box(const ConvolutionCall& call, const Box& box, Range all_panels) const {
    const Sheets sheets({plan_, *code_, call, box});
    const bool is_in_place = plan_.staging == Staging::none;
    for_each_stretch(all_panels, plan_.group_panels, [&](Index group, Range panels) {
      if (!is_in_place) sheets.fill(group);
      const std::byte* const src =
          is_in_place ? call.src + first_pixel(box) * pitch_ + group * filter_.group_inputs : call.scratch;
      multiply(call, box, group, panels, src, sheets.row_pitch());
    });
  }

  /// Cuts rows of the work into as few boxes as the plan allows, of nearly equal size.
  template <class Body>
  void for_each_box(Range work_rows, const Body& body) const {
    const Index height = filter_.window[1].output;
    const Index width = filter_.window[2].output;
    for (Index next = work_rows.begin; next < work_rows.end;) {
      const Index left = work_rows.end - next;
      const Index slice = next / work_per_row_ / height;
      const Index row = next / work_per_row_ % height;
      Box box{.slices = {slice, slice + 1}, .rows = {row, row + 1}, .columns = {0, width}};
      if (work_per_row_ > 1) {
        const Index first = next % work_per_row_;
        const Index most = std::min(left, width - first);
        const Index tile = plan_.tile_pixels;
        const Index count = std::min(even_block(most, round_up(plan_.box.columns, tile), tile), most);
        box.columns = {first, first + count};
        next += count;
      } else {
        box.rows.end = row + even_block(std::min(left, height - row), plan_.box.rows);
        if (box.rows.size() == height) box.slices.end = slice + even_block(left / height, plan_.box.slices);
        next += box.slices.size() * box.rows.size();
      }
      // A strip has several rows even if they are not whole.
      for (const Index end = box.columns.end; box.columns.begin < end; box.columns.begin = box.columns.end) {
        box.columns.end = std::min(box.columns.begin + plan_.box.columns, end);
        body(box);
      }
    }
  }

  void multiply(const ConvolutionCall& call, const Box& box, Index group, Range panels, const std::byte* src,
                Index row_pitch) const {
    const ConvolutionProblem& problem = plan_.problem;
    product::MultiplyArguments arguments{.run_offsets = plan_.run_offsets.data(),
                                         .pixels = is_one_call_ ? box.pixels() : box.columns.size(),
                                         .dst_pitch = problem.dst_pitch * problem.dst_spacing[3],
                                         .residual_pitch = problem.residual_pitch * problem.dst_spacing[3],
                                         .lookahead = call.lookahead};
    passes_.for_each(group, panels, [&](const product::Pass& pass) {
      arguments.panels = pass.panels.size();
      arguments.weights = product::panel_in(weights_, pass.panels.begin);
      arguments.stage = OutputValues::of(call).arguments(call, pass.vector);
      const bool fetches_ahead = plan_.spec.panels.fetches_ahead;
      if (fetches_ahead) arguments.ahead = passes_.aim(pass, plan_.panel_bytes, steps_for(box.pixels()));
      std::byte* const dst = call.dst + pass.channel * size_of(problem.output.type);
      const auto multiply_from = [&](Index staged, Index pixel) {
        arguments.src = src + staged;
        arguments.dst = dst + pixel * problem.dst_pitch;
        if (call.residual != nullptr)
          arguments.residual = call.residual + pixel * problem.residual_pitch + pass.channel;
        if (call.row_sources != nullptr) arguments.row_sources = call.row_sources + pixel;
        code_->call(pass.is_tail ? Spec::multiply_tail : Spec::multiply_panels, arguments);
      };
      if (is_one_call_) {
        multiply_from(0, first_pixel(box));
        return;
      }
      Index staged = 0;
      for (Index slice = box.slices.begin; slice < box.slices.end; ++slice) {
        const Index start = problem.dst_pixel(slice, 0, box.columns.begin);
        for (Index row = box.rows.begin; row < box.rows.end; row += box.row_step, staged += row_pitch) {
          multiply_from(staged, start + row * problem.dst_spacing[2]);
          if (fetches_ahead) passes_.move_aim(arguments.ahead, pass, steps_for(arguments.pixels));
        }
      }
    });
  }

  [[nodiscard]] Index first_pixel(const Box& box) const {
    return (box.slices.begin * filter_.window[1].output + box.rows.begin) * filter_.window[2].output +
           box.columns.begin;
  }
  /// For each panel.
  [[nodiscard]] Index steps_for(Index pixels) const {
    return ceil_div(format_.runs * format_.steps_per_run() * pixels, plan_.tile_pixels);
  }

  Plan plan_;
  PackedView weights_;
  const isa::Target& target_;
  isa::SharedCode code_;
  const Filter& filter_;
  const product::Format& format_;
  Index pitch_;         ///< Of the pixels that the product reads.
  Index work_per_row_;  ///< The rows of the work in a row of the output.
  bool is_one_call_;    ///< For each box and pass.
  product::Passes passes_;
};

}  // namespace

std::unique_ptr<ConvolutionKernel> make_kernel(Plan plan, const PackedView& weights, const isa::Target& target,
                                               isa::SharedCode code) {
  return std::make_unique<Driver>(std::move(plan), weights, target, std::move(code));
}

}  // namespace qkiln::kernels::dense
