#include "qkiln/add.h"

#include <cmath>

#include "engine/engine_state.h"
#include "engine/spread.h"
#include "engine/validation/common.h"
#include "isa/base/boundary.h"

namespace qkiln {
namespace {

constexpr const char* subject = "add: ";

kernels::AddCall make_call(const AddBuffers& buffers, const AddValues& values, DataType type) {
  engine::require_finite(subject, "a.scale", values.a.scale);
  engine::require_finite(subject, "b.scale", values.b.scale);
  engine::require_divisor(subject, "dst.scale", values.dst.scale);
  engine::require_zero_point(subject, "a.zero_point", values.a.zero_point, type);
  engine::require_zero_point(subject, "b.zero_point", values.b.zero_point, type);
  engine::require_zero_point(subject, "dst.zero_point", values.dst.zero_point, type);
  const float a_ratio = values.a.scale / values.dst.scale;
  const float b_ratio = values.b.scale / values.dst.scale;
  const auto a_zero_point = static_cast<float>(values.a.zero_point);
  const float b_term = b_ratio * static_cast<float>(values.b.zero_point);
  const float terms = values.fused_constant ? std::fma(a_ratio, a_zero_point, b_term) : a_ratio * a_zero_point + b_term;
  const float offset = static_cast<float>(values.dst.zero_point) - terms;
  // Beyond this a sum could overflow f32, and a result would not be defined.
  constexpr float most_ratio = 0x1p100F;
  require(std::abs(a_ratio) <= most_ratio && std::abs(b_ratio) <= most_ratio,
          {subject, "a.scale or b.scale is more than 2^100 times dst.scale"});
  return {.a = static_cast<const std::byte*>(buffers.a.data),
          .b = static_cast<const std::byte*>(buffers.b.data),
          .dst = static_cast<std::byte*>(buffers.dst.data),
          .a_ratio = a_ratio,
          .b_ratio = b_ratio,
          .offset = offset};
}

}  // namespace

using detail::Access;

struct Add::State {
  State(const AddDesc& desc, const Engine& engine) : type(desc.type) {
    engine::require_byte_type(subject, "type", type);
    engine::require_at_least(subject, "pixels", desc.pixels, 0);
    engine::require_at_least(subject, "channels", desc.channels, 1);
    a = engine::pixel_rows(subject, "a_pixel_stride", 1, desc.pixels, desc.channels, desc.a_pixel_stride, type);
    b = engine::pixel_rows(subject, "b_pixel_stride", 1, desc.pixels, desc.channels, desc.b_pixel_stride, type);
    dst = engine::pixel_rows(subject, "dst_pixel_stride", 1, desc.pixels, desc.channels, desc.dst_pixel_stride, type);
    const kernels::AddProblem problem{.type = type,
                                      .pixels = std::max<Index>(desc.pixels, 1),
                                      .channels = desc.channels,
                                      .a_pixel_stride = a.pitch,
                                      .b_pixel_stride = b.pitch,
                                      .dst_pixel_stride = dst.pitch};
    plan =
        Access::state(engine).plan([&] { return join({"add ", type, " ", desc.pixels, "x", desc.channels}); }, problem);
    most_tasks = engine::useful_threads(2 * static_cast<double>(dst.count * dst.length));
  }

  void run(const AddBuffers& buffers, const AddValues& values, const engine::Workers& workers) const {
    engine::require_buffer(subject, "a", buffers.a, a.bytes());
    engine::require_buffer(subject, "b", buffers.b, b.bytes());
    engine::require_buffer(subject, "dst", buffers.dst, dst.bytes());
    for (const engine::NamedRows& source : {engine::NamedRows{"a", buffers.a.data, a}, {"b", buffers.b.data, b}}) {
      const bool in_place = source.start == buffers.dst.data && (source.rows == dst || dst.count == 1);
      if (!in_place) engine::require_apart(subject, source, {"dst", buffers.dst.data, dst});
    }
    const kernels::AddCall call = at_boundary([&] { return make_call(buffers, values, type); });
    engine::spread(*plan.kernel, workers, most_tasks, [&](int /*task*/, Range tiles) {
      if (dst.count > 0) plan.kernel->run(call, tiles);
    });
  }

  DataType type;
  engine::Rows a;
  engine::Rows b;
  engine::Rows dst;
  engine::Plan<kernels::AddKernel> plan;
  Index most_tasks = 1;
};

Add::Add(const AddDesc& desc, const Engine& engine)
    : state_(at_boundary([&] { return std::make_shared<const State>(desc, engine); })) {}

const std::string& Add::kernel_name() const { return Access::state(*this).plan.name; }

void Add::run(const AddBuffers& buffers, const AddValues& values, Executor* executor) const {
  Access::state(*this).run(buffers, values, {.executor = executor});
}

void Add::run_part(const AddBuffers& buffers, const AddValues& values, Part part) const {
  Access::state(*this).run(buffers, values, {.part = part});
}

}  // namespace qkiln
