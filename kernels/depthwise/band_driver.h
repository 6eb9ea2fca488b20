#pragma once

#include <array>
#include <memory>

#include "kernels/depthwise/plan.h"
#include "kernels/output/values.h"

namespace qkiln::kernels::depthwise {

/// What the drivers of all schedules have in common: the bands, and where their outputs go.
class BandDriver : public ConvolutionKernel {
 public:
  BandDriver(Plan plan, const PackedView& weights, const isa::Target& target, isa::SharedCode code);

  [[nodiscard]] Index scratch_bytes() const final { return plan_.scratch_bytes; }
  [[nodiscard]] Index lead_rows() const final { return plan_.lead_rows; }

  [[nodiscard]] std::unique_ptr<Prepared<QuantizationValues>> make_values() const final;

 protected:
  /// For the whole bands of a share, and for its tail. Either may have none.
  using Calls = std::array<MultiplyArguments, 2>;

  /// Outputs of one call, in pixels of the destination.
  struct Outputs {
    Index count = 0;
    Index first = 0;
    Index step = 0;
  };

  [[nodiscard]] Calls calls_for(const ConvolutionCall& call, Range panels) const {
    const Index whole_end = std::min(panels.end, whole_bands_);
    const Index end = panels.end + (format_.overlap > 0 && panels.end == whole_bands_ ? 1 : 0);
    return {arguments_for(call, {panels.begin, whole_end}), arguments_for(call, {whole_end, end})};
  }

  void multiply(Calls& calls, const ConvolutionCall& call, const Outputs& outputs) const {
    const ConvolutionProblem& problem = plan_.problem;
    for (MultiplyArguments& arguments : calls) {
      if (arguments.bands == 0) continue;
      arguments.pixels = outputs.count;
      arguments.dst = call.dst + outputs.first * problem.dst_pitch + arguments.first_channel * element_bytes_;
      arguments.dst_pitch = outputs.step * problem.dst_pitch;
      if (call.residual != nullptr) {
        arguments.residual = call.residual + outputs.first * problem.residual_pitch + arguments.first_channel;
        arguments.residual_pitch = outputs.step * problem.residual_pitch;
      }
      const bool is_tail = &arguments == &calls.back() && plan_.spec.tail_channels > 0;
      code_->call(is_tail ? Spec::multiply_tail : Spec::multiply_bands, arguments);
    }
  }

  /// The pixel of the destination, for a place in the format's order of axes.
  [[nodiscard]] Index dst_pixel(Index image, Index plane, Index line, Index column) const {
    return image * plan_.problem.dst_spacing[0] + plane * dst_spacing(0) + line * dst_spacing(1) +
           column * dst_spacing(2);
  }
  [[nodiscard]] Index dst_spacing(int axis) const { return plan_.problem.dst_spacing[format_.axes[axis] + 1]; }

  const Plan plan_;
  const Format& format_;

 private:
  [[nodiscard]] MultiplyArguments arguments_for(const ConvolutionCall& call, Range bands) const {
    if (bands.size() <= 0) return {};
    const Index vector = bands.begin * format_.band_vectors;
    const std::int32_t zero_point = OutputValues::src_zero_point(call);
    const std::uint32_t each_element = format_.operands == isa::Operands::words ? 0x00010001 : 0x01010101;
    return {.bands = bands.size(),
            .first_channel = format_.channels_of(bands.begin, plan_.problem.filter.outputs()).begin,
            .weights = &weights_.bytes[vector * format_.band_size() * target_.vector_bytes],
            .src_zero_point = zero_point,
            .padding_cell = each_element * static_cast<std::uint32_t>(zero_point),
            .stage = OutputValues::of(call).arguments(call, vector),
            .lookahead = call.lookahead};
  }

  PackedView weights_;
  const isa::Target& target_;
  isa::SharedCode code_;
  Index whole_bands_;
  int element_bytes_ = size_of(plan_.problem.output.type);
};

[[nodiscard, gnu::cold]] std::unique_ptr<ConvolutionKernel> make_rolling_kernel(Plan plan, const PackedView& weights,
                                                                                const isa::Target& target,
                                                                                isa::SharedCode code);
[[nodiscard, gnu::cold]] std::unique_ptr<ConvolutionKernel> make_cropped_kernel(Plan plan, const PackedView& weights,
                                                                                const isa::Target& target,
                                                                                isa::SharedCode code);

}  // namespace qkiln::kernels::depthwise
