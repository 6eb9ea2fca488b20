#include "qkiln/matmul.h"

#include <utility>

#include "engine/layer.h"
#include "engine/validation/convolution.h"
#include "engine/validation/matmul.h"

namespace qkiln {

using detail::Access;

namespace {

/// No generated kernel has an empty loop, or offsets beyond 32 bits.
Engine engine_for(const MatrixDesc& desc, const Engine& engine) {
  return desc.depth > 0 && desc.depth <= engine::most_products ? engine : engine::without_generated_code(engine);
}

struct MatrixWeights : engine::OwnedWeights {
  /// Without data, they come with each call.
  [[gnu::cold]] MatrixWeights(MatrixDesc matrix, std::optional<ConstBuffer> data, const Engine& owner,
                              Executor* executor)
      : OwnedWeights{engine_for(matrix, owner)}, desc(std::move(matrix)), is_packed(data.has_value()) {
    kernels::WeightsView view = engine::validate(desc);
    const engine::KernelFactory& factory = *Access::state(engine).factory;
    if (data) {
      engine::require_buffer(engine::matmul_subject, "weights", *data, engine::rows_of(desc).bytes());
      view.data = static_cast<const std::uint8_t*>(data->data);
      view.executor = executor;
    }
    weights = data ? factory.pack(view) : factory.leave_unpacked(view);
  }

  MatrixDesc desc;
  bool is_packed;
};

/// How many of a product's rows are one of its batch's. Each thread that has some of them pays for all its panels.
Index rows_kept_together(const Work& product, Index products) { return products > 1 ? product.tile_rows : 1; }

/// The products of a batch, one below the other. Each pays for its own panels.
Work in_batch(Work work, Index products) {
  if (products > 1) {
    work = work.in_rows(ceil_div(work.rows, rows_kept_together(work, products)));
    work.cycles_each += std::exchange(work.cycles_per_panel, 0) / real(work.rows);
  }
  work.rows *= products;
  return work;
}

}  // namespace

struct PackedMatrix::State : MatrixWeights {
  using MatrixWeights::MatrixWeights;
};

PackedMatrix::PackedMatrix(const MatrixDesc& desc, ConstBuffer weights, const Engine& engine, Executor* executor)
    : state_(engine::make_state<State>(desc, weights, engine, executor)) {}

const MatrixDesc& PackedMatrix::desc() const { return Access::state(*this).desc; }
std::size_t PackedMatrix::size_bytes() const { return Access::state(*this).weights->size_bytes(); }

struct MatMul::State {
  [[gnu::cold]] State(const std::shared_ptr<const MatrixWeights>& weights, const MatMulDesc& desc)
      : is_packed(Access::checked(weights).is_packed),
        valid(engine::validate(desc, weights->desc, is_packed)),
        layer(engine::matmul_subject, weights, valid.problem, [&] { return engine::describe(weights->desc, desc); }),
        work(in_batch(layer.kernel().work(), valid.products)) {}

  void check(const MatMulBuffers& buffers, const engine::Workers& workers) const {
    require(!is_packed || buffers.weights.bytes == 0,
            {engine::matmul_subject, "weights is given, but the plan has packed ones"});
    require(std::ssize(buffers.src_affines) == valid.affines,
            {engine::matmul_subject, "src_affines has ", buffers.src_affines.size(), " values, but this plan takes ",
             valid.affines});
    const engine::Tensor src{"src", buffers.src, valid.src.all};
    const engine::Tensor weights{"weights", buffers.weights, valid.weights.all};
    const engine::Tensor affines{"src_affines", buffers.src_affines,
                                 engine::Rows::single(valid.affines * Index{sizeof(Affine)})};
    const engine::Tensor dst{"dst", buffers.dst, valid.dst.all};
    engine::require_tensors(engine::matmul_subject, {src, weights, affines}, dst,
                            layer.scratch(buffers.scratch, work, workers));
    for (const Affine affine : buffers.src_affines) {
      engine::require_zero_point(engine::matmul_subject, "a zero point of src_affines", affine.zero_point,
                                 valid.problem.src_type);
    }
  }

  void run(const MatMulBuffers& buffers, const Quantization& quantization, const engine::Workers& workers) const {
    const bool scales_rows = valid.problem.output.scales_rows;
    kernels::ConvolutionCall call{.scratch = static_cast<std::byte*>(buffers.scratch.data),
                                  .values = layer.values_of(quantization)};
    check(buffers, workers);
    if (valid.affines > 0 && !scales_rows) call.source = buffers.src_affines[0];
    const Work& each = layer.kernel().work();
    const Index together = rows_kept_together(each, valid.products);
    layer.share_out(work, workers, call, [&](kernels::ConvolutionCall& own, const Share& share) {
      for_each_stretch(share.rows, ceil_div(each.rows, together), [&](Index product, Range stretch) {
        const Range rows{stretch.begin * together, std::min(stretch.end * together, each.rows)};
        own.src = static_cast<const std::byte*>(buffers.src.data) + product * valid.src.pitch;
        own.dst = static_cast<std::byte*>(buffers.dst.data) + product * valid.dst.pitch;
        own.weights = static_cast<const std::uint8_t*>(buffers.weights.data) + product * valid.weights.pitch;
        if (scales_rows) own.row_sources = &buffers.src_affines[product * valid.problem.output_pixels()];
        layer.kernel().run(own, {.rows = rows, .panels = share.panels});
      });
    });
  }

  bool is_packed;
  engine::ValidMatMul valid;
  engine::Layer layer;
  Work work;
};

MatMul::MatMul(const PackedMatrix& weights, const MatMulDesc& desc)
    : state_(engine::make_state<State>(Access::pointer(weights), desc)) {}

MatMul::MatMul(const MatrixDesc& weights, const MatMulDesc& desc, const Engine& engine)
    : state_(
          engine::make_state<State>(engine::make_state<MatrixWeights>(weights, std::nullopt, engine, nullptr), desc)) {}

std::size_t MatMul::scratch_bytes(int concurrency) const {
  return Access::state(*this).layer.scratch_bytes(concurrency);
}
const std::string& MatMul::kernel_name() const { return Access::state(*this).layer.kernel().name(); }

void MatMul::run(const MatMulBuffers& buffers, const Quantization& quantization, Executor* executor) const {
  Access::state(*this).run(buffers, quantization, {.executor = executor});
}

void MatMul::run_part(const MatMulBuffers& buffers, const Quantization& quantization, Part part) const {
  Access::state(*this).run(buffers, quantization, {.part = part});
}

Quantization::Quantization(const MatMul& product)
    : state_(at_boundary([&] { return std::make_unique<State>(Access::state(product).layer); })) {}

}  // namespace qkiln
