#include "engine/validation/matmul.h"

#include <array>

#include "base/names.h"
#include "engine/validation/convolution.h"
#include "engine/validation/output_stage.h"

namespace qkiln::engine {
namespace {

constexpr auto order_names = std::to_array<std::string_view>({"kn", "nk"});

Rows matrix_rows(const char* stride_name, Index rows, Index length, Index stride, DataType type) {
  require(stride == 0 || stride >= length,
          {matmul_subject, stride_name, " is ", stride, ", less than the ", length, " elements of a row"});
  const Index pitch = Checked(matmul_subject, "the size that the shapes and ", stride_name, " give")
                          .size({std::max<Index>(rows, 1), std::max(stride, length), size_of(type)}) /
                      std::max<Index>(rows, 1);
  return {.count = rows, .length = length * size_of(type), .pitch = pitch};
}

Matrices matrices(const char* stride_name, Index batch, const Rows& each, std::optional<Index> stride, DataType type) {
  if (stride) require_at_least(matmul_subject, stride_name, *stride, 0);
  const Checked checked(matmul_subject, "the size that batch and ", stride_name, " give");
  const Index following = each.count * each.pitch;
  const Index pitch = stride && batch > 1 ? checked.size({*stride, size_of(type)}) : following;
  checked.limit({batch, std::max({pitch, following, Index{1}})});
  if (pitch == following || each.count == 0) return {{batch * each.count, each.length, each.pitch}, pitch};
  return {Rows::single((batch - 1) * pitch + each.bytes()), pitch};
}

/// They may follow each other, or lie side by side within each row, as the heads of attention do.
void require_distinct(Index batch, const Rows& each, Index pitch) {
  const bool follow = pitch >= each.bytes();
  const bool interleave = pitch >= each.length && (batch - 1) * pitch + each.length <= each.pitch;
  require(batch <= 1 || follow || interleave,
          {matmul_subject, "dst_batch_stride and dst_row_stride make the results of the batch overlap"});
}

}  // namespace

Rows rows_of(const MatrixDesc& desc) {
  return desc.order == MatrixOrder::kn
             ? matrix_rows("the weights' stride", desc.depth, desc.columns, desc.stride, desc.type)
             : matrix_rows("the weights' stride", desc.columns, desc.depth, desc.stride, desc.type);
}

kernels::WeightsView validate(const MatrixDesc& desc) {
  require_byte_type(matmul_subject, "the weights' type", desc.type);
  position_in(order_names, desc.order, "matmul: order");
  require_at_least(matmul_subject, "depth", desc.depth, 0);
  require_at_least(matmul_subject, "columns", desc.columns, 1);
  require_at_least(matmul_subject, "expected_rows", desc.expected_rows, 0);
  const Index stride = rows_of(desc).pitch;
  require_count(matmul_subject, "zero_points", desc.zero_points.size(), Need::optional, desc.columns);
  for (const std::int32_t value : desc.zero_points)
    require_zero_point(matmul_subject, "one of zero_points", value, desc.type);

  kernels::WeightsView view{.filter = {.group_inputs = desc.depth, .group_outputs = desc.columns},
                            .type = desc.type,
                            .output_stride = desc.order == MatrixOrder::kn ? 1 : stride,
                            .input_stride = desc.order == MatrixOrder::kn ? stride : 1,
                            .zero_points = desc.zero_points,
                            .is_matrix = true};
  constexpr Index typical_rows = 256;
  // The estimates see no difference beyond this.
  constexpr Index most_rows = Index{1} << 14;
  const Index rows = desc.expected_rows > 0 ? std::min(desc.expected_rows, most_rows) : typical_rows;
  view.filter.window = kernels::Window::pointwise(rows);
  return view;
}

ValidMatMul validate(const MatMulDesc& desc, const MatrixDesc& weights, bool is_packed) {
  require_at_least(matmul_subject, "batch", desc.batch, 0);
  require_at_least(matmul_subject, "rows", desc.rows, 0);
  require_byte_type(matmul_subject, "src_type", desc.src_type);
  const kernels::OutputSpec output{.type = desc.dst_type,
                                   .rescale = desc.rescale,
                                   .activation = desc.activation,
                                   .scales_rows = is_per_row(matmul_subject, desc.granularity)};
  validate(matmul_subject, output);
  require(!is_packed || desc.weights_batch_stride.value_or(0) == 0,
          {matmul_subject, "weights_batch_stride is given, but packed weights are the same for the whole batch"});
  const Rows src = matrix_rows("src_row_stride", desc.rows, weights.depth, desc.src_row_stride, desc.src_type);
  const Rows dst = matrix_rows("dst_row_stride", desc.rows, weights.columns, desc.dst_row_stride, desc.dst_type);
  ValidMatMul valid{.problem = {.filter = {.group_inputs = weights.depth, .group_outputs = weights.columns},
                                .src_type = desc.src_type,
                                .output = output,
                                .src_pitch = src.pitch,
                                .dst_pitch = dst.pitch},
                    .products = desc.rows > 0 ? desc.batch : 0,
                    .src = matrices("src_batch_stride", desc.batch, src, desc.src_batch_stride, desc.src_type),
                    .dst = matrices("dst_batch_stride", desc.batch, dst, desc.dst_batch_stride, desc.dst_type)};
  require_distinct(desc.batch, dst, valid.dst.pitch);
  if (!is_packed) {
    valid.weights =
        matrices("weights_batch_stride", desc.batch, rows_of(weights), desc.weights_batch_stride, weights.type);
  }
  if (desc.rescale == Rescale::dynamic) valid.affines = output.scales_rows ? desc.batch * desc.rows : 1;

  const bool are_joined = valid.products > 1 && valid.weights.pitch == 0 && valid.src.pitch == src.count * src.pitch &&
                          valid.dst.pitch == dst.count * dst.pitch;
  kernels::Window& window = valid.problem.filter.window;
  window = kernels::Window::pointwise(std::max<Index>(desc.rows, 1) * (are_joined ? desc.batch : 1));
  valid.problem.dst_spacing = window.adjacent_outputs();
  if (are_joined) valid.products = 1;
  return valid;
}

std::string describe(const MatrixDesc& weights, const MatMulDesc& desc) {
  return join({"matmul ", desc.src_type, " ", desc.batch, "x", desc.rows, "x", weights.depth, " to ", desc.dst_type,
               " ", weights.columns, " order ", name_in(order_names, weights.order, "order"),
               describe(desc.rescale, desc.activation)});
}

}  // namespace qkiln::engine
