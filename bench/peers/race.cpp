#include "race.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <thread>

#include "peers.h"
#include "plain_copy.h"
#include "problems/timing.h"
#include "problems/workload.h"
#include "qkiln/thread_pool.h"

namespace qkiln::bench {
namespace {

using namespace std::chrono_literals;
using tools::Microseconds;

/// Rivals take turns, so that a noisy stretch of time costs them all alike.
class Race {
 public:
  /// A turn gives the fastest of the calls that fit into it.
  void add_call(std::string entrant, std::function<void()> call, std::optional<double> wrong_percent = {}) {
    results_.push_back({.entrant = std::move(entrant), .wrong_percent = wrong_percent});
    turns_.emplace_back([call = std::move(call)] { return tools::time_calls(call, 12ms).best; });
  }

  /// A turn gives the median of a few plans.
  template <class Job>
  void add_planning(std::string entrant, const Job& job) {
    results_.push_back({.entrant = std::move(entrant)});
    turns_.emplace_back([&job] {
      std::vector<Microseconds> samples(5);
      std::ranges::generate(samples, [&] { return job.time_planning(); });
      return tools::summarize(samples).median;
    });
  }

  std::vector<Result> run(int rounds, Microseconds rest = {}) {
    for (int round = 0; round < rounds; ++round) {
      for (std::size_t index = 0; index < turns_.size(); ++index) {
        if (round > 0 && is_hopeless(results_[index])) continue;
        std::this_thread::sleep_for(rest);
        results_[index].best = std::min(results_[index].best, turns_[index]());
      }
    }
    return results_;
  }

 private:
  /// A peer's reference code takes seconds for a layer, and more turns would not change the verdict.
  [[nodiscard]] bool is_hopeless(const Result& result) const {
    return result.best > 50ms && result.best > 10 * std::ranges::min(results_, {}, &Result::best).best;
  }

  std::vector<Result> results_;
  std::vector<std::function<Microseconds()>> turns_;
};

/// qkiln on a row, with its output checked against portable. Peers are then judged against that output.
struct Ours {
  Ours(const tools::ListRow& row, const Engine& engine, int concurrency = 1)
      : workload(tools::make_workload(row)),
        job(tools::prepare(workload, engine, concurrency)),
        cost(tools::cost_of(workload, *job)),
        output(job->make_output()) {
    run_checked(nullptr);
  }

  void run_checked(Executor* executor) {
    output = job->make_output();
    job->run(output, executor);
    if (const auto mismatch = tools::find_mismatch(workload, cost, output)) {
      throw std::runtime_error("qkiln differs from portable: " + *mismatch);
    }
  }

  [[nodiscard]] auto onednn(int threads) const { return prepare_onednn(workload, job->output_shape(), threads); }

  tools::Problem workload;
  std::unique_ptr<tools::Job> job;
  tools::Cost cost;
  tools::Output output;
};

/// Prepares a peer and runs it once. Null if it declines at either step.
template <class Prepare>
auto try_peer(const std::string& peer, const tools::ListRow& row, const Prepare& prepare) -> decltype(prepare()) {
  try {
    auto job = prepare();
    if (job) job->run();
    return job;
  } catch (const std::exception& error) {
    std::cerr << peer << " declines " << row.name << ": " << error.what() << '\n';
    return nullptr;
  }
}

/// Libraries round in their own ways, so one step is not counted: 1 for integers and halves, and for f32 one part in
/// a million of the value, or of 1 if that is more.
double percent_wrong(const tools::Tensor& actual, const tools::Tensor& exact) {
  const std::int64_t count = exact.count();
  std::int64_t wrong = 0;
  for (std::int64_t index = 0; index < count; ++index) {
    const double value = exact.get(index);
    const double step = exact.type == DataType::f32 ? std::max(std::abs(value), 1.0) * 1e-6 : 1;
    wrong += std::abs(actual.get(index) - value) <= step ? 0 : 1;
  }
  return count == 0 ? 0 : 100 * static_cast<double>(wrong) / static_cast<double>(count);
}

}  // namespace

std::vector<Result> race_speed(const tools::ListRow& row, Isa isa, int rounds) {
  Ours ours(row, Engine({.max_isa = isa}));
  Race race;
  race.add_call("qkiln", [&] { ours.job->run(ours.output, nullptr); });
  const auto enter = [&](const std::string& peer, const auto& prepare) {
    if (const std::shared_ptr<PeerJob> job = try_peer(peer, row, prepare)) {
      race.add_call(peer, [job] { job->run(); }, percent_wrong(job->output(), ours.output.dst));
    }
  };
  enter("oneDNN", [&] { return ours.onednn(1); });
  if (const auto* layer = std::get_if<tools::ConvolutionProblem>(&ours.workload)) {
    enter("FBGEMM", [&] { return prepare_fbgemm(*layer, ours.job->output_shape()); });
    enter("XNNPACK", [&] { return prepare_xnnpack(*layer, ours.job->output_shape()); });
  } else if (const auto* product = std::get_if<tools::MatMulProblem>(&ours.workload)) {
    enter("FBGEMM", [&] { return prepare_fbgemm(*product, ours.job->output_shape()); });
  } else {
    race.add_call("memcpy", PlainCopy(ours.cost.bytes));
  }
  return race.run(rounds);
}

std::vector<Result> race_planning(const tools::ListRow& row, Isa isa, int rounds) {
  const Ours cold(row, Engine({.max_isa = isa, .cache_bytes = 0}));
  const auto warm = tools::prepare(cold.workload, Engine({.max_isa = isa, .cache_bytes = 16 * tools::mebibyte}));
  const auto onednn = try_peer("oneDNN", row, [&] { return cold.onednn(1); });
  Race race;
  race.add_planning("qkiln cold", *cold.job);
  race.add_planning("qkiln warm", *warm);
  if (onednn) race.add_planning("oneDNN", *onednn);
  return race.run(rounds);
}

std::vector<Result> race_threads(const tools::ListRow& row, Isa isa, int rounds) {
  ThreadPool pool(2);
  Ours ours(row, Engine({.max_isa = isa}), pool.concurrency());
  ours.run_checked(&pool);
  Race race;
  race.add_call("qkiln 1", [&] { ours.job->run(ours.output, nullptr); });
  race.add_call("qkiln 2", [&] { ours.job->run(ours.output, &pool); });
  for (const int threads : {1, 2}) {
    if (const std::shared_ptr<PeerJob> job = try_peer("oneDNN", row, [&] { return ours.onednn(threads); })) {
      race.add_call("oneDNN " + std::to_string(threads), [job] { job->run(); });
    }
  }
  // Each library's idle worker spins for a while, and would take a core from the next turn.
  return race.run(rounds, /*rest=*/20ms);
}

}  // namespace qkiln::bench
