// `Elementwise`, and `Add`, which is its commonest case.

#include "qkiln/elementwise.h"

#include "engine/operation.h"
#include "engine/validation/elementwise.h"

namespace qkiln {
namespace {

struct ElementwiseState {
  ElementwiseState(const char* name, const ElementwiseDesc& desc, const Engine& engine)
      : subject(name),
        valid(engine::validate(subject, desc)),
        operation(engine, [&] { return engine::describe(desc); }, valid.problem) {}

  void run(const ElementwiseBuffers& buffers, const ElementwiseValues& values, const engine::Workers& workers) const {
    operation.run(at_boundary([&] { return engine::validate(subject, valid, buffers, values); }), workers,
                  valid.dst.count == 0);
  }

  const char* subject;
  engine::ValidElementwise valid;
  engine::Operation<kernels::ElementwiseKernel> operation;
};

constexpr const char* add_subject = "add: ";

ElementwiseDesc to_elementwise(const AddDesc& desc) {
  engine::require_byte_type(add_subject, "type", desc.type);
  return {.kind = ElementwiseKind::add,
          .src_type = desc.type,
          .dst_type = desc.type,
          .pixels = desc.pixels,
          .channels = desc.channels,
          .a_pixel_stride = desc.a_pixel_stride,
          .b_pixel_stride = desc.b_pixel_stride,
          .dst_pixel_stride = desc.dst_pixel_stride};
}

ElementwiseValues to_elementwise(const AddValues& values) {
  return {.a = values.a, .b = values.b, .dst = values.dst, .fused_constant = values.fused_constant};
}

}  // namespace

using detail::Access;

struct Elementwise::State : ElementwiseState {
  State(const ElementwiseDesc& desc, const Engine& engine) : ElementwiseState("elementwise: ", desc, engine) {}
};

Elementwise::Elementwise(const ElementwiseDesc& desc, const Engine& engine)
    : state_(engine::make_state<State>(desc, engine)) {}

const std::string& Elementwise::kernel_name() const { return Access::state(*this).operation.kernel().name(); }

void Elementwise::run(const ElementwiseBuffers& buffers, const ElementwiseValues& values, Executor* executor) const {
  Access::state(*this).run(buffers, values, {.executor = executor});
}

void Elementwise::run_part(const ElementwiseBuffers& buffers, const ElementwiseValues& values, Part part) const {
  Access::state(*this).run(buffers, values, {.part = part});
}

struct Add::State : ElementwiseState {
  State(const AddDesc& desc, const Engine& engine) : ElementwiseState(add_subject, to_elementwise(desc), engine) {}
};

Add::Add(const AddDesc& desc, const Engine& engine) : state_(engine::make_state<State>(desc, engine)) {}

const std::string& Add::kernel_name() const { return Access::state(*this).operation.kernel().name(); }

void Add::run(const AddBuffers& buffers, const AddValues& values, Executor* executor) const {
  Access::state(*this).run(buffers, to_elementwise(values), {.executor = executor});
}

void Add::run_part(const AddBuffers& buffers, const AddValues& values, Part part) const {
  Access::state(*this).run(buffers, to_elementwise(values), {.part = part});
}

}  // namespace qkiln
