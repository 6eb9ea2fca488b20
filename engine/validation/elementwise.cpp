#include "engine/validation/elementwise.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/names.h"
#include "kernels/elementwise/generator.h"

namespace qkiln::engine {
namespace {

std::string_view name_of(OperandShape shape) {
  static constexpr auto names =
      std::to_array<std::string_view>({"tensor", "scalar", "per_channel", "per_image_and_channel"});
  return name_in(names, shape, "elementwise: b_shape");
}

Rows rows_of_b(const char* subject, const ElementwiseDesc& desc) {
  const bool has_pixels = desc.b_shape == OperandShape::tensor || desc.b_shape == OperandShape::per_image_and_channel;
  require(kernels::reads_b(desc.kind) || desc.b_shape == OperandShape::tensor,
          {subject, "b_shape is ", name_of(desc.b_shape), ", but this kind does not read b"});
  require((kernels::reads_b(desc.kind) && has_pixels) || desc.b_pixel_stride == 0,
          {subject, "b_pixel_stride is ", desc.b_pixel_stride, ", but b has no pixels"});
  if (!kernels::reads_b(desc.kind)) return {};
  if (!has_pixels) return Rows::single(desc.b_shape == OperandShape::scalar ? 1 : desc.channels);
  return pixel_rows(subject, "b_pixel_stride", desc.batch, desc.b_shape == OperandShape::tensor ? desc.pixels : 1,
                    desc.channels, desc.b_pixel_stride, desc.src_type);
}

void require_affines(const char* subject, const AddValues& values, DataType src_type, DataType dst_type) {
  require_finite(subject, "a.scale", values.a.scale);
  require_finite(subject, "b.scale", values.b.scale);
  require_divisor(subject, "dst.scale", values.dst.scale);
  require_zero_point(subject, "a.zero_point", values.a.zero_point, src_type);
  require_zero_point(subject, "b.zero_point", values.b.zero_point, src_type);
  require_zero_point(subject, "dst.zero_point", values.dst.zero_point, dst_type);
}

kernels::ProductFactors product_factors(const char* subject, const ElementwiseValues& values) {
  const float ratio = values.a.scale * values.b.scale / values.dst.scale;
  require(std::abs(ratio) <= most_factor, {subject, "a.scale * b.scale is more than 2^100 times dst.scale"});
  return {.a_zero_point = values.a.zero_point,
          .b_zero_point = values.b.zero_point,
          .ratio = ratio,
          .offset = static_cast<float>(values.dst.zero_point)};
}

void validate_lists(const char* subject, const ValidElementwise& valid, const ElementwiseValues& values) {
  const bool is_table = valid.kind == ElementwiseKind::table;
  const bool scales = valid.kind == ElementwiseKind::scale_shift;
  const Index channels = scales ? valid.problem.channels : 1;
  for (const auto& [name, list] : {std::pair("multipliers", values.multipliers), std::pair("addends", values.addends),
                                   std::pair("slopes", values.slopes)}) {
    require_count(subject, name, list.size(), need_if(scales, Need::optional), channels);
    require_all_within(subject, name, list, most_factor);
  }
  require_clip(subject, values.clip_min, values.clip_max, need_if(!is_table, Need::optional), channels,
               valid.problem.dst_type);
  require_table(subject, values.table, is_table);
}

}  // namespace

ValidElementwise validate(const char* subject, const ElementwiseDesc& desc) {
  static_cast<void>(kernels::elementwise::to_string(desc.kind));
  static_cast<void>(name_of(desc.b_shape));
  require_byte_type(subject, "src_type", desc.src_type);
  require_byte_type(subject, "dst_type", desc.dst_type);
  require_at_least(subject, "batch", desc.batch, 0);
  require_at_least(subject, "pixels", desc.pixels, 0);
  require_at_least(subject, "channels", desc.channels, 1);
  const auto rows = [&](const char* name, Index stride) {
    return pixel_rows(subject, name, desc.batch, desc.pixels, desc.channels, stride, DataType::u8);
  };
  ValidElementwise valid{.kind = desc.kind,
                         .problem = desc,
                         .a = rows("a_pixel_stride", desc.a_pixel_stride),
                         .b = rows_of_b(subject, desc),
                         .dst = rows("dst_pixel_stride", desc.dst_pixel_stride)};
  kernels::ElementwiseProblem& problem = valid.problem;
  if (desc.kind == ElementwiseKind::subtract) problem.kind = ElementwiseKind::add;
  problem.batch = std::max<Index>(desc.batch, 1);
  problem.pixels = std::max<Index>(desc.pixels, 1);
  problem.a_pixel_stride = valid.a.pitch;
  problem.b_pixel_stride = valid.b.pitch;
  problem.dst_pixel_stride = valid.dst.pitch;
  return valid;
}

kernels::ElementwiseCall validate(const char* subject, const ValidElementwise& valid, const ElementwiseBuffers& buffers,
                                  const ElementwiseValues& values) {
  const kernels::ElementwiseProblem& problem = valid.problem;
  const Tensor dst{"dst", buffers.dst, valid.dst};
  require_tensors(subject, {{"a", buffers.a, valid.a, InPlace::allowed}, {"b", buffers.b, valid.b, InPlace::allowed}},
                  dst);
  if (values.table.bytes > 0) require_apart(subject, {"table", values.table, Rows::single(256)}, dst);
  validate_lists(subject, valid, values);

  kernels::ElementwiseCall call{.a = static_cast<const std::byte*>(buffers.a.data),
                                .b = static_cast<const std::byte*>(buffers.b.data),
                                .dst = static_cast<std::byte*>(buffers.dst.data),
                                .values = values};
  AddValues affines{.a = values.a, .b = values.b, .dst = values.dst, .fused_constant = values.fused_constant};
  require_affines(subject, affines, problem.src_type, problem.dst_type);
  if (valid.kind == ElementwiseKind::subtract) affines.b.scale = -affines.b.scale;
  if (problem.kind == ElementwiseKind::add)
    call.sum = sum_factors(subject, affines, problem.src_type, problem.dst_type);
  if (problem.kind == ElementwiseKind::multiply) call.product = product_factors(subject, values);
  return call;
}

kernels::SumFactors sum_factors(const char* subject, const AddValues& values, DataType src_type, DataType dst_type) {
  require_affines(subject, values, src_type, dst_type);
  const float a_ratio = values.a.scale / values.dst.scale;
  const float b_ratio = values.b.scale / values.dst.scale;
  require(std::abs(a_ratio) <= most_factor && std::abs(b_ratio) <= most_factor,
          {subject, "a.scale or b.scale is more than 2^100 times dst.scale"});
  const auto a_zero_point = static_cast<float>(values.a.zero_point);
  const float b_term = b_ratio * static_cast<float>(values.b.zero_point);
  const float terms = values.fused_constant ? std::fma(a_ratio, a_zero_point, b_term) : a_ratio * a_zero_point + b_term;
  return kernels::SumFactors::of(a_ratio, b_ratio, static_cast<float>(values.dst.zero_point) - terms);
}

std::string describe(const ElementwiseDesc& desc) {
  return join({kernels::elementwise::to_string(desc.kind), " ", desc.src_type, " ", desc.batch, "x", desc.pixels, "x",
               desc.channels, " to ", desc.dst_type, kernels::reads_b(desc.kind) ? " with b " : "",
               kernels::reads_b(desc.kind) ? name_of(desc.b_shape) : ""});
}

}  // namespace qkiln::engine
