#include "reorder/driver.h"

#include <array>
#include <cstring>
#include <utility>

#include "base/aligned.h"
#include "reorder/crowding.h"
#include "reorder/values.h"

namespace qkiln::reorder {
namespace {

Index count_boxes(const Plan& plan) {
  Index boxes = 0;
  for (const NestPlan& planned : plan.nests) boxes += planned.boxes.count();
  return boxes;
}

/// The rows are the boxes of all nests in turn.
Work work_of(const Problem& problem, const Plan& plan, const isa::Target& target) {
  if (plan.nests.empty()) return {};
  const Work whole{.rows = 1, .cycles_each = real(problem.elements()) / target.lanes() * target.tuning.cycles.output};
  return whole.in_rows(count_boxes(plan));
}

/// The loops that the driver runs, as one.
class OuterLoops {
 public:
  OuterLoops(const std::vector<Loop>& loops, const Offsets& origin) : loops_(loops), origin_(origin), place_(origin) {}

  /// The iterations come in order. It divides only when the innermost loop ends.
  const Offsets& at(Index iteration) {
    if (iteration == reached_) return place_;
    const Index steps = iteration - std::exchange(reached_, iteration);
    innermost_ += steps;
    if (innermost_ < loops_.back().extent) {
      advance(place_, loops_.back(), steps);
      return place_;
    }
    place_ = origin_;
    innermost_ = iteration % loops_.back().extent;
    for (auto loop = loops_.rbegin(); iteration != 0; iteration /= loop->extent, ++loop) {
      advance(place_, *loop, iteration % loop->extent);
    }
    return place_;
  }

 private:
  const std::vector<Loop>& loops_;
  Offsets origin_;
  Offsets place_;
  Index reached_ = 0;
  Index innermost_ = 0;
};

/// Asks for all the lines of a transpose's box at once. Tiles would wait for a few at a time.
void fetch_box(const NestPlan& planned, const Arguments& box) {
  for (const int stream : {Stream::src, Stream::dst}) {
    Loop runs{.extent = box.rows, .pitches = planned.inner[1].pitches};
    Loop elements{.extent = box.columns, .pitches = planned.inner[2].pitches};
    if ((stream == Stream::src ? planned.spec.src_access : planned.spec.dst_access) == Access::transposed)
      std::swap(runs, elements);
    for (Index run = 0; run < runs.extent; ++run) {
      const Index start = box.addresses[stream] + run * runs.pitches[stream];
      for (Index offset = 0; offset < elements.extent * elements.pitches[stream]; offset += cache_line) {
        // GCC drops a function that does nothing but `__builtin_prefetch`.
        asm volatile("prefetcht1 (%0)" : : "r"(start + offset));
      }
    }
  }
}

void copy_runs(std::byte* to, Index to_pitch, const std::byte* from, Index from_pitch, Index runs, Index bytes) {
  for (Index run = 0; run < runs; ++run) std::memcpy(to + run * to_pitch, from + run * from_pitch, bytes);
}

/// Not inlined, so that only these reorders need the buffer's stack.
[[gnu::noinline]] void run_buffered(const NestPlan& planned, const isa::Code& code, Arguments box) {
  alignas(cache_line) std::array<std::byte, BoxBuffer::bytes> buffer;
  const int stream = planned.spec.transposed_stream();
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the code takes its addresses as numbers.
  auto* const tensor = reinterpret_cast<std::byte*>(box.addresses[stream]);
  const Index pitch = planned.inner[2].pitches[stream];
  const Index buffer_pitch = planned.spec.columns.pitches[stream];
  const Index bytes =
      box.planes * count_iterations(planned.spec.short_loops) * box.rows * planned.inner[1].pitches[stream];
  box.addresses[stream] = reinterpret_cast<Index>(buffer.data());
  if (stream == Stream::src) copy_runs(buffer.data(), buffer_pitch, tensor, pitch, box.columns, bytes);
  code.call(Spec::planes, box);
  if (stream == Stream::dst) copy_runs(tensor, pitch, buffer.data(), buffer_pitch, box.columns, bytes);
}

class Driver final : public Kernel {
 public:
  Driver(Problem problem, Plan plan, const isa::Target& target, std::vector<isa::SharedCode> code,
         std::unique_ptr<qkiln::Kernel<Call>> compensation)
      : Kernel(target.name, plan.nests.empty() ? "empty" : to_string(kind_of(plan.nests.front().spec)),
               work_of(problem, plan, target)),
        problem_(std::move(problem)),
        plan_(std::move(plan)),
        code_(std::move(code)),
        compensation_(std::move(compensation)) {}

  const qkiln::Kernel<Call>* second_pass() const override { return compensation_.get(); }

  std::unique_ptr<Prepared<ReorderValues>> make_values() const override {
    return std::make_unique<Values>(problem_, plan_.conversion);
  }

  void run(const Call& call, const Share& share) const override {
    Range boxes = share.rows;
    for (std::size_t nest = 0; nest < plan_.nests.size() && boxes.end > 0; ++nest) {
      run_nest(call, plan_.nests[nest], *code_[nest], boxes);
      const Index done = plan_.nests[nest].boxes.count();
      boxes = {boxes.begin - done, boxes.end - done};
    }
  }

 private:
  static void run_nest(const Call& call, const NestPlan& planned, const isa::Code& code, Range boxes) {
    Arguments arguments = call.values != nullptr ? static_cast<const Values*>(call.values)->arguments() : Arguments{};
    Offsets origin = arguments.addresses;
    origin[Stream::src] = reinterpret_cast<Index>(call.src);
    origin[Stream::dst] = reinterpret_cast<Index>(call.dst);
    advance(origin, {.pitches = planned.nest.origin}, 1);
    arguments.plane_pitches = planned.inner[0].pitches;

    OuterLoops outer_loops(planned.outer, origin);
    planned.boxes.for_each(boxes, [&](const TileGrid<4>::Tile& box) {
      const auto& [outer, planes, columns, rows] = box;
      arguments.addresses = outer_loops.at(outer.begin);
      advance(arguments.addresses, planned.inner[0], planes.begin);
      advance(arguments.addresses, planned.inner[1], rows.begin);
      advance(arguments.addresses, planned.inner[2], columns.begin);
      arguments.planes = planes.size();
      arguments.rows = rows.size();
      arguments.columns = columns.size();
      if (planned.fetches_boxes) fetch_box(planned, arguments);
      planned.buffers_boxes ? run_buffered(planned, code, arguments) : code.call(Spec::planes, arguments);
    });
  }

  Problem problem_;
  Plan plan_;
  std::vector<isa::SharedCode> code_;
  std::unique_ptr<qkiln::Kernel<Call>> compensation_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Problem& problem, Plan plan, const isa::Target& target,
                                    std::vector<isa::SharedCode> code,
                                    std::unique_ptr<qkiln::Kernel<Call>> compensation) {
  return std::make_unique<Driver>(problem, std::move(plan), target, std::move(code), std::move(compensation));
}

}  // namespace qkiln::reorder
