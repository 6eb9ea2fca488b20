#include "engine/jit/factory.h"

#include <variant>

#include "engine/jit/code_report.h"
#include "engine/lru_cache.h"
#include "kernels/add/driver.h"
#include "kernels/dense/driver.h"
#include "kernels/depthwise/driver.h"
#include "kernels/pooling/driver.h"
#include "kernels/winograd/driver.h"
#include "reorder/driver.h"

namespace qkiln::engine::jit {
namespace {

namespace add = kernels::add;
namespace pooling = kernels::pooling;
namespace winograd = kernels::winograd;
namespace dense = kernels::dense;
namespace depthwise = kernels::depthwise;

using AnySpec = std::variant<dense::Spec, depthwise::Spec, winograd::Spec, pooling::Spec, add::Spec, reorder::Spec>;

/// The family is chosen when the weights are packed, since each has a form of its own.
struct PackedWeights final : Weights {
  using Family = std::variant<dense::Weights, depthwise::Weights, winograd::Weights>;

  PackedWeights(const kernels::WeightMatrix& matrix, const isa::Target& target) : family(pack(matrix, target)) {}

  std::size_t size_bytes() const override {
    return std::visit([](const auto& weights) { return weights.size_bytes(); }, family);
  }

  std::vector<std::string> declined;
  Family family;

 private:
  Family pack(const kernels::WeightMatrix& matrix, const isa::Target& target) {
    if (accepts("depthwise", depthwise::reason_to_decline(matrix.filter(), target)))
      return depthwise::Weights(matrix, target);
    if (accepts("winograd", winograd::reason_to_decline(matrix, target))) return winograd::Weights(matrix, target);
    return dense::Weights(matrix, target, declined);
  }

  bool accepts(const char* name, const std::string& reason) {
    if (!reason.empty()) declined.push_back(join({name, ": ", reason}));
    return reason.empty();
  }
};

class Factory final : public KernelFactory {
 public:
  Factory(const isa::Target& target, const Settings& settings)
      : target_(target), code_report_{settings.dump_dir, settings.perf_map}, cache_(settings.cache_bytes) {}

  CacheStats cache_stats() const override { return cache_.stats(); }

  std::unique_ptr<Weights> pack(const kernels::WeightsView& weights) const override {
    return std::make_unique<PackedWeights>(kernels::WeightMatrix(weights), target_);
  }

  std::unique_ptr<kernels::ConvolutionKernel> make(const kernels::ConvolutionProblem& problem, const Weights& weights,
                                                   PlanReport& report) const override {
    const auto& packed = static_cast<const PackedWeights&>(weights);
    report.declined = packed.declined;
    const auto make_for = [&](const auto& family) {
      auto plan = make_plan(problem, family, target_);
      isa::SharedCode code = code_for(plan.spec, report);
      return make_kernel(std::move(plan), family, target_, std::move(code));
    };
    return std::visit(make_for, packed.family);
  }

  std::unique_ptr<reorder::Kernel> make(const reorder::Problem& problem, PlanReport& report) const override {
    reorder::Plan plan = reorder::make_plan(problem, target_);
    report.declined = plan.declined;
    std::vector<isa::SharedCode> code;
    code.reserve(plan.pieces.size());
    for (const reorder::Piece& piece : plan.pieces) code.push_back(code_for(piece.spec, report));
    return reorder::make_kernel(problem, std::move(plan), std::move(code));
  }

  std::unique_ptr<kernels::PoolingKernel> make(const kernels::PoolingProblem& problem,
                                               PlanReport& report) const override {
    return pooling::make_kernel(problem, code_for(pooling::spec_for(problem), report));
  }

  std::unique_ptr<kernels::AddKernel> make(const kernels::AddProblem& problem, PlanReport& report) const override {
    return add::make_kernel(problem, code_for(add::spec_for(problem), report));
  }

 private:
  template <class Spec>
  isa::SharedCode code_for(const Spec& spec, PlanReport& report) const {
    bool generated = false;
    isa::SharedCode code = cache_.get(spec, [&] {
      generated = true;
      auto fresh = std::make_shared<const isa::Code>(generate(spec, target_));
      if (code_report_.is_wanted()) code_report_.publish(join({to_string(target_.isa), "_", name_of(spec)}), *fresh);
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
