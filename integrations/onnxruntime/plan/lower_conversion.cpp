#include <algorithm>
#include <cmath>
#include <limits>

#include "plan/lower.h"
#include "qkiln/dynamic_quantizer.h"

namespace qkiln::ort {
namespace {

/// Its operands are the operation's inputs, and then the result.
class FloorBiasStep final : public Step {
 public:
  void run(const StepContext& context) override {
    const auto scalar = [&](std::size_t index) {
      context.operands[index].read(reals_);
      return reals_.at(0);
    };
    const float scale = scalar(1) * scalar(2);
    context.operands[0].read(reals_);
    std::ranges::transform(reals_, static_cast<std::int32_t*>(context.operands[3].buffer.data), [&](float bias) {
      const float steps = std::floor(bias / scale);
      return std::abs(steps) < 0x1p31F ? static_cast<std::int32_t>(steps) : std::numeric_limits<std::int32_t>::min();
    });
  }

  std::string kernel_name() const override { return "floor_bias"; }

 private:
  std::vector<float> reals_;
};

}  // namespace

void lower(Planner& planner, const op::Convert& convert, const Operation& operation) {
  const View src = planner.converted(operation.inputs[op::Convert::src]);
  Conversion conversion{.dst_type = convert.dst_type, .rounding = convert.rounding};
  for (std::size_t i = 0; i < conversion.values.size(); ++i) {
    const std::optional<View> values = planner.parameter(operation.inputs[op::Convert::src_scale + i]);
    if (values && product_of(values->dims) != 1) {
      conversion.axis = resolve_axis(convert.axis, src.dims);
      expect_shape(product_of(values->dims) == src.dims[*conversion.axis], src.dims, "its scales are for another size");
    }
    conversion.values[i] = values;
  }
  planner.define(operation.outputs[0], {.view = src, .pending = conversion});
}

/// The order of the elements makes no difference, so the result keeps that of the source.
void lower(Planner& planner, const op::QuantizeDynamically& /*quantize*/, const Operation& operation) {
  const Layout layout = planner.tensor(operation.inputs[0]).view.nearest_layout();
  const PixelViews views = planner.in_and_out(operation, DataType::u8, layout);
  const View scale = planner.allocate(DataType::f32, {}, layout);
  const View zero_point = planner.allocate(DataType::u8, {}, layout);
  planner.define(operation.outputs[1], {scale});
  planner.define(operation.outputs[2], {zero_point});
  const DynamicQuantizer quantizer(views.dst.is_empty() ? DynamicQuantizerDesc{.rows = 0, .columns = 1}
                                                        : DynamicQuantizerDesc{.rows = views.pixels.count,
                                                                               .columns = views.pixels.channels,
                                                                               .src_row_stride = views.pixels.stride,
                                                                               .dst_row_stride = views.dst_stride},
                                   planner.engine());
  planner.add_step(
      {views.src, views.dst, scale, zero_point},
      make_step(quantizer, [](const DynamicQuantizer& own, const StepContext& context) {
        const std::span<const Operand> operands = context.operands;
        Affine affine;
        own.run({.src = operands[0].buffer, .dst = operands[1].buffer, .affines = {&affine, 1}}, context.executor);
        *static_cast<float*>(operands[2].buffer.data) = affine.scale;
        *static_cast<std::uint8_t*>(operands[3].buffer.data) = static_cast<std::uint8_t>(affine.zero_point);
      }));
}

void lower(Planner& planner, const op::FloorBias& /*floor*/, const Operation& operation) {
  std::vector<std::optional<View>> views(operation.inputs.size());
  std::ranges::transform(operation.inputs, views.begin(), [&](TensorId id) { return planner.parameter(id); });
  for (const std::optional<View>& scale : std::span(views).subspan(1))
    expect_shape(product_of(scale->dims) == 1, scale->dims, "the model declares it as one number");
  const View floored = planner.allocate(DataType::s32, {product_of(views[0]->dims)}, Layout::row_major);
  planner.define(operation.outputs[0], {floored});
  views.emplace_back(floored);
  planner.add_step(views, std::make_unique<FloorBiasStep>());
}

}  // namespace qkiln::ort
