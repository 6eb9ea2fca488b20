#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "plan/lower.h"
#include "plan/shapes.h"
#include "qkiln/add.h"

namespace qkiln::ort {
namespace {

View broadcast_operand(Planner& planner, TensorId id, const Dims& dims, Layout layout) {
  if (planner.tensor(id).view.dims == dims) return planner.in_pixels(id, layout);
  const View view = planner.converted(id).broadcast(dims);
  return view.pixels(layout) ? view : planner.copy_of({view}, layout);
}

/// The values for the same tensors with `shift` added to everything that is stored.
AddValues values_of(const op::Sum& sum, std::int32_t shift) {
  const auto shifted = [&](Affine affine) { return Affine{affine.scale, affine.zero_point + shift}; };
  return {.a = shifted(sum.a), .b = shifted(sum.b), .dst = shifted(sum.dst), .fused_constant = true};
}

/// ONNX Runtime turns s8 models into u8 ones, and with some scales a few sums then round the other way. This tries
/// every pair.
bool signed_sum_equals_unsigned(const op::Sum& sum, const Engine& engine) {
  const auto all_sums = [&](DataType type, int sign_bit) {
    constexpr int pairs = 256 * 256;
    std::vector<std::uint8_t> a(pairs);
    std::vector<std::uint8_t> b(pairs);
    for (int pair = 0; pair < pairs; ++pair) {
      a[pair] = (pair / 256) ^ sign_bit;
      b[pair] = (pair % 256) ^ sign_bit;
    }
    Add({.type = type, .channels = pairs}, engine).run({.a = a, .b = b, .dst = a}, values_of(sum, 128 - sign_bit));
    for (std::uint8_t& result : a) result ^= sign_bit;
    return a;
  };
  return all_sums(DataType::s8, 128) == all_sums(DataType::u8, 0);
}

/// Copies s8 to u8 or back, shifted by 128.
void change_sign(Planner& planner, const View& src, const View& dst) {
  const Reorder reorder(src.memory_desc(), dst.memory_desc(), {.src_zero_points = Axes::per_tensor()},
                        planner.engine());
  const std::int32_t zero_point[] = {src.type == DataType::s8 ? -128 : 128};
  ReorderScales scales(reorder, {.src_zero_points = zero_point});
  planner.add_step({src, dst}, make_step([reorder, scales = std::move(scales)](const StepContext& context) {
                     reorder.run({.src = context.operands[0].buffer, .dst = context.operands[1].buffer}, scales,
                                 context.executor);
                   }));
}

void add_sum(Planner& planner, const View& a, const View& b, const View& dst, Layout layout, const AddValues& values) {
  const Pixels pixels = *dst.pixels(layout);
  const Add add({.type = dst.type,
                 .pixels = pixels.count,
                 .channels = pixels.channels,
                 .a_pixel_stride = a.pixels(layout)->stride,
                 .b_pixel_stride = b.pixels(layout)->stride,
                 .dst_pixel_stride = pixels.stride},
                planner.engine());
  planner.add_step({a, b, dst}, make_step([add, values](const StepContext& context) {
                     const std::span<const Operand> operands = context.operands;
                     add.run({.a = operands[0].buffer, .b = operands[1].buffer, .dst = operands[2].buffer}, values,
                             context.executor);
                   }));
}

}  // namespace

void lower(Planner& planner, const op::Sum& sum, const Operation& operation) {
  const std::vector<TensorId>& inputs = operation.inputs;
  const Dims dims = broadcast_dims(planner.tensor(inputs[0]).view.dims, planner.tensor(inputs[1]).view.dims);
  const auto is_row_major = [&](TensorId id) { return planner.tensor(id).view.nearest_layout() == Layout::row_major; };
  const Layout layout = std::ranges::all_of(inputs, is_row_major) ? Layout::row_major : Layout::channels_last;
  const View a = broadcast_operand(planner, inputs[0], dims, layout);
  const View b = broadcast_operand(planner, inputs[1], dims, layout);
  const View dst = planner.place_result(operation.outputs[0], a.type, dims, layout);
  if (dst.is_empty()) return;
  if (dst.type == DataType::u8 || signed_sum_equals_unsigned(sum, planner.engine())) {
    add_sum(planner, a, b, dst, layout, values_of(sum, 0));
    return;
  }
  const View total = planner.allocate(DataType::u8, dims, layout);
  const View addend = planner.allocate(DataType::u8, dims, layout);
  change_sign(planner, a, total);
  change_sign(planner, b, addend);
  add_sum(planner, total, addend, total, layout, values_of(sum, 128));
  change_sign(planner, total, dst);
}

}  // namespace qkiln::ort
