// Google Benchmark families for every row of the lists. README.md describes them.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <span>

#include "core_limit.h"
#include "packing.h"
#include "plain_copy.h"
#include "problems/mobilenet_v2.h"
#include "problems/timing.h"
#include "problems/workload.h"
#include "qkiln/thread_pool.h"

namespace qkiln::bench {
namespace {

using benchmark::Counter;
using tools::ListRow;

double seconds(tools::Microseconds time) { return std::chrono::duration<double>(time).count(); }

/// Registers the benchmarks, and holds what they share.
class Suite {
 public:
  Suite() : core_limit_(measure_core_limit(engine_.isa())), max_threads_(ThreadPool().concurrency()) {
    benchmark::AddCustomContext("qkiln_version", std::string(version()));
    benchmark::AddCustomContext("qkiln_cpu", engine_.cpu_name());
    benchmark::AddCustomContext("qkiln_isa", std::string(to_string(engine_.isa())));
    benchmark::AddCustomContext("core_limit_gmac_per_s", std::to_string(core_limit_ / 1e9));
    add("cache_hit", [this](benchmark::State& state) { hit_cache(state); })
        ->ThreadRange(1, max_threads_)
        ->UseRealTime();
  }

  void add_list(const std::filesystem::path& path) {
    const std::vector<ListRow> rows = tools::read_shape_list(path).rows;
    for (const ListRow& row : rows) {
      const std::string name = '/' + path.stem().string() + '/' + row.name;
      constexpr std::array kinds{"convolution", "reorder", "operation", "matmul"};
      const auto on_one_thread = [this, row](benchmark::State& state) { run(state, row, 1); };
      const auto on_threads = [this, row](benchmark::State& state) { run(state, row, state.range(0)); };
      const auto cold = [row](benchmark::State& state) { plan(state, row, Engine({.cache_bytes = 0})); };
      const auto warm = [this, row](benchmark::State& state) { plan(state, row, engine_); };
      add(kinds.at(row.shape.index()) + name, on_one_thread)->UseRealTime();
      add("plan_cold" + name, cold)->UseManualTime();
      add("plan_warm" + name, warm)->UseManualTime();
      add("threads" + name, on_threads)->RangeMultiplier(2)->Range(1, max_threads_)->UseRealTime();
      add_packing("pack" + name, {row});
    }
    add_packing("pack_list/" + path.stem().string(), rows);
  }

  [[nodiscard]] bool saw_mismatch() const { return saw_mismatch_; }

 private:
  static benchmark::internal::Benchmark* add(const std::string& name,
                                             const std::function<void(benchmark::State&)>& body) {
    return benchmark::RegisterBenchmark(name.c_str(), body)->Unit(benchmark::kMicrosecond);
  }

  void add_packing(const std::string& name, const std::vector<ListRow>& rows) const {
    const auto& shape = rows.front().shape;
    if (!std::holds_alternative<tools::LayerShape>(shape) && !std::holds_alternative<tools::ProductShape>(shape))
      return;
    add(name, [this, rows](benchmark::State& state) { measure_packing(state, rows, engine_); })
        ->UseManualTime()
        ->Iterations(9);  // Each takes far longer than it reports, where small weights are packed repeatedly.
  }

  void run(benchmark::State& state, const ListRow& row, std::int64_t threads) {
    ThreadPool pool(static_cast<int>(threads));
    Executor* const executor = threads > 1 ? &pool : nullptr;
    const tools::Problem problem = tools::make_workload(row);
    const auto job = tools::prepare(problem, engine_, pool.concurrency());
    const tools::Cost cost = tools::cost_of(problem, *job);
    tools::Output output = job->make_output();
    job->run(output, executor);
    if (const auto mismatch = tools::find_mismatch(problem, cost, output)) {
      state.SkipWithError(mismatch->c_str());
      saw_mismatch_ = true;
      return;
    }

    const auto start = std::chrono::steady_clock::now();
    for ([[maybe_unused]] const auto iteration : state) job->run(output, executor);
    const double each = seconds(std::chrono::steady_clock::now() - start) / static_cast<double>(state.iterations());

    state.SetLabel(job->kernel_name());
    state.counters["bytes"] = Counter(cost.bytes, Counter::kIsIterationInvariantRate);
    if (cost.multiply_adds > 0) {
      state.counters["multiply_adds"] = Counter(cost.multiply_adds, Counter::kIsIterationInvariantRate);
      state.counters["percent_of_limit"] = 100 * cost.multiply_adds / each / core_limit_ / pool.concurrency();
    } else {
      state.counters["times_memcpy"] = each / seconds(tools::time_calls(PlainCopy(cost.bytes)).median);
    }
  }

  static void plan(benchmark::State& state, const ListRow& row, const Engine& engine) {
    const tools::Problem problem = tools::make_workload(row);
    const auto job = tools::prepare(problem, engine);
    for ([[maybe_unused]] const auto iteration : state) state.SetIterationTime(seconds(job->time_planning()));
    state.SetLabel(job->kernel_name());
  }

  /// Plans a whole network whose kernels are all in the cache, on several threads at once, as a server's sessions do.
  void hit_cache(benchmark::State& state) const {
    tools::Random random(1);
    std::vector<std::pair<PackedWeights, ConvolutionDesc>> layers;
    for (const ListRow& row : tools::mobilenet_v2_layers()) {
      const auto layer = tools::make_layer(std::get<tools::LayerShape>(row.shape), random);
      layers.emplace_back(PackedWeights(layer.weights_desc, layer.weights.bytes, layer.hint(), engine_), layer.desc);
    }
    const auto plan_all = [&] {
      for (const auto& [weights, desc] : layers) benchmark::DoNotOptimize(Convolution(weights, desc));
    };
    plan_all();
    const CacheStats before = engine_.cache_stats();
    for ([[maybe_unused]] const auto iteration : state) plan_all();
    const CacheStats after = engine_.cache_stats();
    state.counters["plans"] = Counter(static_cast<double>(state.iterations() * std::ssize(layers)), Counter::kIsRate);
    state.counters["hits"] = Counter(static_cast<double>(after.hits - before.hits), Counter::kAvgThreads);
    state.counters["misses"] = Counter(static_cast<double>(after.misses - before.misses), Counter::kAvgThreads);
  }

  Engine engine_;
  double core_limit_;
  int max_threads_;
  bool saw_mismatch_ = false;
};

int run(std::span<char*> arguments) {
  std::vector<std::filesystem::path> lists(arguments.begin(), arguments.end());
  if (lists.empty()) {
    for (const auto& entry : std::filesystem::directory_iterator(QKILN_LISTS)) {
      if (entry.path().extension() == ".csv") lists.push_back(entry.path());
    }
    std::ranges::sort(lists);
  }
  Suite suite;
  for (const auto& list : lists) suite.add_list(list);
  if (benchmark::RunSpecifiedBenchmarks() == 0) return 2;
  return suite.saw_mismatch() ? 1 : 0;
}

}  // namespace
}  // namespace qkiln::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);  // Takes its own options out. What is left are lists.
  try {
    return qkiln::bench::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "qkiln-benchmarks: " << error.what() << '\n';
    return 2;
  }
}
