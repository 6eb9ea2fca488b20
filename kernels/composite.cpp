#include "kernels/composite.h"

#include <algorithm>
#include <tuple>

namespace qkiln::kernels {
namespace {

using Values = Prepared<QuantizationValues>;

/// A component's values. If it has the whole's channels several times, it has their lists as often.
class OwnValues {
 public:
  OwnValues(std::unique_ptr<Values> prepared, Index channels, Index whole_channels) : prepared_(std::move(prepared)) {
    if (channels > whole_channels) std::apply([&](auto&... lists) { (lists.resize(channels), ...); }, lists_);
  }

  [[nodiscard]] const Values* get() const { return prepared_.get(); }

  void fill(QuantizationValues values) {
    const auto repeat = [](auto& given, auto& list) {
      if (given.size() <= 1 || list.empty()) return;
      for (std::size_t channel = 0; channel < list.size(); ++channel) list[channel] = given[channel % given.size()];
      given = list;
    };
    auto& [bias, multipliers, float_bias, clip_min, clip_max, double_rounding, shift_multiply_shift] = lists_;
    repeat(values.bias, bias);
    repeat(values.multipliers, multipliers);
    repeat(values.float_bias, float_bias);
    repeat(values.clip_min, clip_min);
    repeat(values.clip_max, clip_max);
    repeat(values.double_rounding, double_rounding);
    repeat(values.shift_multiply_shift, shift_multiply_shift);
    prepared_->fill(values);
  }

 private:
  using Floats = std::vector<float>;

  std::unique_ptr<Values> prepared_;
  std::tuple<std::vector<std::int32_t>, Floats, Floats, Floats, Floats, std::vector<DoubleRounding>,
             std::vector<ShiftMultiplyShift>>
      lists_;
};

struct ComponentValues final : Values {
  void fill(const QuantizationValues& values) override {
    for (OwnValues& each : components) each.fill(values);
  }

  std::vector<OwnValues> components;
};

/// The components have grids of their own. A share of this one stands for the same fraction of each.
Work work_of(const std::vector<PlannedComponent>& components) {
  constexpr Index most_cuts = Index{1} << 30;
  Work sum{.rows = 1};
  for (const auto& [component, kernel] : components) {
    if (component.is_empty) continue;
    const Work& work = kernel->work();
    if (work.rows > sum.rows) sum.tile_rows = work.tile_rows;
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

/// That of the first which has outputs.
std::string_view first_kind(const std::vector<PlannedComponent>& components) {
  const auto found =
      std::ranges::find_if(components, [](const PlannedComponent& each) { return !each.component.is_empty; });
  return (found != components.end() ? *found : components.front()).kernel->kind();
}

/// The part of `to` things that `range` is of `from` things.
Range in_proportion(Range range, Index from, Index to) {
  const auto scaled = [&](Index number) { return number * (to / from) + number * (to % from) / from; };
  return {scaled(range.begin), scaled(range.end)};
}

class Driver final : public ConvolutionKernel {
 public:
  Driver(std::string_view prefix, const ConvolutionProblem& whole, std::vector<PlannedComponent> components,
         const isa::Target& target)
      : ConvolutionKernel(target.name, join({prefix, "_", first_kind(components)}), work_of(components)),
        channels_(whole.filter.outputs()),
        components_(std::move(components)) {
    // They read the same inputs and write neighbouring outputs, so they take turns while those are in the cache.
    const Index bytes = whole.output_pixels() * channels_ * size_of(whole.output.type);
    const Index turn_bytes = std::max(target.of_l2(target.tuning.dense.l2_share), channels_ * whole.filter.depth());
    rows_per_turn_ = round_up(ceil_div(work().rows, ceil_div(bytes, turn_bytes)), work().tile_rows);
  }

  Index scratch_bytes() const override {
    Index most = 0;
    for (const PlannedComponent& each : components_) most = std::max(most, each.kernel->scratch_bytes());
    return most;
  }

  [[gnu::cold]] std::unique_ptr<Values> make_values() const override {
    auto values = std::make_unique<ComponentValues>();
    for (const auto& [component, kernel] : components_) {
      values->components.emplace_back(kernel->make_values(), component.problem.filter.outputs(), channels_);
    }
    return values;
  }

  void run(const ConvolutionCall& call, const Share& share) const override {
    const auto& values = static_cast<const ComponentValues&>(*call.values);
    for (Index row = share.rows.begin; row < share.rows.end; row += rows_per_turn_) {
      const Range rows{row, std::min(row + rows_per_turn_, share.rows.end)};
      for (std::size_t number = 0; number < components_.size(); ++number) {
        const auto& [component, kernel] = components_[number];
        const Share own{.rows = in_proportion(rows, work().rows, kernel->work().rows),
                        .panels = in_proportion(share.panels, work().panels, kernel->work().panels)};
        if (component.is_empty || own.is_empty()) continue;
        ConvolutionCall moved = call;
        moved.dst += component.first_pixel * component.problem.dst_pitch;
        moved.residual += component.first_pixel * component.problem.residual_pitch;
        moved.values = values.components[number].get();
        kernel->run(moved, own);
      }
    }
  }

 private:
  Index channels_;
  std::vector<PlannedComponent> components_;
  Index rows_per_turn_ = 1;
};

}  // namespace

std::unique_ptr<ConvolutionKernel> make_composite(std::string_view prefix, const ConvolutionProblem& whole,
                                                  std::vector<PlannedComponent> components, const isa::Target& target) {
  return std::make_unique<Driver>(prefix, whole, std::move(components), target);
}

}  // namespace qkiln::kernels
