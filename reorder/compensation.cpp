#include "reorder/compensation.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <span>

#include "base/aligned.h"
#include "base/data_type.h"
#include "isa/emitter.h"

namespace qkiln::reorder {
namespace {

constexpr Index total_bytes = sizeof(std::uint32_t);

/// Takes the chunk from the nest's inner loops. What a cut leaves over joins `pending`.
SumPlan plan_nest(Nest nest, DataType type, Index most_length, std::vector<Nest>& pending) {
  SumPlan plan{.spec = {.type = type, .length = 1}, .run_totals = {0}};
  std::vector<Loop>& loops = nest.loops;
  // The loops from `level` on are in the chunk.
  std::size_t level = loops.size();
  for (; level > 0 && loops[level - 1].pitches[Stream::dst] == plan.spec.length * size_of(type) &&
         2 * plan.spec.length <= most_length;
       --level) {
    if (const Index room = most_length / plan.spec.length; loops[level - 1].extent > room) {
      if (auto rest = cut_into_blocks(nest, level - 1, room)) pending.push_back(std::move(*rest));
      ++level;
    }
    const Loop& inner = loops[level - 1];
    plan.spec.length *= static_cast<int>(inner.extent);
    const std::size_t runs = plan.run_totals.size();
    const Index pitch = inner.pitches[Stream::compensation];
    for (std::size_t run = 0; (runs > 1 || pitch != 0) && run < runs * (inner.extent - 1); ++run) {
      plan.run_totals.push_back(plan.run_totals[run] + pitch);
    }
  }
  loops.resize(level);
  const auto rows_along = [](const Loop& loop) { return loop.pitches[Stream::compensation] == 0 ? loop.extent : 0; };
  if (const auto longest = std::ranges::max_element(loops, {}, rows_along);
      longest != loops.end() && rows_along(*longest) > 0) {
    plan.rows = *longest;
    loops.erase(longest);
  }
  plan.outer = std::move(nest);
  return plan;
}

class SumDriver final : public qkiln::Kernel<Call> {
 public:
  SumDriver(const Problem& problem, std::vector<SumPlan> plans, const isa::Target& target)
      : Kernel(target.name, "compensation", work_of(problem, target)),
        factor_(problem.options.compensation->factor),
        plans_(std::move(plans)) {}

  void run(const Call& call, const Share& share) const override {
    const Range owned{share.rows.begin * total_bytes, share.rows.end * total_bytes};
    std::fill_n(call.compensation + owned.begin, owned.size(), std::byte{0});
    for (const SumPlan& plan : plans_) {
      const auto [least, most] = std::ranges::minmax(plan.run_totals);
      for_each_chunk(plan.outer.loops, plan.outer.origin[Stream::dst], plan.outer.origin[Stream::compensation],
                     [&](Index dst, Index total) {
                       if (total + most >= owned.begin && total + least < owned.end)
                         add_chunk(call, plan, dst, total, owned);
                     });
    }
  }

 private:
  static Work work_of(const Problem& problem, const isa::Target& target) {
    const Index totals = problem.count_over(problem.options.compensation->axes);
    const double cycles = real(problem.elements()) / target.lanes() * target.tuning.cycles.move;
    return {.rows = totals, .cycles_each = cycles / real(std::max<Index>(totals, 1))};
  }

  template <class Body>
  static void for_each_chunk(std::span<const Loop> loops, Index dst, Index total, const Body& body) {
    if (loops.empty()) {
      body(dst, total);
      return;
    }
    const auto& [extent, pitches] = loops.front();
    for (Index index = 0; index < extent; ++index) {
      for_each_chunk(loops.subspan(1), dst + index * pitches[Stream::dst],
                     total + index * pitches[Stream::compensation], body);
    }
  }

  void add_chunk(const Call& call, const SumPlan& plan, Index dst, Index first_total, Range owned) const {
    alignas(cache_line) std::array<std::uint32_t, cache_line> sums;  // NOLINT(*-member-init): the code fills it.
    plan.code->call(SumSpec::add_rows, {call.dst + dst, plan.rows.extent, plan.rows.pitches[Stream::dst], sums.data()});
    const int run_length = plan.spec.length / static_cast<int>(plan.run_totals.size());
    const std::uint32_t* run = sums.data();
    for (const Index offset : plan.run_totals) {
      if (const Index place = first_total + offset; contains(owned, place)) {
        std::uint32_t total = 0;
        std::memcpy(&total, call.compensation + place, sizeof total);
        total += factor_ * std::accumulate(run, run + run_length, std::uint32_t{0});
        std::memcpy(call.compensation + place, &total, sizeof total);
      }
      run += run_length;
    }
  }

  std::uint32_t factor_;
  std::vector<SumPlan> plans_;
};

}  // namespace

std::vector<SumPlan> plan_sums(const Problem& problem, const isa::Target& target) {
  std::vector<Nest> pending = make_nests(problem);
  std::erase_if(pending, [](const Nest& nest) { return nest.is_padding; });
  for (Nest& nest : pending) {
    // Without the other streams, more loops merge.
    for (Loop& loop : nest.loops) {
      const Offsets all = std::exchange(loop.pitches, {});
      for (const int stream : {Stream::dst, Stream::compensation}) loop.pitches[stream] = all[stream];
    }
    normalize(nest);
  }
  std::vector<SumPlan> plans;
  // Planning a nest may leave a remainder to plan.
  while (plans.size() < pending.size()) {
    plans.push_back(plan_nest(pending[plans.size()], problem.dst.type(), target.vector_bytes, pending));
  }
  return plans;
}

std::unique_ptr<qkiln::Kernel<Call>> make_compensation(const Problem& problem, std::vector<SumPlan> plans,
                                                       const isa::Target& target) {
  return std::make_unique<SumDriver>(problem, std::move(plans), target);
}

isa::Assembly generate(const SumSpec& spec, const isa::Target& target) {
  isa::Emitter emit(target);
  emit.function(SumSpec::add_rows, [&] {
    const int bytes = size_of(spec.type);
    const isa::Vectors sums = emit.vectors(ceil_div(spec.length, emit.lanes()));
    const auto values = emit.vector();
    const auto row = emit.scalar(&SumArguments::first);
    for (const isa::Vector sum : sums) emit.zero(sum);
    emit.repeat(emit.argument(&SumArguments::rows), [&] {
      for (int v = 0; v < sums.size(); ++v) {
        const isa::Address from = at(row, v * emit.lanes() * bytes);
        const int count = std::min(emit.lanes(), spec.length - v * emit.lanes());
        bytes == 4 ? emit.load_partial(values, from, count * bytes)
                   : emit.load_widened(values, from, spec.type, 4, count);
        emit.apply(isa::Op::add_i32, sums[v], values);
      }
      emit.add(row, emit.argument(&SumArguments::pitch));
    });
    const auto out = emit.scalar(&SumArguments::sums);
    for (int v = 0; v < sums.size(); ++v) emit.store(at(out, v * emit.vector_bytes()), sums[v]);
  });
  return emit.finish();
}

std::string name_of(const SumSpec& spec) { return join({"compensation_", spec.length, "_", spec.type}); }

}  // namespace qkiln::reorder
