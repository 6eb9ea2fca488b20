#include "engine/jit/factory.h"

#include <variant>

#include "engine/jit/code_report.h"
#include "engine/jit/packed_weights.h"
#include "engine/lru_cache.h"
#include "kernels/cropped/driver.h"
#include "kernels/dense/driver.h"
#include "kernels/dense/unpacked_driver.h"
#include "kernels/depthwise/driver.h"
#include "kernels/direct/driver.h"
#include "kernels/dynamic_padding.h"
#include "kernels/elementwise/driver.h"
#include "kernels/lookahead/driver.h"
#include "kernels/normalization/driver.h"
#include "kernels/pooling/channel_sums.h"
#include "kernels/pooling/driver.h"
#include "kernels/resize/driver.h"
#include "kernels/transposed/phases.h"
#include "kernels/winograd/driver.h"
#include "reorder/compensation.h"
#include "reorder/driver.h"
#include "reorder/dynamic/generator.h"

namespace qkiln::engine::jit {
namespace {

namespace elementwise = kernels::elementwise;
namespace normalization = kernels::normalization;
namespace pooling = kernels::pooling;
namespace resize = kernels::resize;
namespace transposed = kernels::transposed;

using AnySpec =
    std::variant<kernels::dense::Spec, kernels::cropped::Spec, kernels::direct::Spec, kernels::depthwise::Spec,
                 kernels::winograd::Spec, pooling::Spec, pooling::SumSpec, elementwise::Spec, resize::Spec,
                 normalization::Spec, reorder::Spec, reorder::SumSpec, reorder::QuantizerSpec>;

class Factory final : public KernelFactory {
 public:
  Factory(const isa::Target& target, const Settings& settings)
      : target_(target), code_report_{settings.dump_dir, settings.perf_map}, cache_(settings.cache_bytes) {}

  CacheStats cache_stats() const override { return cache_.stats(); }

  std::unique_ptr<Weights> pack(const kernels::WeightsView& weights) const override {
    return pack_weights(weights, target_);
  }

  std::unique_ptr<Weights> leave_unpacked(const kernels::WeightsView& layout) const override {
    auto weights = std::make_unique<PackedWeights>();
    weights->unpacked = layout;
    return weights;
  }

  std::unique_ptr<kernels::ConvolutionKernel> make(const kernels::ConvolutionProblem& problem, const Weights& weights,
                                                   PlanReport& report) const override {
    const auto& packed = static_cast<const PackedWeights&>(weights);
    if (packed.unpacked) return make_unpacked(problem, *packed.unpacked, report);
    if (problem.filter.direction == kernels::Direction::forward) {
      return make_forward(problem, packed.forwards.front(), report);
    }
    const std::vector<kernels::Component> phases =
        packed.row_fold ? transposed::phases_of(problem, *packed.row_fold) : transposed::phases_of(problem);
    const bool is_folded = packed.row_fold && !phases.front().is_empty;
    return compose(is_folded ? "transposed_folded" : "transposed", problem, phases, report,
                   [&](const kernels::ConvolutionProblem& phase, std::size_t number) {
                     return make_forward(phase, packed.forwards[number], report);
                   });
  }

  std::unique_ptr<reorder::Kernel> make(const reorder::Problem& problem, PlanReport& report) const override {
    reorder::Plan plan = reorder::make_plan(problem, target_);
    report.declined = plan.declined;
    std::vector<isa::SharedCode> code;
    code.reserve(plan.nests.size());
    for (const reorder::NestPlan& nest : plan.nests) code.push_back(code_for(nest.spec, report));
    std::unique_ptr<Kernel<reorder::Call>> compensation;
    if (problem.options.compensation) {
      std::vector<reorder::SumPlan> sums = reorder::plan_sums(problem, target_);
      for (reorder::SumPlan& each : sums) each.code = code_for(each.spec, report);
      compensation = reorder::make_compensation(problem, std::move(sums), target_);
    }
    return reorder::make_kernel(problem, std::move(plan), target_, std::move(code), std::move(compensation));
  }

  std::unique_ptr<kernels::PoolingKernel> make(const kernels::PoolingProblem& problem,
                                               PlanReport& report) const override {
    return pooling::make_kernel(problem, target_, code_for(pooling::spec_for(problem, target_), report));
  }

  std::unique_ptr<kernels::ElementwiseKernel> make(const kernels::ElementwiseProblem& problem,
                                                   PlanReport& report) const override {
    return elementwise::make_kernel(problem, target_, code_for(elementwise::spec_for(problem), report));
  }

  std::unique_ptr<kernels::ChannelSumKernel> make(const kernels::ChannelSumProblem& problem,
                                                  PlanReport& report) const override {
    return pooling::make_kernel(problem, target_, code_for(pooling::SumSpec{problem.type}, report));
  }

  std::unique_ptr<kernels::ResizeKernel> make(const kernels::ResizeProblem& problem,
                                              PlanReport& report) const override {
    return resize::make_kernel(problem, target_, code_for(resize::spec_for(problem), report));
  }

  std::unique_ptr<kernels::NormalizationKernel> make(const kernels::NormalizationProblem& problem,
                                                     PlanReport& report) const override {
    return normalization::make_kernel(problem, target_, code_for(normalization::spec_for(problem, target_), report));
  }

  std::unique_ptr<reorder::QuantizerKernel> make(const reorder::QuantizerProblem& /*problem*/,
                                                 PlanReport& report) const override {
    return reorder::make_quantizer(target_, code_for(reorder::QuantizerSpec{}, report));
  }

 private:
  /// `make_one` is given each component's problem and number. The report explains the first that has outputs.
  std::unique_ptr<kernels::ConvolutionKernel> compose(std::string_view prefix, const kernels::ConvolutionProblem& whole,
                                                      const std::vector<kernels::Component>& components,
                                                      PlanReport& report, const auto& make_one) const {
    std::vector<kernels::PlannedComponent> planned;
    planned.reserve(components.size());
    std::optional<std::vector<std::string>> declined;
    for (const kernels::Component& each : components) {
      planned.push_back({each, make_one(each.problem, planned.size())});
      if (!declined && !each.is_empty) declined = std::move(report.declined);
    }
    if (declined) report.declined = std::move(*declined);
    return make_composite(prefix, whole, std::move(planned), target_);
  }

  std::unique_ptr<kernels::ConvolutionKernel> make_forward(const kernels::ConvolutionProblem& problem,
                                                           const PackedForward& packed, PlanReport& report) const {
    if (!packed.trim) return make_for_set(problem, packed.whole, report);
    const std::vector<kernels::Component> both = components_of(problem, *packed.trim);
    return compose(both.front().is_empty ? "untrimmed" : "trimmed", problem, both, report,
                   [&](const kernels::ConvolutionProblem& own, std::size_t number) {
                     return make_for_set(own, number == 0 ? packed.trimmed : packed.whole, report);
                   });
  }

  std::unique_ptr<kernels::ConvolutionKernel> make_for_set(const kernels::ConvolutionProblem& problem,
                                                           const FilterSet& set, PlanReport& report) const {
    if (!set.fold) return make_for_filter(problem, set.filters.front(), report);
    const std::vector<kernels::Component> all =
        set.fold->is_upright() ? upright_components(problem, *set.fold, target_) : components_of(problem, *set.fold);
    return compose("folded", problem, all, report, [&](const kernels::ConvolutionProblem& own, std::size_t number) {
      const PackedFilter& unfolded = number + 1 == all.size() ? set.filters.back() : set.filters[1];
      return make_for_filter(own, number == 0 ? set.filters.front() : unfolded, report);
    });
  }

  std::unique_ptr<kernels::ConvolutionKernel> make_for_filter(const kernels::ConvolutionProblem& problem,
                                                              const PackedFilter& packed, PlanReport& report) const {
    if (report.is_logged) report.declined = packed.choice.passed_over();
    const auto make_for = [&](const auto& format) {
      auto plan = make_plan(problem, format, target_);
      isa::SharedCode code = code_for(plan.spec, report);
      return make_kernel(std::move(plan), packed.block.view(), target_, std::move(code));
    };
    auto kernel = with_lookahead(std::visit(make_for, packed.choice.format), problem, target_);
    return with_dynamic_padding(std::move(kernel), problem, target_);
  }

  std::unique_ptr<kernels::ConvolutionKernel> make_unpacked(const kernels::ConvolutionProblem& problem,
                                                            const kernels::WeightsView& layout,
                                                            PlanReport& report) const {
    auto plan = make_plan(problem, kernels::dense::format_for_any_values(kernels::WeightReader(layout), target_),
                          target_, kernels::dense::Packing::in_each_pass);
    isa::SharedCode code = code_for(plan.spec, report);
    return make_unpacked_kernel(std::move(plan), layout, target_, std::move(code));
  }

  template <class Spec>
  isa::SharedCode code_for(const Spec& spec, PlanReport& report) const {
    bool generated = false;
    isa::SharedCode code = cache_.get(spec, [&] {
      generated = true;
      auto fresh = std::make_shared<const isa::Code>(generate(spec, target_));
      if (code_report_.is_wanted()) code_report_.publish(join({target_.name, "_", name_of(spec)}), *fresh);
      return fresh;
    });
    ++(generated ? report.cache_misses : report.cache_hits);
    return code;
  }

  isa::Target target_;
  CodeReport code_report_;
  mutable LruCache<AnySpec> cache_;
};

}  // namespace

std::unique_ptr<KernelFactory> make_factory(const isa::Target& target, const Settings& settings) {
  return std::make_unique<Factory>(target, settings);
}

}  // namespace qkiln::engine::jit
