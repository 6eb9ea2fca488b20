#include "qkiln/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <new>
#include <system_error>
#include <tuple>
#include <vector>

#include "base/text.h"
#include "engine/fork_guard.h"
#include "engine/threads/cpu_budget.h"
#include "engine/threads/mailbox.h"

namespace qkiln {
namespace {

constexpr int max_threads = 8192;

int checked_thread_count(int threads) {
  if (threads < 0 || threads > max_threads) {
    fail(threads < 0 ? Status::invalid_argument : Status::unsupported,
         {"thread pool: threads is ", threads, "; give 1 to ", max_threads, ", or 0 for as many as can run at once"});
  }
  return threads == 0 ? engine::cpu_budget() : threads;
}

}  // namespace

/// Thread `i` starts with task `i`, so that a share of one layer finds its input in the cache of the core that wrote
/// it. The caller is thread 0. Tasks beyond the number of threads go to whichever is free.
struct ThreadPool::State {
  struct Worker {
    engine::Mailbox mailbox;
    State* pool = nullptr;
    int index = 0;
    pthread_t thread{};  // Not std::thread, which a forked child could neither join nor destroy.
  };

  explicit State(int count) : threads(count), workers(count - 1) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    if (in_forked_child()) return;
    for (int i = 0; i < started; ++i) workers[i].mailbox.close();
    for (int i = 0; i < started; ++i) pthread_join(workers[i].thread, nullptr);
  }

  [[nodiscard]] bool in_forked_child() const { return engine::fork_depth() != fork_depth_at_start; }

  void start_workers() {
    for (Worker& worker : workers) {
      worker.pool = this;
      worker.index = started + 1;
      if (const int error = pthread_create(&worker.thread, nullptr, serve, &worker); error != 0) {
        fail(Status::system_error, {"thread pool: cannot start thread ", worker.index + 1, " of ", threads, ": ",
                                    std::generic_category().message(error)});
      }
      ++started;
    }
  }

  static void* serve(void* argument) {
    Worker& worker = *static_cast<Worker*>(argument);
    pthread_setname_np(pthread_self(), "qkiln");
    while (const auto job = worker.mailbox.take()) {
      worker.pool->run_share(*job, worker.index);
      worker.mailbox.finish();
    }
    return nullptr;
  }

  void run_share(const engine::Job& job, int index) {
    job.task(index);
    if (job.count <= threads) return;
    for (std::int64_t task = next_task++; task < job.count; task = next_task++) job.task(static_cast<int>(task));
  }

  void run(const engine::Job& job) {
    const int helpers = std::min(job.count, threads) - 1;
    next_task.store(threads, std::memory_order_relaxed);
    for (int i = 0; i < helpers; ++i) workers[i].mailbox.post(job);
    run_share(job, 0);
    // A worker that has not started by now is asleep or has no processor. Doing its task is quicker than waiting.
    for (int i = 0; i < helpers; ++i) {
      if (workers[i].mailbox.withdraw()) job.task(workers[i].index);
    }
    for (int i = 0; i < helpers; ++i) workers[i].mailbox.await_finish();
  }

  const int threads;
  const unsigned fork_depth_at_start = engine::fork_depth();
  std::vector<Worker> workers;
  int started = 0;
  alignas(engine::false_sharing_bytes) std::atomic<bool> busy = false;
  std::atomic<std::int64_t> next_task = 0;
};

ThreadPool::ThreadPool(int threads) {
  // Not `at_boundary`, whose float mode the workers would inherit.
  try {
    const engine::ForkGuard guard;
    state_ = std::make_unique<State>(checked_thread_count(threads));
    state_->start_workers();
  } catch (const std::bad_alloc&) {
    fail_for_lack_of_memory();
  }
}

ThreadPool::~ThreadPool() {
  // A busy pool is destroyed only by exit(), called during a job. Its workers may be waiting for the exiting thread, or
  // be that thread, so they and their state are left to end with the process.
  if (state_->busy.exchange(true)) std::ignore = state_.release();
}

int ThreadPool::concurrency() const { return state_->threads; }

void ThreadPool::parallel_for(int count, Task task) {
  State& state = *state_;
  if (count <= 1 || state.threads == 1 || state.in_forked_child() || state.busy.exchange(true)) {
    for (int index = 0; index < count; ++index) task(index);
    return;
  }
  state.run({.task = task, .count = count});
  state.busy.store(false, std::memory_order_release);
}

}  // namespace qkiln
