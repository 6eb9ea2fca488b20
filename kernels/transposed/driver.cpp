#include "kernels/transposed/driver.h"

#include <algorithm>

namespace qkiln::kernels::transposed {
namespace {

struct PhaseValues final : Prepared<QuantizationValues> {
  void fill(const QuantizationValues& values) override {
    for (const auto& each : phases) each->fill(values);
  }

  std::vector<std::unique_ptr<Prepared<QuantizationValues>>> phases;
};

/// The phases have grids of their own. A share of this one stands for the same fraction of each.
Work work_of(const std::vector<PlannedPhase>& phases) {
  constexpr Index most_cuts = Index{1} << 30;
  Work sum{.rows = 1};
  for (const auto& [phase, kernel] : phases) {
    if (phase.is_empty) continue;
    const Work& work = kernel->work();
    sum.rows = std::clamp(work.rows, sum.rows, most_cuts);
    sum.panels = std::clamp(work.panels, sum.panels, most_cuts);
    sum.cycles_each += real(work.rows) * real(work.panels) * work.cycles_each;
    sum.cycles_per_row += work.cycles(work.rows, 0);
    sum.cycles_per_panel += work.cycles(0, work.panels);
  }
  sum.cycles_each /= real(sum.rows * sum.panels);
  sum.cycles_per_row /= real(sum.rows);
  sum.cycles_per_panel /= real(sum.panels);
  return sum;
}

/// The part of `to` things that `range` is of `from` things.
Range in_proportion(Range range, Index from, Index to) {
  const auto scaled = [&](Index number) { return number * (to / from) + number * (to % from) / from; };
  return {scaled(range.begin), scaled(range.end)};
}

std::string kind_of(const std::vector<PlannedPhase>& phases) {
  const std::string& first = phases.front().kernel->name();
  return join({"transposed_", std::string_view(first).substr(first.find(':') + 1)});
}

class Driver final : public ConvolutionKernel {
 public:
  Driver(const ConvolutionProblem& problem, std::vector<PlannedPhase> phases, const isa::Target& target)
      : ConvolutionKernel(target.name, kind_of(phases), work_of(phases)), phases_(std::move(phases)) {
    // The phases read the same inputs and write neighbouring outputs, so they take turns while those are in the cache.
    const Index bytes = problem.output_pixels() * problem.filter.outputs() * size_of(problem.output.type);
    const Index weights = problem.filter.outputs() * problem.filter.depth();
    const Index turn_bytes = std::max(target.of_l2(target.tuning.dense.l2_share), weights);
    rows_per_turn_ = ceil_div(work().rows, ceil_div(bytes, turn_bytes));
  }

  Index scratch_bytes() const override {
    Index most = 0;
    for (const PlannedPhase& each : phases_) most = std::max(most, each.kernel->scratch_bytes());
    return most;
  }

  std::unique_ptr<Prepared<QuantizationValues>> make_values() const override {
    auto values = std::make_unique<PhaseValues>();
    for (const PlannedPhase& each : phases_) values->phases.push_back(each.kernel->make_values());
    return values;
  }

  void run(const ConvolutionCall& call, const Share& share) const override {
    const auto& values = static_cast<const PhaseValues&>(*call.values);
    for (Index row = share.rows.begin; row < share.rows.end; row += rows_per_turn_) {
      const Range rows{row, std::min(row + rows_per_turn_, share.rows.end)};
      for (std::size_t number = 0; number < phases_.size(); ++number) {
        const auto& [phase, kernel] = phases_[number];
        const Share own{.rows = in_proportion(rows, work().rows, kernel->work().rows),
                        .panels = in_proportion(share.panels, work().panels, kernel->work().panels)};
        if (phase.is_empty || own.is_empty()) continue;
        kernel->run({.src = call.src,
                     .dst = call.dst + phase.dst_offset,
                     .scratch = call.scratch,
                     .values = values.phases[number].get()},
                    own);
      }
    }
  }

 private:
  std::vector<PlannedPhase> phases_;
  Index rows_per_turn_ = 1;
};

}  // namespace

std::unique_ptr<ConvolutionKernel> make_kernel(const ConvolutionProblem& problem, std::vector<PlannedPhase> phases,
                                               const isa::Target& target) {
  return std::make_unique<Driver>(problem, std::move(phases), target);
}

}  // namespace qkiln::kernels::transposed
