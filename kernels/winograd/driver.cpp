#include "kernels/winograd/driver.h"

#include <algorithm>

#include "kernels/output/values.h"
#include "kernels/winograd/locator.h"

namespace qkiln::kernels::winograd {
namespace {

class Driver final : public ConvolutionKernel {
 public:
  Driver(Plan plan, const PackedView& weights, const isa::Target& target, isa::SharedCode code)
      : ConvolutionKernel(target.name, kind_of(plan.spec), plan.work),
        plan_(std::move(plan)),
        filter_(plan_.problem.filter),
        patch_(plan_.format.patch),
        weights_(weights),
        target_(target),
        code_(std::move(code)),
        panel_channels_(plan_.format.panel_channels(target)),
        whole_panels_(filter_.group_outputs / panel_channels_) {}

  Index scratch_bytes() const override { return plan_.scratch_bytes; }
  /// A row of patches covers several rows of each tensor. With a dilation, so many interleave.
  Index lead_rows() const override {
    const WindowAxis& height = filter_.window[1];
    return plan_.most_patches + std::min(height.dilation, height.output) * plan_.patch_columns;
  }

  std::unique_ptr<Prepared<QuantizationValues>> make_values() const override {
    return std::make_unique<OutputValues>(plan_.problem, target_, weights_.sums, filter_.group_outputs);
  }

  void run(const ConvolutionCall& call, const Share& share) const override {
    for (Index next = share.rows.begin; next < share.rows.end;) {
      const Index left = share.rows.end - next;
      const Index count = left <= plan_.most_patches ? left : even_block(left, plan_.most_patches, plan_.tile_patches);
      run_box(call, {next, next + count}, share.panels);
      next += count;
    }
  }

 private:
  /// Panels. The tail is none, or the last of the group.
  struct Pass {
    Range whole;
    Range tail;
  };

  void run_box(const ConvolutionCall& call, Range patches, Range all_panels) const {
    auto* const addresses = array_at<Patch>(call.scratch, plan_.addresses_offset);
    locate(plan_, call, patches, addresses);
    const Index pass_panels = plan_.spec.pass_channels / panel_channels_;
    const Index abreast = plan_.format.groups_abreast;
    Range transformed;
    for_each_stretch(all_panels, plan_.format.group_panels(), [&](Index group, Range panels) {
      const TransformArguments box{.patches = addresses, .patch_count = patches.size(), .scratch = call.scratch};
      if (group >= transformed.end) {
        transformed.end = std::min(group + abreast, filter_.groups);
        transformed.begin = transformed.end - abreast;
        transform_input(box, transformed.begin);
      }
      for (Index first = panels.begin; first < panels.end; first += pass_panels) {
        const Index end = std::min(first + pass_panels, panels.end);
        const Index whole_end = std::min(end, whole_panels_);
        const Pass pass{.whole = {first, whole_end}, .tail = {whole_end, end}};
        multiply(box, call.lookahead, group, group - transformed.begin, pass);
        transform_output(box, call, group, pass);
      }
    });
  }

  void transform_input(TransformArguments arguments, Index group) const {
    arguments.channel_offset = group * filter_.group_inputs;
    for (std::size_t subfilter = 0; subfilter < plan_.subfilters.size(); ++subfilter) {
      code_->call(Spec::transform_input, arguments);
      arguments.patches += arguments.patch_count;
      arguments.scratch += 2 * filter_.group_inputs;
    }
  }

  [[nodiscard]] std::byte* products_of(const TransformArguments& box, const Pass& pass, Range panels) const {
    return box.scratch + plan_.products_offset +
           (panels.begin - pass.whole.begin) * panel_channels_ * sizeof(std::int32_t);
  }

  [[nodiscard]] const std::byte* weights_of(Index group, int position, Index panel) const {
    return &weights_.bytes[plan_.format.offset_of(group, position, panel, target_)];
  }

  [[nodiscard]] const std::byte* weights_after(Index group, const Pass& pass) const {
    if (pass.tail.end < plan_.format.group_panels()) return weights_of(group, 0, pass.tail.end);
    return weights_of(group + 1 < filter_.groups ? group + 1 : 0, 0, 0);
  }

  /// `place` is that of the group among those abreast.
  void multiply(const TransformArguments& box, Lookahead* lookahead, Index group, Index place, const Pass& pass) const {
    const Index step_bytes = plan_.format.panel_vectors * target_.vector_bytes;
    const Index tiles = ceil_div(box.patch_count, plan_.tile_patches);
    product::MultiplyArguments arguments{
        .pixels = box.patch_count,
        .ahead = {.bytes_per_step = std::min<Index>(ceil_div(step_bytes, tiles), cache_line)},
        .dst_pitch = plan_.spec.product_pitch(target_),
        .weights_pitch = plan_.format.offset_of(0, 1, 0, target_)};
    const Index input_bytes = plan_.spec.input_bytes(target_);
    for (int position = 0, end = 0; position < patch_.positions(); position = end) {
      // The product counts an output for each position, but a patch has fewer outputs.
      arguments.lookahead = position < patch_.outputs() ? lookahead : nullptr;
      end = arguments.lookahead != nullptr ? patch_.outputs() : patch_.positions();
      if (plan_.spec.fetches_ahead) end = position + 1;
      arguments.batch = end - position;
      const auto multiply = [&](isa::Entry<product::MultiplyArguments> entry, Range panels) {
        if (panels.size() == 0) return;
        arguments.panels = panels.size();
        arguments.dst = products_of(box, pass, panels) + position * plan_.spec.product_bytes();
        arguments.weights = weights_of(group, position, panels.begin);
        if (plan_.spec.fetches_ahead) {
          arguments.ahead.next = position + 1 < patch_.positions() ? weights_of(group, position + 1, panels.begin)
                                                                   : weights_after(group, pass);
        }
        code_->call(entry, arguments);
      };
      arguments.src = box.scratch + position * input_bytes + place * plan_.format.run_bytes;
      multiply(Spec::multiply_panels, pass.whole);
      multiply(Spec::multiply_tail, pass.tail);
    }
  }

  void transform_output(const TransformArguments& box, const ConvolutionCall& call, Index group,
                        const Pass& pass) const {
    const auto transform = [&](isa::Entry<TransformArguments> entry, Range panels) {
      if (panels.size() == 0) return;
      const Index channel = group * filter_.group_outputs + panels.begin * panel_channels_;
      TransformArguments arguments = box;
      arguments.channel_offset = channel * size_of(plan_.spec.output.type);
      arguments.scratch = products_of(box, pass, panels);
      arguments.panels = panels.size();
      arguments.stage = OutputValues::of(call).arguments(
          call, group * plan_.format.group_vectors + panels.begin * plan_.format.panel_vectors);
      code_->call(entry, arguments);
    };
    transform(Spec::transform_panels, pass.whole);
    transform(Spec::transform_tail, pass.tail);
  }

  Plan plan_;
  const Filter& filter_;
  PatchSize patch_;
  PackedView weights_;
  const isa::Target& target_;
  isa::SharedCode code_;
  Index panel_channels_;
  Index whole_panels_;
};

}  // namespace

std::unique_ptr<ConvolutionKernel> make_kernel(Plan plan, const PackedView& weights, const isa::Target& target,
                                               isa::SharedCode code) {
  return std::make_unique<Driver>(std::move(plan), weights, target, std::move(code));
}

}  // namespace qkiln::kernels::winograd
