#include "plan/conversion.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

namespace qkiln::ort {
namespace {

ReorderOptions options_for(const Conversion& conversion) {
  const auto axes = [&](std::size_t index) -> std::optional<Axes> {
    const std::optional<View>& values = conversion.values[index];
    if (!values) return std::nullopt;
    return product_of(values->dims) == 1 ? Axes::per_tensor() : Axes::of({conversion.axis.value()});
  };
  return {.src_scales = axes(0),
          .src_zero_points = axes(1),
          .dst_scales = axes(2),
          .dst_zero_points = axes(3),
          .rounding = conversion.rounding};
}

class ConversionStep final : public Step {
 public:
  ConversionStep(View src, View dst, const Conversion& conversion, bool values_vary, ReorderStore& reorders)
      : src_(std::move(src)),
        dst_(std::move(dst)),
        axis_(conversion.axis),
        reorder_(reorders.planned(src_, dst_, options_for(conversion))),
        values_vary_(values_vary) {}

  void run(const StepContext& context) override {
    if (!scales_ || values_vary_) {
      const ReorderValues values = read_values(context);
      if (has_degenerate_scale()) {
        convert_each(context);
        return;
      }
      scales_ ? scales_->update(values) : static_cast<void>(scales_.emplace(reorder_, values));
    }
    reorder_.run({.src = context.operands[0].buffer, .dst = context.operands[1].buffer}, *scales_, context.executor);
  }

  std::string kernel_name() const override { return reorder_.kernel_name(); }

 private:
  ReorderValues read_values(const StepContext& context) {
    context.operands[2].read(src_scales_);
    context.operands[3].read(src_zero_points_);
    context.operands[4].read(dst_scales_);
    context.operands[5].read(dst_zero_points_);
    return {.src_scales = src_scales_,
            .src_zero_points = src_zero_points_,
            .dst_scales = dst_scales_,
            .dst_zero_points = dst_zero_points_};
  }

  /// The library refuses these, but a graph computes them from a silent or a broken input.
  [[nodiscard]] bool has_degenerate_scale() const {
    const auto is_finite = [](float scale) { return std::isfinite(scale); };
    return !std::ranges::all_of(src_scales_, is_finite) || !std::ranges::all_of(dst_scales_, is_finite) ||
           std::ranges::count(dst_scales_, 0) > 0;
  }

  /// Scales that vary are those of a bare QuantizeLinear or DequantizeLinear, so one side is f32.
  void convert_each(const StepContext& context) const {
    const bool quantizes = src_.type == DataType::f32;
    const std::vector<float>& scales = quantizes ? dst_scales_ : src_scales_;
    const std::vector<std::int32_t>& zero_points = quantizes ? dst_zero_points_ : src_zero_points_;
    Dims index(src_.dims.size());
    const auto address = [&](const View& view, const Operand& operand) {
      return static_cast<std::uint8_t*>(operand.buffer.data) + view.position_of(index) * size_of(view.type);
    };
    do {
      const std::size_t channel = axis_ ? index[*axis_] : 0;
      const Affine affine{for_channel(scales, channel), zero_points.empty() ? 0 : for_channel(zero_points, channel)};
      const std::uint8_t* const from = address(src_, context.operands[0]);
      std::uint8_t* const to = address(dst_, context.operands[1]);
      float real = 0;
      if (quantizes) {
        std::memcpy(&real, from, sizeof real);
        *to = byte_of(quantize(real, affine, dst_.type));
      } else {
        real = dequantize(stored_in(*from, src_.type), affine);
        std::memcpy(to, &real, sizeof real);
      }
    } while (advance(index, src_.dims));
  }

  View src_;
  View dst_;
  std::optional<int> axis_;
  Reorder reorder_;
  bool values_vary_;
  std::optional<ReorderScales> scales_;
  std::vector<float> src_scales_, dst_scales_;
  std::vector<std::int32_t> src_zero_points_, dst_zero_points_;
};

}  // namespace

std::unique_ptr<Step> make_conversion_step(const View& src, const View& dst, const Conversion& conversion,
                                           bool values_vary, ReorderStore& reorders) {
  return std::make_unique<ConversionStep>(src, dst, conversion, values_vary, reorders);
}

}  // namespace qkiln::ort
