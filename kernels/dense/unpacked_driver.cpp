#include "kernels/dense/unpacked_driver.h"

#include <algorithm>

#include "kernels/output/values.h"
#include "kernels/product/regular_steps.h"

namespace qkiln::kernels::dense {
namespace {

Work with_packing(Work work, const product::Format& format, const isa::Target& target) {
  // Two moves for each segment, with its transpose and its sums.
  const Index bytes = regular_panel_bytes(format, target, format.panel_channels(target));
  work.cycles_per_panel = real(2 * bytes / segment_size) * target.tuning.cycles.move;
  return work;
}

/// The scratch holds a pass's panels, then their records, and then the staged rows.
class UnpackedDriver final : public ConvolutionKernel {
 public:
  UnpackedDriver(Plan plan, const WeightsView& layout, const isa::Target& target, isa::SharedCode code)
      : ConvolutionKernel(target.name, join({"unpacked_", to_string(plan.spec.panels.format.arithmetic)}),
                          with_packing(plan.work, plan.spec.panels.format, target)),
        plan_(std::move(plan)),
        problem_(plan_.problem),
        format_(plan_.spec.panels.format),
        target_(target),
        code_(std::move(code)),
        weights_{.type = layout.type,
                 .outputs = layout.filter.outputs(),
                 .depth = layout.filter.depth(),
                 .output_pitch = layout.output_stride,
                 .depth_pitch = layout.input_stride,
                 .zero_points = layout.zero_points},
        panel_channels_(format_.panel_channels(target)),
        panel_bytes_(regular_panel_bytes(format_, target, panel_channels_)),
        panel_record_bytes_(format_.panel_vectors * OutputValues::record_bytes(problem_.output, target)),
        records_offset_(plan_.panels_per_pass * panel_bytes_),
        staged_offset_(round_up(records_offset_ + plan_.panels_per_pass * panel_record_bytes_, cache_line)) {}

  Index scratch_bytes() const override { return staged_offset_ + plan_.scratch_bytes; }

  std::unique_ptr<Prepared<QuantizationValues>> make_values() const override {
    return std::make_unique<OutputValues>(problem_, target_, std::span<const ChannelSum>(), weights_.outputs);
  }

  void run(const ConvolutionCall& call, const Share& share) const override {
    const Range rows = share.rows;
    const bool is_one_box = rows.size() <= plan_.box.columns;
    for (Index panel = share.panels.begin; panel < share.panels.end; panel += plan_.panels_per_pass) {
      const Index end = std::min(panel + plan_.panels_per_pass, share.panels.end);
      const Range channels{panel * panel_channels_, std::min(end * panel_channels_, weights_.outputs)};
      pack(call, channels);
      for (Index row = rows.begin; row < rows.end; row += plan_.box.columns) {
        const Range box{row, std::min(row + plan_.box.columns, rows.end)};
        if (plan_.staging != Staging::none && (!is_one_box || panel == share.panels.begin)) stage(call, box);
        multiply(call, box, channels);
      }
    }
  }

 private:
  void pack(const ConvolutionCall& call, Range channels) const {
    WeightMatrix weights = weights_;
    weights.data = call.weights;
    std::array<ChannelSum, product::most_panel_channels> sums{};
    for (Index panel = 0, first = channels.begin; first < channels.end; ++panel, first += panel_channels_) {
      const Range own{first, std::min(first + panel_channels_, channels.end)};
      pack_regular_slice(format_, target_, WeightStream::of(weights.block(own, {0, weights.depth})),
                         {.panel = call.scratch + panel * panel_bytes_, .panel_channels = own.size()}, sums);
      OutputValues::of(call).copy_with_sums(first / target_.lanes(), std::span(sums).first(own.size()),
                                            call.scratch + records_offset_ + panel * panel_record_bytes_);
    }
  }

  void stage(const ConvolutionCall& call, Range rows) const {
    code_->call(Spec::copy_taps, {.src = call.src + rows.begin * problem_.src_pitch,
                                  .dst = call.scratch + staged_offset_,
                                  .inner = {rows.size(), problem_.src_pitch, plan_.spec.panels.pixel_pitch}});
  }

  void multiply(const ConvolutionCall& call, Range rows, Range channels) const {
    const auto multiply_from = [&](Index panel, Index panels, isa::Entry<product::MultiplyArguments> entry) {
      const Index channel = channels.begin + panel * panel_channels_;
      product::MultiplyArguments arguments{
          .src = plan_.staging == Staging::none ? call.src + rows.begin * problem_.src_pitch
                                                : call.scratch + staged_offset_,
          .pixels = rows.size(),
          .panels = panels,
          .weights = call.scratch + panel * panel_bytes_,
          .dst = call.dst + rows.begin * problem_.dst_pitch + channel * size_of(problem_.output.type),
          .dst_pitch = problem_.dst_pitch,
          .stage = OutputValues::of(call).arguments(call, 0),
          .row_sources = call.row_sources != nullptr ? call.row_sources + rows.begin : nullptr};
      arguments.stage.channel_values = call.scratch + records_offset_ + panel * panel_record_bytes_;
      code_->call(entry, arguments);
    };
    const Index whole_panels = channels.size() / panel_channels_;
    if (whole_panels > 0) multiply_from(0, whole_panels, Spec::multiply_panels);
    if (channels.size() % panel_channels_ != 0) multiply_from(whole_panels, 1, Spec::multiply_tail);
  }

  Plan plan_;
  const ConvolutionProblem& problem_;
  const product::Format& format_;
  const isa::Target& target_;
  isa::SharedCode code_;
  WeightMatrix weights_;  ///< Without their address.
  Index panel_channels_;
  Index panel_bytes_;
  Index panel_record_bytes_;
  Index records_offset_;
  Index staged_offset_;
};

}  // namespace

std::unique_ptr<ConvolutionKernel> make_unpacked_kernel(Plan plan, const WeightsView& layout, const isa::Target& target,
                                                        isa::SharedCode code) {
  return std::make_unique<UnpackedDriver>(std::move(plan), layout, target, std::move(code));
}

}  // namespace qkiln::kernels::dense
