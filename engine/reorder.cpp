#include "qkiln/reorder.h"

#include <array>

#include "base/names.h"
#include "engine/operation.h"
#include "engine/validation/common.h"
#include "engine/validation/reorder.h"
#include "reorder/digits.h"
#include "reorder/overlap.h"

namespace qkiln {
namespace {

constexpr auto rounding_names = std::to_array<std::string_view>(
    {"divide_even", "reciprocal_even", "reciprocal_zero_point_first", "divide_away", "reciprocal_fused"});

/// Whether each element lies as far from the first in one tensor as in the other, and is as large.
bool have_one_layout(const MemoryDesc& a, const MemoryDesc& b) {
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (reorder::digits_of(a, axis) != reorder::digits_of(b, axis)) return false;
  }
  return size_of(a.type()) == size_of(b.type());
}

const std::byte* first_element(const void* buffer, const MemoryDesc& desc) {
  return static_cast<const std::byte*>(buffer) + desc.offset() * size_of(desc.type());
}

}  // namespace

using detail::Access;

std::string_view to_string(Rounding rounding) { return name_in(rounding_names, rounding, "rounding"); }
Rounding parse_rounding(std::string_view name) { return parse_in<Rounding>(rounding_names, name, "rounding"); }

Axes Axes::of(const std::vector<int>& axes) {
  std::uint32_t mask = 0;
  for (const int axis : axes) {
    engine::require_within(engine::reorder_subject, "an axis in a list of axes", axis, 0, MemoryDesc::max_rank - 1);
    require(mask >> axis == 0,
            {engine::reorder_subject, "axis ", axis, " is out of order: a list of axes must ascend"});
    mask |= 1U << axis;
  }
  return Axes(mask);
}

struct ReorderScales::State {
  Isa isa;
  reorder::Problem problem;
  std::unique_ptr<Prepared<ReorderValues>> values;
  bool is_filled = false;
};

struct Reorder::State {
  State(reorder::Problem valid, const Engine& engine)
      : problem(std::move(valid)),
        isa(engine.isa()),
        operation(
            engine, [&] { return engine::describe(problem); }, problem),
        src_footprint(problem.src),
        dst_footprint(problem.dst),
        in_place_is_safe(have_one_layout(problem.src, problem.dst)) {
    if (problem.options.compensation) {
      compensation_bytes = problem.count_over(problem.options.compensation->axes) * size_of(DataType::s32);
    }
  }

  void check(const ReorderBuffers& buffers) const {
    const auto src_bytes = static_cast<Index>(problem.src.size_bytes());
    const auto dst_bytes = static_cast<Index>(problem.dst.size_bytes());
    engine::require_buffer(engine::reorder_subject, "src", buffers.src, src_bytes);
    engine::require_buffer(engine::reorder_subject, "dst", buffers.dst, dst_bytes);
    engine::require_buffer(engine::reorder_subject, "compensation", buffers.compensation, compensation_bytes);
    if (src_footprint.may_overlap(buffers.src.data, dst_footprint, buffers.dst.data)) {
      require(
          in_place_is_safe &&
              first_element(buffers.src.data, problem.src) == first_element(buffers.dst.data, problem.dst),
          {engine::reorder_subject, "src and dst overlap, but are not one tensor with one layout and element size"});
    }
    const engine::Tensor sums{"compensation", buffers.compensation, engine::Rows::single(compensation_bytes)};
    engine::require_apart(engine::reorder_subject, {"src", buffers.src, engine::Rows::single(src_bytes)}, sums);
    engine::require_apart(engine::reorder_subject, {"dst", buffers.dst, engine::Rows::single(dst_bytes)}, sums);
  }

  void run(const ReorderBuffers& buffers, const ReorderScales& scales, const engine::Workers& workers) const {
    const auto& given = Access::pointer(scales);
    require(given != nullptr || !problem.is_scaled(),
            {engine::reorder_subject, "scales is empty, but the options call for values"});
    require(given == nullptr || (given->isa == isa && engine::take_same_values(given->problem, problem)),
            {engine::reorder_subject,
             "scales was made for another backend, other types, other options or another number of values"});
    require(given == nullptr || given->is_filled,
            {engine::reorder_subject, "scales has no values yet; call update first"});
    check(buffers);
    const reorder::Call call{.src = static_cast<const std::byte*>(buffers.src.data),
                             .dst = static_cast<std::byte*>(buffers.dst.data),
                             .compensation = static_cast<std::byte*>(buffers.compensation.data),
                             .values = given != nullptr ? given->values.get() : nullptr};
    const Kernel<reorder::Call>* const second = operation.kernel().second_pass();
    if (second == nullptr) {
      operation.run(call, workers, false);
      return;
    }
    // The caller's parts cannot wait for each other, so the first does both passes.
    engine::require_part(workers.part);
    if (workers.part.index > 0) return;
    engine::Workers all = workers;
    all.part = {};
    operation.run(call, all, false);
    engine::share_out(second->work(), all, [&](int /*task*/, const Share& share) { second->run(call, share); });
  }

  reorder::Problem problem;
  Isa isa;
  engine::Operation<reorder::Kernel> operation;
  reorder::Footprint src_footprint;
  reorder::Footprint dst_footprint;
  bool in_place_is_safe;
  Index compensation_bytes = 0;
};

Reorder::Reorder(const MemoryDesc& src, const MemoryDesc& dst, const ReorderOptions& options, const Engine& engine)
    : state_(at_boundary([&] {
        reorder::Problem problem{src, dst, options};
        engine::validate(problem);
        // Generated code takes a loop nest for each piece, and the plan would outgrow the tensors.
        return std::make_shared<const State>(
            std::move(problem), reorder::are_fragmented(src, dst) ? engine::without_generated_code(engine) : engine);
      })) {}

std::size_t Reorder::compensation_bytes() const { return Access::state(*this).compensation_bytes; }
const std::string& Reorder::kernel_name() const { return Access::state(*this).operation.kernel().name(); }

void Reorder::run(const ReorderBuffers& buffers, const ReorderScales& scales, Executor* executor) const {
  Access::state(*this).run(buffers, scales, {.executor = executor});
}

void Reorder::run_part(const ReorderBuffers& buffers, const ReorderScales& scales, Part part) const {
  Access::state(*this).run(buffers, scales, {.part = part});
}

ReorderScales::ReorderScales(const Reorder& reorder)
    : state_(at_boundary([&] {
        const auto& planned = Access::state(reorder);
        return std::make_unique<State>(State{planned.isa, planned.problem, planned.operation.kernel().make_values()});
      })) {}

ReorderScales::ReorderScales(const Reorder& reorder, const ReorderValues& values) {
  // Before allocating, since a wrong mask can call for a huge number of values.
  at_boundary([&] { engine::validate(values, Access::state(reorder).problem); });
  *this = ReorderScales(reorder);
  update(values);
}

ReorderScales::ReorderScales() noexcept = default;
ReorderScales::ReorderScales(ReorderScales&& other) noexcept = default;
ReorderScales& ReorderScales::operator=(ReorderScales&& other) noexcept = default;
ReorderScales::~ReorderScales() = default;

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the values behind the pointer.
void ReorderScales::update(const ReorderValues& values) {
  at_boundary([&] {
    State& state = Access::state(*this);
    engine::validate(values, state.problem);
    state.values->fill(values);
    state.is_filled = true;
  });
}

}  // namespace qkiln
