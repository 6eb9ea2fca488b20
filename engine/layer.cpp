#include "engine/layer.h"

#include "engine/validation/output_stage.h"

namespace qkiln {

using detail::Access;

namespace engine {

Index Layer::scratch_bytes(int concurrency) const {
  require_at_least(subject_, "concurrency", concurrency, 1);
  // With room to find the start of a cache line.
  return scratch_per_task_ == 0
             ? 0
             : Checked(subject_, "the scratch").size({concurrency, scratch_per_task_}) + cache_line - 1;
}

const Prepared<QuantizationValues>* Layer::values_of(const Quantization& quantization) const {
  const LayerValues& given = Access::state(quantization);
  kernels::OutputSpec output = given.problem.output;
  // The values of these come with each call.
  output.residual = problem_.output.residual;
  output.scales_rows = problem_.output.scales_rows;
  require(given.weights == weights_ && given.problem.src_type == problem_.src_type && output == problem_.output,
          {subject_, "the quantization was made for other weights, other types or another output stage"});
  require(given.is_filled, {subject_, "the quantization has no values yet; call update first"});
  return given.values.get();
}

Tensor Layer::scratch(Buffer buffer, const Work& work, const Workers& workers) const {
  return {"scratch", buffer, Rows::single(work.rows == 0 ? 0 : scratch_bytes(workers.threads_for(work)))};
}

}  // namespace engine

Quantization::Quantization() noexcept = default;
Quantization::Quantization(Quantization&& other) noexcept = default;
Quantization& Quantization::operator=(Quantization&& other) noexcept = default;
Quantization::~Quantization() = default;

Quantization::Quantization(const Convolution& convolution, const QuantizationValues& values)
    : Quantization(convolution) {
  update(values);
}

Quantization::Quantization(const MatMul& product, const QuantizationValues& values) : Quantization(product) {
  update(values);
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the values behind the pointer.
void Quantization::update(const QuantizationValues& values) {
  at_boundary([&] {
    State& state = Access::state(*this);
    engine::validate(state.subject, values, state.problem);
    state.values->fill(values);
    state.is_filled = true;
  });
}

}  // namespace qkiln
