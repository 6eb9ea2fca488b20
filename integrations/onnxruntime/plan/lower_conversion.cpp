#include "plan/lower.h"
#include "qkiln/dynamic_quantizer.h"

namespace qkiln::ort {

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

}  // namespace qkiln::ort
