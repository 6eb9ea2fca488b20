// NumPy's product of two tensors, each a vector, a matrix or a batch of matrices.

#include <utility>

#include "plan/layer_values.h"
#include "plan/lower.h"
#include "plan/shapes.h"
#include "qkiln/matmul.h"

namespace qkiln::ort {
namespace {

/// Its operands are the operation's inputs, and then the destination.
class ProductStep final : public Step {
 public:
  ProductStep(const op::Convolve& product, MatrixDesc weights, const MatMulDesc& desc, Engine engine, bool values_vary)
      : weights_(std::move(weights)),
        desc_(desc),
        engine_(std::move(engine)),
        values_vary_(values_vary),
        values_(product) {}

  void run(const StepContext& context) override {
    context.operands[Input::weight_zero_points].read(zero_points_);
    if (!product_ || zero_points_ != weights_.zero_points) {
      weights_.zero_points = zero_points_;
      values_.forget();
      product_.emplace(weights_, desc_, engine_);
    }
    const Affine source = values_.source(context);
    product_->run({.src = context.operands[Input::src].buffer,
                   .weights = context.operands[Input::weights].buffer,
                   .dst = context.operands.back().buffer,
                   .scratch = context.scratch->reserve(product_->scratch_bytes(context.executor->concurrency())),
                   .src_affines = {&source, desc_.rescale == Rescale::dynamic ? 1U : 0U}},
                  values_.quantization(*product_, context, values_vary_), context.executor);
  }

  std::string kernel_name() const override { return product_->kernel_name(); }

 private:
  MatrixDesc weights_;
  MatMulDesc desc_;
  Engine engine_;
  bool values_vary_;
  LayerValues values_;
  std::optional<MatMul> product_;
  std::vector<std::int32_t> zero_points_;
};

View with_last_axes_swapped(const View& view) {
  Dims order = order_of(Layout::row_major, view.dims.size());
  std::swap(order.end()[-1], order.end()[-2]);
  return view.transposed(order);
}

Dims batch_of(const View& view) { return {view.dims.begin(), view.dims.end() - 2}; }

View repeated_for(const View& view, Dims batch) {
  batch.insert(batch.end(), view.dims.end() - 2, view.dims.end());
  return view.broadcast(batch);
}

/// As [batch, rows, columns] with adjacent columns and evenly spaced matrices, if the elements lie like that.
std::optional<View> as_matrices(const View& view) {
  const std::optional<View> matrices =
      view.reshaped({product_of(batch_of(view)), view.dims.end()[-2], view.dims.back()});
  return matrices && matrices->strides[0] >= 0 && matrices->at(0, 0).pixels(Layout::row_major) ? matrices
                                                                                               : std::nullopt;
}

View in_matrices(Planner& planner, const View& view) {
  const std::optional<View> matrices = as_matrices(view);
  return matrices ? *matrices : as_matrices(planner.copy_of({view}, Layout::row_major)).value();
}

std::int64_t row_stride(const View& matrices) { return matrices.at(0, 0).pixels(Layout::row_major)->stride; }

}  // namespace

void lower_batched(Planner& planner, const op::Convolve& product, const Operation& operation) {
  View a = planner.converted(operation.inputs[op::Convolve::src]);
  View b = planner.converted(operation.inputs[op::Convolve::weights]);
  for (const View* view : {&a, &b}) expect_shape(!view->dims.empty(), view->dims, "a matrix product needs an axis");
  const bool has_rows = a.dims.size() > 1;
  const bool has_columns = b.dims.size() > 1;
  if (!has_rows) a = a.reshaped({1, a.dims[0]}).value();
  if (!has_columns) b = b.reshaped({b.dims[0], 1}).value();
  if (product.weights_desc.order == WeightsOrder::oihw) b = with_last_axes_swapped(b);
  const std::int64_t rows = a.dims.end()[-2];
  const std::int64_t depth = a.dims.back();
  const std::int64_t columns = b.dims.back();
  expect_shape(b.dims.end()[-2] == depth, b.dims, "its rows are not as many as the other operand's columns");

  const Dims batch = broadcast_dims(batch_of(a), batch_of(b));
  a = repeated_for(a, batch);
  b = repeated_for(b, batch);
  Dims dims = batch;
  if (has_rows) dims.push_back(rows);
  if (has_columns) dims.push_back(columns);
  const View dst = planner.allocate(product.dst_type, dims, Layout::row_major);
  planner.define(operation.outputs[0], {dst});
  if (dst.is_empty()) return;

  const bool is_by_column = !as_matrices(b) && as_matrices(with_last_axes_swapped(b));
  a = in_matrices(planner, a);
  b = in_matrices(planner, is_by_column ? with_last_axes_swapped(b) : b);
  const MatrixDesc weights{.type = b.type,
                           .depth = depth,
                           .columns = columns,
                           .order = is_by_column ? MatrixOrder::nk : MatrixOrder::kn,
                           .stride = row_stride(b),
                           .expected_rows = rows};
  const MatMulDesc desc{.batch = product_of(batch),
                        .rows = rows,
                        .src_type = a.type,
                        .dst_type = product.dst_type,
                        .rescale = product.rescale,
                        .activation = activation_of(product),
                        .src_row_stride = row_stride(a),
                        .src_batch_stride = a.strides[0],
                        .weights_batch_stride = b.strides[0]};
  auto [views, values_vary] = LayerOperands(planner, product, operation, a, b);
  views.emplace_back(dst);
  planner.add_step(views, std::make_unique<ProductStep>(product, weights, desc, planner.engine(), values_vary));
}

}  // namespace qkiln::ort
