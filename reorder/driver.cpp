#include "reorder/driver.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "reorder/values.h"

namespace qkiln::reorder {
namespace {

/// Adds `factor` times each stored integer to its total. Compensation is for packing weights, which is done once, so a
/// second pass over the destination is fast enough.
template <class Element>
void add_up(const Call& call, std::uint32_t factor, std::span<const Loop> loops, Index dst, Index total) {
  if (loops.empty()) {
    Element element = 0;
    std::uint32_t sum = 0;
    std::memcpy(&element, call.dst + dst, sizeof element);
    std::memcpy(&sum, call.compensation + total, sizeof sum);
    sum += factor * static_cast<std::uint32_t>(std::int32_t{element});
    std::memcpy(call.compensation + total, &sum, sizeof sum);
    return;
  }
  const Loop& loop = loops.front();
  for (Index index = 0; index < loop.extent; ++index) {
    add_up<Element>(call, factor, loops.subspan(1), dst + index * loop.pitches[Stream::dst],
                    total + index * loop.pitches[Stream::compensation]);
  }
}

Index count_boxes(const Plan& plan) {
  Index boxes = 0;
  for (const NestPlan& planned : plan.nests) boxes += planned.boxes.count();
  return boxes;
}

/// The rows are the boxes of all nests in turn. With compensation, the one row is all of them.
Work work_of(const Problem& problem, const Plan& plan, const isa::Target& target) {
  if (plan.nests.empty() && !problem.options.compensation) return {};
  const Work whole{.rows = 1, .cycles_each = real(problem.elements()) / target.lanes() * target.tuning.cycles.output};
  return problem.options.compensation ? whole : whole.in_rows(count_boxes(plan));
}

class Driver final : public Kernel {
 public:
  Driver(Problem problem, Plan plan, const isa::Target& target, std::vector<isa::SharedCode> code)
      : Kernel(target.name, plan.nests.empty() ? "empty" : to_string(kind_of(plan.nests.front().spec)),
               work_of(problem, plan, target)),
        problem_(std::move(problem)),
        plan_(std::move(plan)),
        code_(std::move(code)) {}

  std::unique_ptr<Prepared<ReorderValues>> make_values() const override {
    return std::make_unique<Values>(problem_, plan_.conversion);
  }

  void run(const Call& call, const Share& share) const override {
    Range boxes = problem_.options.compensation ? Range{0, count_boxes(plan_)} : share.rows;
    for (std::size_t nest = 0; nest < plan_.nests.size() && boxes.end > 0; ++nest) {
      run_nest(call, plan_.nests[nest], *code_[nest], boxes);
      const Index done = plan_.nests[nest].boxes.count();
      boxes = {boxes.begin - done, boxes.end - done};
    }
    if (problem_.options.compensation) compensate(call);
  }

 private:
  static void run_nest(const Call& call, const NestPlan& planned, const isa::Code& code, Range boxes) {
    static constexpr std::int32_t zero = 0;
    Arguments arguments = call.values != nullptr ? static_cast<const Values*>(call.values)->arguments() : Arguments{};
    Offsets origin = arguments.addresses;
    origin[Stream::src] = planned.nest.is_padding ? reinterpret_cast<Index>(&zero) : reinterpret_cast<Index>(call.src);
    origin[Stream::dst] = reinterpret_cast<Index>(call.dst);
    advance(origin, {.pitches = planned.nest.origin}, 1);
    arguments.plane_pitches = planned.inner[0].pitches;

    planned.boxes.for_each(boxes, [&](const TileGrid<4>::Tile& box) {
      const auto& [outer, planes, columns, rows] = box;
      arguments.addresses = origin;
      Index rest = outer.begin;
      for (auto loop = planned.outer.rbegin(); rest != 0; rest /= loop->extent, ++loop) {
        advance(arguments.addresses, *loop, rest % loop->extent);
      }
      advance(arguments.addresses, planned.inner[0], planes.begin);
      advance(arguments.addresses, planned.inner[1], rows.begin);
      advance(arguments.addresses, planned.inner[2], columns.begin);
      arguments.planes = planes.size();
      arguments.rows = rows.size();
      arguments.columns = columns.size();
      code.call(Spec::planes, arguments);
    });
  }

  void compensate(const Call& call) const {
    const Compensation& compensation = *problem_.options.compensation;
    std::fill_n(call.compensation, problem_.count_over(compensation.axes) * sizeof(std::int32_t), std::byte{0});
    auto* add = add_up<std::int32_t>;
    if (problem_.dst.type() == DataType::s16) add = add_up<std::int16_t>;
    if (problem_.dst.type() == DataType::s8) add = add_up<std::int8_t>;
    if (problem_.dst.type() == DataType::u8) add = add_up<std::uint8_t>;
    for (const NestPlan& planned : plan_.nests) {
      const Nest& nest = planned.nest;
      if (!nest.is_padding)
        add(call, compensation.factor, nest.loops, nest.origin[Stream::dst], nest.origin[Stream::compensation]);
    }
  }

  Problem problem_;
  Plan plan_;
  std::vector<isa::SharedCode> code_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Problem& problem, Plan plan, const isa::Target& target,
                                    std::vector<isa::SharedCode> code) {
  return std::make_unique<Driver>(problem, std::move(plan), target, std::move(code));
}

}  // namespace qkiln::reorder
